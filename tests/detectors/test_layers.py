"""Which layer is named, from what the probes around a failure saw."""

import pytest

from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, EndpointClass, Load, Outcome, ReplicaCheck, ReplicaState, Round
from tests.detectors.world import (
    ANSWERED,
    GENERATED,
    HOUR,
    HUNG,
    IMPAIRED,
    REFUSED,
    UNAUTHORIZED,
    UNAVAILABLE,
)
from tests.rig import objects
from tests.rig.objects import llm_stack

OUT_OF_REACH = Attempt(Outcome.INCONCLUSIVE, detail="could not connect")
BAD_CERTIFICATE = Attempt(Outcome.FAILED, Reason.TLS_INVALID, "met a certificate that does not verify")
BUSY = Load(ReplicaState.BUSY, "is making progress, with 40 requests waiting")


def pods(*attempts, load=None):
    return [ReplicaCheck(f"chat-{number}", attempt, load) for number, attempt in enumerate(attempts)]


@pytest.mark.parametrize(
    ("scheduler", "route", "listing", "engines", "layer", "words"),
    [
        (True, HUNG, ANSWERED, pods(HUNG), "engine", "asked directly, pod chat-0 gave no answer"),
        (True, HUNG, ANSWERED, pods(GENERATED), "endpoint-picker", "bypasses the picker"),
        (True, UNAVAILABLE, ANSWERED, pods(GENERATED), "endpoint-picker", "router-scheduler"),
        (False, HUNG, ANSWERED, pods(GENERATED), "gateway", "the engine answers when asked directly"),
        (True, HUNG, HUNG, pods(GENERATED), "gateway", "the engine answers when asked directly"),
        (True, REFUSED, REFUSED, pods(OUT_OF_REACH), "gateway", "gateway-name=llm"),
        (True, BAD_CERTIFICATE, BAD_CERTIFICATE, pods(GENERATED), "gateway", "probe.caFile"),
        (False, HUNG, ANSWERED, pods(OUT_OF_REACH), "engine", "/v1/models answers through the same route"),
        (True, HUNG, ANSWERED, pods(OUT_OF_REACH), "unknown", "It is the endpoint picker or the engine"),
        (False, HUNG, HUNG, pods(OUT_OF_REACH), "unknown", "cannot be reached from here"),
    ],
)
def test_the_layer_of_an_outage(world, scheduler, route, listing, engines, layer, words):
    world.apply(*llm_stack("llm", "chat", scheduler=scheduler, age=HOUR))
    world.probe("chat", route, route, route, engines=engines, listing=listing)

    finding = world.finding(route.reason)
    assert (world.verdict("chat").serving, finding.layer) == ("down", layer)
    assert words in finding.message


@pytest.mark.parametrize(
    ("route", "serving", "reason"),
    [
        (HUNG, "degraded", "EngineSaturated"),
        (GENERATED._replace(first_token=15), "degraded", "EngineSaturated"),
        (UNAVAILABLE._replace(status=504), "degraded", "EngineSaturated"),
        # A queue is no excuse for an error.
        (UNAVAILABLE, "down", "RouteError"),
    ],
)
def test_a_busy_engine_is_not_an_outage(world, route, serving, reason):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", route, route, route, engines=pods(HUNG, load=BUSY), listing=ANSWERED)
    assert (world.verdict("chat").serving, world.reasons()) == (serving, [reason])


@pytest.mark.parametrize(
    ("route", "failures", "serving", "layer"),
    [(HUNG, 3, "degraded", "engine"), (HUNG, 12, "down", "engine"), (REFUSED, 3, "down", "gateway")],
)
def test_one_hung_replica_excuses_only_what_bad_luck_explains(world, route, failures, serving, layer):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[route] * failures, engines=pods(GENERATED, HUNG), listing=ANSWERED)
    assert (world.verdict("chat").serving, world.finding(route.reason).layer) == (serving, layer)


@pytest.mark.parametrize(
    ("route", "engines", "layer"),
    [
        (UNAVAILABLE, pods(GENERATED), "unknown"),
        (REFUSED, pods(GENERATED), "gateway"),
        (HUNG, pods(GENERATED, HUNG), "engine"),
    ],
)
def test_an_engine_that_works_afterwards_accuses_no_one_of_a_passing_fault(world, route, engines, layer):
    world.apply(*llm_stack("llm", "chat", scheduler=True, age=HOUR))
    world.probe("chat", *[route, GENERATED] * 4, engines=engines, listing=ANSWERED)
    assert world.finding("RouteFlaky").layer == layer


def test_one_failing_way_among_working_ones_is_named(world):
    world.apply(*llm_stack("llm", "chat", adapters=["sql"], age=HOUR))
    world.probe("chat", *[{EndpointClass.PATH: GENERATED, EndpointClass.ADAPTER: HUNG}] * 3)

    finding = world.finding("RouteTimeout")
    assert (world.verdict("chat").serving, finding.severity) == ("degraded", "warning")
    assert "for adapter sql gave no answer within 20s, while the base model works" in finding.message


def test_one_hanging_way_points_to_the_route_and_not_to_the_gateway(world):
    world.apply(*llm_stack("llm", "chat", model_routing=True, age=HOUR))
    rounds = [{EndpointClass.PATH: GENERATED, EndpointClass.HEADER: HUNG}] * 3
    world.probe("chat", *rounds, engines=pods(GENERATED), listing=HUNG)
    assert world.finding("RouteTimeout").message.endswith("kubectl describe httproutes -n llm")


def test_a_model_list_that_answers_does_not_soften_an_outage(world):
    world.apply(*llm_stack("llm", "chat", model_routing=True, age=HOUR))
    world.probe(
        "chat", *[{EndpointClass.PATH: HUNG, EndpointClass.HEADER: HUNG, EndpointClass.LISTING: ANSWERED}] * 3
    )
    assert world.verdict("chat").serving == "down"


def test_a_refused_route_gives_the_gateways_own_reason(world):
    service = world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.apply(objects.http_route(service, rejected="NotAllowedByListeners"))
    world.probe("chat", *[UNAVAILABLE._replace(status=404)] * 3)

    finding = world.finding("RouteMissing")
    assert (finding.severity, finding.layer) == ("critical", "gateway")
    assert "Gateway ingress/llm says Accepted=False, NotAllowedByListeners" in finding.message


def test_a_failing_side_door_beside_a_refusal_does_not_keep_probes_at_the_retry_pace(world):
    world.apply(*llm_stack("llm", "chat", model_routing=True, age=HOUR))
    world.probe("chat", HUNG, *[{EndpointClass.PATH: UNAUTHORIZED, EndpointClass.LISTING: UNAVAILABLE}] * 3)
    assert not world.case("chat").record.route.confirming


def test_behind_auth_a_failing_engine_is_retried_at_the_quick_pace(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    case = world.case("chat")
    world.evaluator.note_round(case, case.record.route, Round(world.now, (UNAUTHORIZED,), tuple(pods(HUNG))))
    assert case.record.route.confirming


def test_an_endpoint_that_our_own_stall_hides_is_not_taken_for_broken(world):
    world.apply(*llm_stack("llm", "chat", model_routing=True, age=HOUR))
    world.probe("chat", GENERATED, *[{EndpointClass.PATH: HUNG, EndpointClass.HEADER: IMPAIRED}] * 5)
    assert (world.reasons(), world.pages()) == (["RouteTimeout"], [])
