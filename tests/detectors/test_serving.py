"""From a run of probes to a serving state."""

import pytest

from llm_health.detectors.evaluator import MAX_REVISITS_PER_TICK
from llm_health.model.evidence import WorkloadPods
from llm_health.model.findings import Reason
from llm_health.model.probing import EndpointClass
from llm_health.model.resources import LLM_SERVICES
from tests.detectors.world import (
    ANSWERED,
    GENERATED,
    HOUR,
    HUNG,
    IMPAIRED,
    MINUTE,
    THROTTLED,
    UNAUTHORIZED,
    UNAVAILABLE,
)
from tests.rig.objects import llm_stack, workload_deployment

RESULTS = {
    ".": GENERATED,
    "x": HUNG,
    "5": UNAVAILABLE,
    "a": UNAUTHORIZED,
    "t": THROTTLED,
    "b": UNAUTHORIZED._replace(reason=Reason.PROBE_BLOCKED, status=0),
    "i": IMPAIRED,
    "m": ANSWERED,
    "s": GENERATED._replace(first_token=12),
    "K": GENERATED._replace(with_token=True),
    "k": UNAUTHORIZED._replace(with_token=True),
}


def run(world, probes):
    world.probe("chat", *(RESULTS[letter] for letter in probes))
    verdict = world.verdict("chat")
    return verdict.serving, *(f"{finding.severity} {finding.reason}" for finding in verdict.findings)


@pytest.mark.parametrize(
    ("probes", "expected"),
    [
        ("", ("unknown",)),
        (".", ("ok",)),
        ("xx", ("unknown",)),
        (".xx", ("ok",)),
        (".xx.", ("ok",)),
        ("xxx", ("down", "critical RouteTimeout")),
        (".xx5", ("down", "critical RouteError")),
        ("xxx.", ("down", "critical RouteTimeout")),
        ("xxx.x.", ("degraded", "warning RouteTimeout")),
        ("xxx..", ("ok",)),
        ("xxxaaaa", ("down", "critical RouteTimeout")),
        ("xxxtttt", ("down", "critical RouteTimeout")),
        (".xxtx", ("down", "critical RouteTimeout")),
        (".55tt55tt5", ("down", "critical RouteError")),
        (".a", ("unknown", "info ProbeUnauthorized")),
        ("bbb", ("unknown", "info ProbeBlocked")),
        (".t", ("ok",)),
        (".tt", ("unknown", "info ProbeThrottled")),
        (".ii", ("unknown",)),
        (".iii", ("unknown", "info ProbeImpaired")),
        (".ii.ii", ("unknown",)),
        (".tti", ("unknown",)),
        (".iii.", ("ok",)),
        (".xixix", ("down", "critical RouteTimeout")),
        (".xxxixxixx..", ("ok",)),
        (".xxxtxxtxx..", ("ok",)),
        ("xxxiiii", ("down", "critical RouteTimeout")),
        ("Kkkk", ("unknown", "warning ProbeUnauthorized")),
        ("kkkk", ("unknown", "info ProbeUnauthorized")),
        ("Kaaa", ("unknown", "info ProbeUnauthorized")),
        ("mmm", ("unknown",)),
        ("mxxx", ("down", "critical RouteTimeout")),
        ("xxxmm", ("unknown",)),
        ("ss", ("ok",)),
        ("sss", ("degraded", "warning RouteSlow")),
        ("sss..", ("ok",)),
        (".x....x....x....", ("ok",)),
        (".xx..x..x.", ("ok",)),
        (".xx..x..x.x..x.", ("degraded", "warning RouteFlaky")),
        (".xx..x..x.x..x" + "." * 20, ("ok",)),
    ],
)
def test_a_run_of_probes(world, probes, expected):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    assert run(world, probes) == expected


