"""Slowness gets a layer, and evidence explains only what it is not older than."""

import pytest

from llm_health.model.probing import Endpoint, EndpointClass, Load, ReplicaCheck, ReplicaState, Round
from llm_health.state.replica_record import ReplicaRecord
from tests.detectors.world import ANSWERED, GENERATED, HOUR, HUNG, UNAUTHORIZED, UNAVAILABLE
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
    world.probe("chat", *[after(route)] * 7, engines=engines, listing=after(listing, ANSWERED))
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


BUSY = Load(ReplicaState.BUSY, "is making progress")
HUNG_POD, GOOD_POD, BUSY_POD = (
    ReplicaCheck("a", HUNG),
    ReplicaCheck("b", GENERATED),
    ReplicaCheck("b", HUNG, BUSY),
)


@pytest.fixture
def pair(world):
    world.apply(*llm_stack("llm", "chat", replicas=2, adapters=["sql"], scheduler=True, age=HOUR))
    return world


def gist(world):
    return world.verdict("chat").serving, *((f.reason, f.layer) for f in world.evaluator.findings())


@pytest.mark.parametrize("blip", [BUSY_POD, ReplicaCheck("b", UNAVAILABLE)])
def test_what_the_survivor_does_is_no_recovery(pair, blip):
    pair.probe("chat", *[GENERATED] * 3, engines=[HUNG_POD, GOOD_POD])
    for check in (blip, GOOD_POD):
        pair.probe("chat", GENERATED, engines=[check])
        assert gist(pair) == ("degraded", ("ReplicaFailing", "engine"))


def test_an_earlier_hang_does_not_turn_a_rush_into_an_outage(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[HUNG] * 3, engines=[ReplicaCheck("b", HUNG)])
    world.probe("chat", *[GENERATED] * 10)
    world.probe("chat", HUNG, engines=[BUSY_POD])
    world.probe("chat", HUNG, HUNG, HUNG)
    assert world.reasons() == ["EngineSaturated"]


def test_a_pod_that_wants_a_key_is_cleared_by_its_metrics(pair):
    for state, expected in ((ReplicaState.FAILING, "degraded"), (ReplicaState.UNKNOWN, "ok")):
        pair.probe("chat", *[GENERATED] * 3, engines=[ReplicaCheck("a", UNAUTHORIZED, Load(state, "so"))])
        assert pair.verdict("chat").serving == expected


@pytest.mark.parametrize(
    ("route", "engines"),
    [(UNAVAILABLE, [HUNG_POD, GOOD_POD]), (HUNG, [ReplicaCheck("a", GENERATED), BUSY_POD])],
    ids=["a hung pod", "a busy pod"],
)
def test_one_pod_does_not_explain_a_gateway_that_passes_nothing(pair, route, engines):
    pair.probe("chat", *[route] * 3, engines=engines, listing=route)
    assert gist(pair) == ("down", (route.reason, "gateway"))


def test_pods_that_always_refuse_us_are_not_blamed_for_an_outage(pair):
    refusing = [ReplicaCheck(name, UNAVAILABLE) for name in "ab"]
    pair.probe("chat", *[GENERATED] * 4, engines=refusing)
    assert (gist(pair), pair.case("chat").record.failing_replicas) == (("ok",), [])
    pair.probe("chat", *[HUNG] * 3, engines=refusing)
    assert gist(pair) == ("down", ("RouteTimeout", "unknown"))


def test_the_base_model_does_not_clear_an_engine_of_an_adapters_fault(pair):
    for_adapter = UNAVAILABLE._replace(
        endpoint=Endpoint.to_service("chat.llm.svc", 8000)._replace(model="sql")
    )
    round_ = {EndpointClass.PATH: GENERATED, EndpointClass.ADAPTER: UNAVAILABLE}
    pair.probe("chat", round_, engines=[ReplicaCheck(name, for_adapter) for name in "ab"], listing=ANSWERED)
    pair.probe("chat", round_, round_, engines=[ReplicaCheck(name, GENERATED) for name in "ab"])
    assert gist(pair) == ("degraded", ("RouteError", "engine"))


def test_a_request_that_hangs_beside_another_neither_counts_nor_delays():
    checks, opened = ReplicaRecord(HUNG_POD), []
    for at in (30, 40, 53, 76):
        checks.add(HUNG_POD._replace(at=at, ended=at + 20), 3)
        opened.append(checks.failing.open)
    assert opened == [False, False, False, True]


def test_turning_auth_on_again_waits_for_new_probes(world):
    def set_auth(value):
        world.apply(
            *llm_stack("llm", "chat", age=HOUR, annotations={"security.opendatahub.io/enable-auth": value})
        )

    set_auth("true")
    world.probe("chat", UNAUTHORIZED)
    set_auth("false")
    world.probe("chat", *[GENERATED] * 3)
    set_auth("true")
    assert world.reasons() == []


def test_a_success_from_before_an_outage_and_one_from_after_it_clear_no_pod():
    record = ReplicaRecord(before := ReplicaCheck("pod", GENERATED, at=10))
    record.add(before, 3)
    record.add(before._replace(at=130), 3)
    assert (record.during(100, 120), record.during(100, 140).at) == (None, 130)
