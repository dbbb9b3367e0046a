"""Slowness gets a layer, and evidence explains only what it is not older than."""

import pytest

from llm_health.model.probing import Load, ReplicaCheck, ReplicaState, Round
from tests.detectors.world import ANSWERED, GENERATED, HOUR, HUNG, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import llm_stack


def after(seconds, attempt=GENERATED):
    return attempt._replace(first_token=seconds)


@pytest.mark.parametrize(
    ("route", "engine", "listing", "options", "layer"),
    [
        (9.7, 0.04, 0.01, {"scheduler": True}, "endpoint-picker"),
        (9.7, 0.04, 9, {"scheduler": True}, "gateway"),
        (9.7, 0.04, 0.01, {}, "gateway"),
        (9.7, 5, 0.01, {}, None),
        (0.9, 0.01, 0.01, {}, None),
        (12, 11, 0.01, {}, "engine"),
        (12, None, 0.01, {}, "unknown"),
        (12, 11, 0.01, {"annotations": {"llm-health/timeout": "2m"}}, None),
        (70, 69, 0.01, {"annotations": {"llm-health/timeout": "2m"}}, "engine"),
    ],
)
def test_where_the_time_goes(world, route, engine, listing, options, layer):
    world.apply(*llm_stack("llm", "chat", age=HOUR, **options))
    engines = [ReplicaCheck("pod", after(engine))] if engine else []
    world.probe("chat", *[after(route)] * 3, engines=engines, listing=after(listing, ANSWERED))
    assert [(f.reason, f.layer) for f in world.evaluator.findings()] == [("RouteSlow", layer)] * bool(layer)


def test_an_answer_that_is_only_pending_is_not_out_of_reach(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert "the workload has not answered yet" in world.finding("RouteError").message


def test_an_engine_that_worked_before_the_outage_clears_no_one(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", GENERATED, engines=[ReplicaCheck("pod", GENERATED)])
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert world.finding("RouteError").layer == "unknown"


def test_an_engines_recovery_does_not_accuse_the_gateway_until_the_route_fails_again(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[HUNG] * 3, engines=[ReplicaCheck("pod", HUNG)])
    world.wait(1)
    world.ask_replicas("chat", ReplicaCheck("pod", GENERATED))
    world.judge()
    assert world.finding("RouteTimeout").layer == "engine"

    world.probe("chat", HUNG)
    assert world.finding("RouteTimeout").layer == "gateway"


def test_a_billed_success_from_before_an_outage_does_not_end_it(new_world):
    world = new_world(probe={"external": {"allowBilled": True}})
    model = objects.external_model("llm", "gpt", providers=["acme"])
    world.apply(objects.external_provider("llm", "acme"), model, objects.http_route(model))
    case = world.case("gpt")

    def states(route, *attempts):
        for attempt in attempts:
            world.wait(30)
            world.evaluator.note_round(case, route, Round(world.now, (attempt,)))
        world.judge()
        return case.verdict.serving

    assert states(case.record.billed, GENERATED) == "ok"
    assert states(case.record.free, HUNG, HUNG, HUNG) == "down"
    assert states(case.record.free, ANSWERED, ANSWERED) == "unknown"
    assert states(case.record.billed, GENERATED) == "ok"


def test_the_queue_of_an_engine_that_has_thawed_does_not_explain_its_hang(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[HUNG] * 3, engines=[ReplicaCheck("pod", HUNG)])
    busy = [ReplicaCheck("pod", HUNG, Load(ReplicaState.BUSY, "is making progress"))]

    world.probe("chat", HUNG, engines=busy)
    assert world.finding("RouteTimeout").layer == "engine"
    world.probe("chat", HUNG, engines=busy)
    assert world.reasons() == ["EngineSaturated"]
