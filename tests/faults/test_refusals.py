"""The API server answers, and its answer is no."""

import socket
from itertools import pairwise

import pytest

from tests.faults.looks import LONG, ever_found, reasons, states, story, wait_for_more_probes, watches_up
from tests.rig import objects, wait_for
from tests.rig.cluster import RELEASE

# They wait out back-offs.
pytestmark = pytest.mark.slow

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
    assert proxy.seen(prefix=EVENTS, method="POST")[3:] == []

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


def test_a_dead_webhook_in_one_namespace_holds_up_no_others_events(
    private_cluster, gateway, start_operator, cleanup
):
    cluster = private_cluster()
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    hook = {
        "name": "dead.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["events"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "held"}},
        "timeoutSeconds": 30,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    webhooks = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "dead"},
        "webhooks": [hook],
    }
    cluster.apply(objects.namespace("held"), webhooks)
    held = [cluster.apply(*objects.llm_stack("held", f"chat-{number}")) for number in range(3)]
    other = cluster.apply(*objects.llm_stack("default", "other"))
    gateway.when(route="held/*").reply(500)
    operator = start_operator(cluster)
    silent.settimeout(LONG)
    cleanup.enter_context(silent.accept()[0])

    gateway.when(route="other").reply(500)

    wait_for(lambda: reasons(cluster, other), LONG, equals=["RouteError"])
    assert [cluster.events(each) for each in held] == [[]] * 3

    cluster.delete(webhooks)
    wait_for(lambda: [reasons(cluster, each) for each in held], LONG, equals=[["RouteError"]] * 3)
    assert operator.metrics().value("llmhealth_events_dropped_total") == 0


@pytest.mark.parametrize("suffix", ["/apis", "/llminferenceservices", "/events"])
def test_retry_after_is_obeyed(cluster, namespace, proxy, gateway, start_operator, suffix):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when().reply(500)
    match = {"suffix": suffix, "method": "POST" if suffix == "/events" else "GET"}
    rule = proxy.refuse(429, retry_after=3, times=2, **match)

    start_operator(kubeconfig=proxy.kubeconfig, wait=False)

    wait_for(lambda: rule.hits, LONG, equals=2)
    first, second, *_ = proxy.seen(**match)
    assert second.time - first.time >= 3
    wait_for(lambda: reasons(cluster, service), LONG, equals=["RouteError"])
