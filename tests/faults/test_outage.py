"""The API server is away for two minutes, while the world goes on."""

import time

import pytest

from tests.faults.looks import BROKEN, KINDS, LONG, ever_found, leads, reasons, states, story, watches_up
from tests.rig import crds, holds_for, objects, wait_for

OUTAGE = 120
ELECTION = {"enabled": True, "namespace": "llm-health"}


@pytest.mark.slow
def test_two_minutes_without_the_api_server(private_cluster, start_proxy, gateway, start_operator):
    cluster = private_cluster()
    names = ("steady", "breaks", "blinks", "deleted", "changed", "reborn")
    services = {name: cluster.apply(*objects.llm_stack("default", name)) for name in names}
    stuck = cluster.apply(*objects.llm_stack("default", "stuck", failing=BROKEN, age=600))
    # Objects can change only on a running server, so the proxy keeps the operator out until they have.
    proxy = start_proxy(cluster)
    operator = start_operator(cluster, kubeconfig=proxy.kubeconfig, leaderElection=ELECTION)
    gateway.when(model="reborn").reply(500)
    wait_for(lambda: reasons(cluster, stuck), LONG, equals=["ReconcileFailing"])
    wait_for(lambda: reasons(cluster, services["reborn"]), LONG, equals=["RouteError"])

    proxy.stop_listening()
    began = time.monotonic()
    cluster.delete(services["deleted"])
    cluster.apply(objects.llm_service("default", "changed", failing=BROKEN, age=600))
    cluster.delete(services["reborn"])
    cluster.apply(*objects.llm_stack("default", "reborn", model="another"))
    cluster.apply(*objects.llm_stack("default", "new"))
    cluster.stop_api_server()

    def is_blind_and_alive():
        metrics = operator.metrics()
        assert watches_up(operator) == {0}
        assert set(states(operator, "reconcile").values()) == {"unknown"}
        assert {sample.value for sample in metrics.samples("llmhealth_crd_installed", crd=KINDS[0])} == {1}
        assert (operator.get("/healthz").status, operator.get("/readyz").status) == (200, 200)
        return leads(operator) and metrics.serving("steady") == "ok"

    wait_for(is_blind_and_alive, LONG)
    gateway.when(model="breaks").reply(500)
    blink = gateway.when(model="blinks").reply(500)
    wait_for(lambda: [operator.serving(name) for name in ("breaks", "blinks")], LONG, equals=["down"] * 2)
    blink.mend()
    wait_for(lambda: operator.serving("blinks"), LONG, equals="ok")
    probes = operator.metrics().probes("steady")
    holds_for(is_blind_and_alive, max(10, OUTAGE - (time.monotonic() - began)))
    assert operator.metrics().probes("steady") > probes

    cluster.start_api_server()
    proxy.listen()

    wait_for(lambda: watches_up(operator), LONG, equals={1})
    serving = dict.fromkeys(("steady", "blinks", "changed", "reborn", "new", "stuck"), "ok")
    wait_for(lambda: states(operator), LONG, equals=serving | {"breaks": "down"})
    expected = {
        "steady": [],
        "deleted": [],
        "breaks": ["RouteError"],
        "blinks": ["RouteError", "Recovered"],
        "changed": ["ReconcileFailing"],
        "reborn": ["RouteError"],
    }
    wait_for(lambda: {name: reasons(cluster, services[name]) for name in names}, LONG, equals=expected)
    wait_for(lambda: story(cluster, stuck), LONG, equals=[("ReconcileFailing", 2)])
    for crd in map(crds.reference, KINDS):
        wait_for(lambda crd=crd: reasons(cluster, crd), LONG, equals=["WatchFailing", "Recovered"])
    assert operator.reasons() == ["ReconcileFailing", "ReconcileFailing", "RouteError"]
    assert {reason for _, reason in ever_found(operator)} == {
        "ReconcileFailing",
        "RouteError",
        "WatchFailing",
    }
    assert operator.metrics().value("llmhealth_events_dropped_total") == 0
