"""The API server is down at our start, restarts under us, or freezes."""

import signal

import pytest

from llm_health import kinds
from tests.faults.looks import (
    BROKEN,
    KINDS,
    LONG,
    ever_found,
    leads,
    reasons,
    states,
    story,
    wait_for_more_probes,
    watches_up,
)
from tests.rig import crds, holds_for, objects, wait_for


@pytest.mark.parametrize("elected", [False, True], ids=["alone", "with leader election"])
def test_it_waits_for_an_api_server_that_is_down_at_the_start(
    private_cluster, gateway, start_operator, elected
):
    cluster = private_cluster()
    cluster.apply(*objects.llm_stack("default", "chat"))
    asleep = objects.llm_service("default", "asleep")
    cluster.apply(asleep, objects.workload_deployment("default", "asleep", replicas=0, ready=0))
    kubeconfig = cluster.kubeconfig_for()
    cluster.stop_api_server()

    election = {"enabled": elected, "namespace": "llm-health"}
    operator = start_operator(cluster, kubeconfig=kubeconfig, leaderElection=election)

    # With no Lease it cannot know that it leads, and only a leader reports findings.
    wait_for(operator.reasons, LONG, equals=[] if elected else ["WatchFailing"] * len(kinds.KINDS))
    holds_for(lambda: leads(operator), 2, equals=not elected)
    assert watches_up(operator) == {0}
    assert operator.metrics().samples("llmhealth_crd_installed") == []
    assert operator.get("/healthz").status == 200

    cluster.start_api_server()

    wait_for(lambda: states(operator), LONG, equals={"chat": "ok", "asleep": "idle"})
    wait_for(operator.reasons, LONG, equals=[])
    assert {reason for _, reason in ever_found(operator)} <= {"WatchFailing"}
    assert gateway.seen(route="asleep") == []


def test_a_frozen_and_then_a_restarted_api_server_invent_nothing(private_cluster, gateway, start_operator):
    # In a namespace's roles alone, it may not read a CRD to confirm what discovery says.
    config = {"namespaces": ["default"], "platformNamespaces": [objects.GATEWAY_NAMESPACE]}
    cluster = private_cluster(values={"config": config})
    chat = cluster.apply(*objects.llm_stack("default", "chat"))
    stuck = cluster.apply(*objects.llm_stack("default", "stuck", failing=BROKEN, age=600))
    operator = start_operator(cluster, **config)
    wait_for(lambda: reasons(cluster, stuck), LONG, equals=["ReconcileFailing"])
    seen = {"chat": "ok", "stuck": "stuck"}

    cluster.signal_api_server(signal.SIGSTOP)

    gateway.when(model="chat").reply(500)
    wait_for(lambda: operator.serving("chat"), LONG, equals="down")
    wait_for(lambda: watches_up(operator), LONG, equals={0})
    wait_for(lambda: states(operator, "reconcile"), equals=dict.fromkeys(seen, "unknown"))
    wait_for_more_probes(operator, "stuck")
    assert operator.get("/healthz").status == 200

    cluster.signal_api_server(signal.SIGCONT)

    wait_for(lambda: states(operator, "reconcile"), LONG, equals=seen)
    wait_for(lambda: story(cluster, chat), LONG, equals=[("RouteError", 1)])

    cluster.stop_api_server()
    wait_for(lambda: watches_up(operator), LONG, equals={0})
    cluster.start_api_server()

    wait_for(lambda: watches_up(operator), LONG, equals={1})
    wait_for(lambda: states(operator, "reconcile"), LONG, equals=seen)
    assert {reason for _, reason in ever_found(operator)} <= {
        "ReconcileFailing",
        "RouteError",
        "WatchFailing",
    }
    assert (reasons(cluster, chat), reasons(cluster, stuck)) == (["RouteError"], ["ReconcileFailing"])
    notes = [event["note"] for crd in KINDS for event in cluster.events(crds.reference(crd))]
    assert [note for note in notes if "Grant" in note] == []