def test_a_finding_dates_from_the_first_failure_and_doubts_the_status(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    run(world, ".x")
    first_failure = world.now
    run(world, "xxxx")

    finding = world.finding("RouteTimeout")
    assert finding.since == first_failure
    assert finding.message.startswith(
        "POST http://llm.example.com/llm/chat/v1/chat/completions gave no answer within 20s,"
        " though its status says Ready."
    )


@pytest.mark.parametrize(
    ("age", "ready", "probes", "serving"),
    [
        (0, False, "5555", "starting"),
        (0, False, "55.", "ok"),
        (0, False, ".555", "down"),
        (0, True, "xxx", "down"),
        (HOUR, False, "555", "down"),
    ],
)
def test_only_a_provably_new_service_is_starting(world, age, ready, probes, serving):
    world.apply(*llm_stack("llm", "chat", ready=ready), age=age)
    assert run(world, probes)[0] == serving


def test_a_start_that_outlasts_its_deadline_is_down(world):
    world.apply(*llm_stack("llm", "chat", ready=False), age=19 * MINUTE)
    assert run(world, "5")[0] == "starting"
    assert run(world, "5555")[0] == "down"


@pytest.mark.parametrize("asleep", [{"stopped": True}, {"replicas": 0}])
def test_waking_is_a_new_start(world, asleep):
    world.apply(*llm_stack("llm", "chat"))
    run(world, "..")
    world.apply(*llm_stack("llm", "chat", **asleep))
    world.wait(HOUR, step=MINUTE)

    world.apply(*llm_stack("llm", "chat", ready=False))
    assert run(world, "5555") == ("starting",)


def test_a_stop_ends_an_outage_and_leaves_no_finding(world):
    world.apply(*llm_stack("llm", "chat"))
    assert run(world, "xxx")[0] == "down"
    world.apply(*llm_stack("llm", "chat", stopped=True))
    assert run(world, "") == ("stopped",)


def test_an_object_that_is_created_again_starts_clean(world):
    service = world.apply(*llm_stack("llm", "chat"))
    assert run(world, "xxx")[0] == "down"
    world.delete(service)
    world.apply(*llm_stack("llm", "chat"))
    assert run(world, ".") == ("ok",)


@pytest.mark.parametrize("settings", [{}, {"probe": {"enabled": False}}])
def test_a_target_that_is_not_probed_is_unknown(new_world, settings):
    world = new_world(**settings)
    world.apply(*llm_stack("llm", "chat", annotations={} if settings else {"llm-health/probe": "false"}))
    assert (world.case("chat").plan, world.verdict("chat").serving) == (None, "unknown")


def test_a_healthy_target_with_a_bad_annotation_is_reported_again_before_its_event_expires(world):
    world.apply(*llm_stack("llm", "chat", annotations={"llm-health/task": "poetry"}))
    assert run(world, "..") == ("ok", "info AnnotationInvalid")
    assert world.evaluator.tick(world.now + MINUTE) == [world.case("chat")]


def test_a_crowd_in_trouble_is_revisited_in_turn(world):
    crowd = range(MAX_REVISITS_PER_TICK + 1)
    world.apply(*(body for n in crowd for body in llm_stack("llm", f"model-{n}", ready=False)), age=0)

    ticks = [{case.target.subject for case in world.evaluator.tick(world.now + 5 * n)} for n in (1, 2)]

    assert [len(judged) for judged in ticks] == [MAX_REVISITS_PER_TICK] * 2
    assert ticks[0] | ticks[1] == world.evaluator.cases.keys()


def test_a_target_in_trouble_rests_between_news(world):
    world.apply(*llm_stack("llm", "chat", ready=False), age=0)
    assert [len(world.evaluator.tick(world.now + seconds)) for seconds in (1, 4, 5, 6)] == [0, 0, 1, 0]


def test_odd_evidence_spoils_one_judgement_and_not_the_next(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.evidence[WorkloadPods("llm", LLM_SERVICES)] = "odd"
    assert run(world, "xxx") == ("down", "critical RouteTimeout", "info ObjectUnreadable")
    world.evidence.clear()
    assert run(world, "xxx") == ("down", "critical RouteTimeout")


def test_one_that_loses_requests_and_has_shown_no_output_is_not_said_to_serve(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[ANSWERED, UNAVAILABLE] * 8)
    assert (world.verdict("chat").serving, world.reasons()) == ("unknown", ["RouteFlaky"])


def test_a_pod_that_is_ready_since_the_last_failure_changes_no_finding(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", GENERATED)
    world.apply(workload_deployment("llm", "chat", ready=0))
    world.probe("chat", *[UNAVAILABLE] * 3)
    said = world.finding("RouteError")

    world.wait(1)
    world.apply(workload_deployment("llm", "chat"))

    assert (said.layer, world.finding("RouteError")) == ("workload", said)


def test_a_machine_that_reaches_nothing_accuses_nobody(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.evaluator.context.cut_off = True
    assert run(world, "xxx") == ("unknown",)


def test_a_finding_stands_while_we_confirm_that_the_other_endpoints_fail_too(world):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[{EndpointClass.PATH: HUNG, EndpointClass.HEADER: GENERATED}] * 3)
    said = world.verdict("chat")
    world.probe("chat", {EndpointClass.PATH: UNAVAILABLE, EndpointClass.HEADER: UNAVAILABLE})
    assert (said.serving, world.verdict("chat")) == ("degraded", said)
