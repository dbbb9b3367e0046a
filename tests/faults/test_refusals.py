"""The API server answers, and its answer is no."""

from itertools import pairwise

import pytest

from tests.faults.looks import LONG, ever_found, reasons, states, story, wait_for_more_probes, watches_up
from tests.rig import objects, wait_for
from tests.rig.cluster import RELEASE

EVENTS = "/apis/events.k8s.io/"


def assert_backs_off(proxy, **match):
    """Waits for five tries. Only their least spacing is checked, which a busy machine cannot break."""
    wait_for(lambda: len(proxy.seen(**match)) >= 5, LONG)
    gaps = [later.time - earlier.time for earlier, later in pairwise(proxy.seen(**match)[:5])]
    assert all(gap >= least for gap, least in zip(gaps, (0.24, 0.49, 0.99, 1.99), strict=True)), gaps


@pytest.mark.parametrize("status", [429, 500])
def test_a_busy_server_is_given_room_and_the_metrics_stay(
    cluster, namespace, proxy, gateway, start_operator, status
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator(kubeconfig=proxy.kubeconfig, watch={"timeout": "10s"})
    wait_for(lambda: proxy.seen(prefix=EVENTS, method="GET"), LONG)
    wait_for(lambda: proxy.watching("llminferenceservices"), LONG)
    wait_for_more_probes(operator, "chat", 1, outcome="success")

    proxy.refuse(status)
    proxy.requests.clear()
    gateway.when().reply(500)

    wait_for(lambda: operator.serving("chat"), LONG, equals="down")
    assert (watches_up(operator), operator.reconcile("chat")) == ({1}, "ok")
    assert_backs_off(proxy, suffix="/apis")
    assert_backs_off(proxy, suffix="/llminferenceservices")
    assert_backs_off(proxy, prefix=EVENTS, method="POST")

    proxy.mend()

    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 1)])
    cluster.apply(*objects.llm_stack(namespace, "new"))
    wait_for(lambda: operator.reconcile("new"), LONG, equals="ok")


def test_a_namespace_that_refuses_events_holds_up_no_other(
    cluster, namespace, platform, proxy, gateway, start_operator
):
    refused = [cluster.apply(*objects.llm_stack(namespace, f"chat-{number}")) for number in range(5)]
    other = cluster.apply(*objects.llm_stack(platform, "other"))
    writes = {"method": "POST", "prefix": f"{EVENTS}v1/namespaces/{namespace}/"}
    proxy.refuse(403, **writes)
    gateway.when().reply(500)
    operator = start_operator(kubeconfig=proxy.kubeconfig, namespaces=[namespace, platform])

    wait_for(lambda: reasons(cluster, other), LONG, equals=["RouteError"])
    assert_backs_off(proxy, **writes)
    assert set(states(operator).values()) == {"down"}
    assert len(operator.logs(message="cannot write Events")) == 1

    proxy.mend()

    wait_for(lambda: [reasons(cluster, each) for each in refused], LONG, equals=[["RouteError"]] * 5)
    assert operator.metrics().value("llmhealth_events_dropped_total") == 0


def test_a_token_that_is_replaced_is_read_again(private_cluster, gateway, start_operator):
    cluster = private_cluster()
    service = cluster.apply(*objects.llm_stack("default", "chat"))
    operator = start_operator(cluster, watch={"timeout": "3s"})

    # A token is bound to its account's UID.
    account = objects.service_account(RELEASE, RELEASE)
    cluster.delete(account)
    cluster.create(account)
    wait_for(lambda: "answered 401" in operator.output(), LONG)
    wait_for_more_probes(operator, "chat", outcome="success")
    assert ever_found(operator) == set()

    cluster.kubeconfig_for()

    cluster.apply(*objects.llm_stack("default", "new"))
    wait_for(lambda: operator.reconcile("new"), LONG, equals="ok")
    gateway.when(model="chat").reply(500)
    wait_for(lambda: reasons(cluster, service), LONG, equals=["RouteError"])
