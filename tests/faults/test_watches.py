"""Watches that expire, go silent, or carry what we did not expect."""

from itertools import pairwise

import pytest
from aiohttp import web

from tests.faults.looks import BROKEN, LONG, ever_found, reasons, states, wait_for_more_probes, watches_up
from tests.rig import Engine, crds, holds_for, objects, wait_for

# They wait out back-offs and time-outs.
pytestmark = pytest.mark.slow

SERVICES = "llminferenceservices"
FAULTS = {
    "silent": lambda proxy: None,
    "410 in the stream": lambda proxy: proxy.break_stream(410, suffix=SERVICES),
    "500 in the stream": lambda proxy: proxy.break_stream(500, suffix=SERVICES),
    "410 as the status": lambda proxy: proxy.refuse(410, suffix=SERVICES, times=1),
    "404 for a moment": lambda proxy: proxy.refuse(404, suffix=SERVICES, times=1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_a_watch_missed_is_made_good(cluster, namespace, proxy, gateway, start_operator, fault):
    deleted = cluster.apply(*objects.llm_stack(namespace, "deleted"))
    # No garbage collector runs here, so its pods outlive it.
    gateway.engines["deleted"] = Engine.of(deleted)
    for name in ("changed", "steady"):
        cluster.apply(*objects.llm_stack(namespace, name))
    operator = start_operator(kubeconfig=proxy.kubeconfig, watch={"timeout": "6s"})
    wait_for(lambda: proxy.watching(SERVICES))

    proxy.silence_watches()
    rule = FAULTS[fault](proxy)
    cluster.delete(deleted)
    cluster.apply(objects.llm_service(namespace, "changed", failing=BROKEN, age=600))
    cluster.apply(*objects.llm_stack(namespace, "new"))

    wait_for(lambda: not rule or rule.hits, LONG)
    wait_for(
        lambda: states(operator, "reconcile"), 40, equals={"changed": "stuck", "new": "ok", "steady": "ok"}
    )
    wait_for(lambda: watches_up(operator), LONG, equals={1})
    assert ever_found(operator) == {("changed", "ReconcileFailing")}


def test_a_watch_whose_first_request_fails_is_started_again(cluster, namespace, proxy, start_operator):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    # Only kopf asks for this, once at its start.
    refusal = proxy.refuse(500, suffix="/api")
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    assert watches_up(operator) == {0}

    refusal.mend()

    wait_for(lambda: (operator.serving("chat"), operator.reconcile("chat")), 40, equals=("ok", "ok"))
    wait_for(lambda: watches_up(operator), LONG, equals={1})
    assert operator.logs(level="ERROR") == []


def test_a_namesake_starts_clean_though_the_news_comes_in_one_burst(
    cluster, namespace, proxy, gateway, start_operator
):
    old = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when(model="chat").reply(500)
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: reasons(cluster, old), LONG, equals=["RouteError"])

    proxy.stop_listening()
    for number in range(20):
        cluster.patch(old, {"metadata": {"annotations": {"example.com/edit": str(number)}}})
    cluster.delete(old)
    cluster.apply(*objects.llm_stack(namespace, "chat", model="another"))
    proxy.listen()

    wait_for(lambda: operator.serving("chat"), 40, equals="ok")
    wait_for_more_probes(operator, "chat")
    assert operator.metrics().probes("chat", outcome="failure") == 0
    assert operator.reasons("chat") == []
    holds_for(lambda: reasons(cluster, old), 1, equals=["RouteError"])


def test_odd_objects_stop_neither_the_stream_nor_the_rest(cluster, namespace, gateway, start_operator):
    operator = start_operator()
    future = {"type": "Teleported", "status": "Maybe", "reason": "New", "lastTransitionTime": "2999-01-01"}
    oddities = {
        "bare": {"spec": {}, "status": {}},
        "nulls": {
            "spec": {"model": None, "router": None},
            "status": {"conditions": None, "addresses": [None]},
        },
        "mistyped": {"spec": {"model": 7, "replicas": "many"}, "status": {"conditions": "yes", "url": [1]}},
        "future": {"status": {"conditions": [future], "observedGeneration": 1, "mood": {"is": "new"}}},
        "huge": {"spec": {"model": {"name": "huge"}, "router": {"route": {}}, "notes": "x" * 1_000_000}},
    }

    for name, fields in oddities.items():
        service = objects.llm_service(namespace, name)
        gateway.engines[name] = Engine.of(service)
        cluster.apply(objects.http_route(service), service | fields)
    cluster.apply(*objects.llm_stack(namespace, "plain"))

    wait_for(lambda: states(operator), LONG, equals=dict.fromkeys([*oddities, "plain"], "ok"))
    assert operator.reconcile("future") == "unknown"
    assert operator.logs(level="ERROR") == []
    lists = [each for each in operator.api_requests() if (each.verb, each.resource) == ("list", SERVICES)]
    assert len(lists) == 1


@pytest.mark.parametrize("where", ["in the stream", "as the status"])
def test_lists_after_repeated_410s_are_ever_further_apart(cluster, namespace, proxy, start_operator, where):
    if where == "in the stream":
        proxy.break_stream(410, times=None, suffix=SERVICES)
    else:
        proxy.refuse(410, suffix=SERVICES, where=lambda request: "watch" in request.query)
    start_operator(kubeconfig=proxy.kubeconfig)

    def lists():
        return proxy.seen(suffix=SERVICES, where=lambda request: "watch" not in request.query)

    wait_for(lambda: len(lists()) >= 5, LONG)
    gaps = [later.time - earlier.time for earlier, later in pairwise(lists()[:5])]
    assert all(gap >= least for gap, least in zip(gaps, (0.24, 0.49, 0.99, 1.99), strict=True)), gaps


def test_nothing_is_said_of_a_deleted_service_nor_of_sight_until_the_watch_works(
    cluster, namespace, proxy, gateway, start_operator
):
    deleted, kept = (cluster.apply(*objects.llm_stack(namespace, name)) for name in ("deleted", "kept"))
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: states(operator), LONG, equals={"deleted": "ok", "kept": "ok"})

    def sees():
        return operator.metrics().value("llmhealth_watch_up", resource=crds.SERVICES)

    proxy.stop_listening()
    wait_for(sees, LONG, equals=0)
    cluster.delete(deleted)
    gateway.when().reply(500)
    wait_for(lambda: states(operator), LONG, equals={"deleted": "down", "kept": "down"})

    # All else works again, and the server says "not yet" to this one watch.
    starting = proxy.refuse(503, suffix=SERVICES)
    proxy.listen()
    wait_for(lambda: starting.hits and operator.logs(message="the API server answers again"), LONG)
    holds_for(sees, 2, equals=0)
    starting.mend()

    wait_for(lambda: reasons(cluster, kept), LONG, equals=["RouteError"])
    assert (sees(), states(operator), cluster.events(deleted)) == (1, {"kept": "down"}, [])


def test_watches_on_dead_connections_are_opened_again_when_the_server_is_back(
    cluster, namespace, proxy, start_operator
):
    operator = start_operator(kubeconfig=proxy.kubeconfig, watch={"timeout": "1h"})
    wait_for(lambda: proxy.watching(SERVICES))

    proxy.silence_watches()
    lost = proxy.when(suffix="/apis").handle(_hang_up)
    wait_for(lambda: watches_up(operator), LONG, equals={0})
    cluster.apply(*objects.llm_stack(namespace, "new"))
    lost.mend()

    wait_for(lambda: watches_up(operator), LONG, equals={1})
    wait_for(lambda: operator.reconcile("new"), LONG, equals="ok")


async def _hang_up(request):
    request.transport.abort()
    return web.Response()
