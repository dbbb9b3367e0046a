"""A vLLM that sleeps gets no request for output, since that crashes older versions."""

import pytest

from tests.probes.test_replicas import HUNG, OK, show_metrics, stack, start, vllm
from tests.rig import GENERATION

__all__ = ["start"]
IDLE = ("idle",)


def says(server, sleeping, **match):
    return server.when(suffix="/is_sleeping", **match).reply(200, {"is_sleeping": sleeping})


def asked_for_output(*servers):
    return [request.host for server in servers for request in server.seen(suffix=GENERATION)]


@pytest.mark.parametrize(
    "bodies",
    [lambda: stack(1), lambda: stack(2), lambda: stack(1)[:-1], lambda: stack(1, routed=False)],
    ids=["one pod", "two pods", "pods that we cannot see", "no route"],
)
def test_it_is_found_before_the_first_request_and_before_each_later_one(start, gateway, engine, bodies):
    says(engine, True)
    watched = start(bodies(), timeout="10s")
    assert (watched.rounds(), asked_for_output(gateway, engine)) == (IDLE, [])

    says(engine, False)
    assert watched.rounds(1) == OK

    says(engine, True)
    before = asked_for_output(gateway, engine)
    assert (watched.rounds(1), asked_for_output(gateway, engine)) == (IDLE, before)


def test_the_gauge_tells_where_the_question_gets_another_answer(start, gateway, engine):
    engine.when(suffix="/is_sleeping").reply(401)
    show_metrics(engine, lambda _: vllm(awake=0))
    assert (start(stack(1), timeout="10s").rounds(), asked_for_output(gateway, engine)) == (IDLE, [])


def test_the_route_is_asked_where_the_pods_are_out_of_reach(watch, gateway, engine):
    engine.stop_listening()
    says(gateway, True)
    watched = watch(stack(1), {"*:8000": engine, "*": gateway})
    assert (watched.rounds(), asked_for_output(gateway)) == (IDLE, [])
    says(gateway, False)
    assert watched.rounds(1) == OK


def test_a_route_that_will_not_say_is_seldom_asked(watch, gateway, engine):
    engine.stop_listening()
    refusal = gateway.when(suffix="/is_sleeping").reply(403)
    assert (watch(stack(1), {"*:8000": engine, "*": gateway}).rounds(12), refusal.hits) == (OK, 2)


def test_beside_a_pod_that_sleeps_only_those_that_are_awake_are_asked(start, gateway, engine):
    says(engine, False)
    says(engine, True, host="192.0.2.1")
    watched = start(stack(2), timeout="10s")
    assert watched.rounds() == ("unknown", "info ProbeBlocked")
    assert "a pod that sleeps: chat-kserve-1" in watched.finding.message
    assert set(asked_for_output(gateway, engine)) == {"192.0.2.2:8000"}

    engine.when(suffix=GENERATION).reply(500)
    assert watched.rounds() == ("down", "critical RouteError")


def test_an_engine_that_hangs_is_not_asleep(start, gateway, engine):
    says(engine, False)
    watched = start(stack(1), failureThreshold=1)
    assert watched.rounds(1) == OK
    engine.when(suffix=(*GENERATION, "/is_sleeping")).hang()
    gateway.when(suffix=GENERATION).hang()
    assert watched.rounds(1) == HUNG


def test_a_gateways_own_404_does_not_show_that_it_cannot_sleep(watch, gateway, engine):
    engine.stop_listening()
    gateway.when(suffix="/is_sleeping").reply(404)
    watched = watch(stack(1), {"*:8000": engine, "*": gateway})
    assert watched.rounds(1) == OK
    says(gateway, True)
    assert watched.rounds(10) == IDLE


def test_one_that_is_annotated_in_its_sleep_is_seen_to_wake(start, engine):
    says(engine, True)
    watched = start(stack(1), timeout="10s")
    assert watched.rounds(1) == IDLE
    watched.world.apply(stack(1, annotations={"llm-health/task": "models"})[0])
    says(engine, False)
    assert watched.rounds(1) == ("unknown",)
