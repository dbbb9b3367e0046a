"""Who is woken, in which words, and what counts against the objective."""

import pytest

from llm_health.detectors.remembered import recall_target, remember_target
from llm_health.model.evidence import Namespace, NamespaceOf
from llm_health.model.objects import Silence
from llm_health.model.probing import ReplicaCheck
from llm_health.report.problems import problems, worth_alerting
from llm_health.text import rfc3339
from tests.detectors.world import DAY, GENERATED, HOUR, HUNG, MINUTE, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import llm_stack

WORKING = [ReplicaCheck("pod", GENERATED)]


def pages(world, name="chat"):
    return any(problem.finding.pages for problem in problems(worth_alerting(world.verdict(name))))


def play(world, fails, minutes, failure=UNAVAILABLE):
    """Whether it would page, after each probe."""
    began, seen = world.now, []
    while world.now - began < minutes * MINUTE:
        world.probe("chat", failure if fails(world.now - began) else GENERATED)
        seen.append(pages(world))
    return seen


@pytest.mark.parametrize("failure", [UNAVAILABLE, HUNG], ids=["errors", "hangs"])
@pytest.mark.parametrize("phase", [0, 10, 20, 100])
@pytest.mark.parametrize("interval", [10, 30])
def test_outages_that_recur_page_without_a_gap_until_they_stop(new_world, failure, phase, interval):
    world = new_world(probe={"interval": f"{interval}s"})
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED)
    seen = play(world, lambda second: (second + phase) % 210 < 80, 40, failure)
    # Scrapes and the alert's own two minutes must fit into the 15 too.
    assert all(seen[12 * MINUTE // interval :])
    assert not play(world, lambda second: False, 8)[-1]


def test_an_engine_that_thaws_between_outages_puts_no_blame_on_the_gateway(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    for _ in range(3):
        world.probe("chat", HUNG, HUNG, engines=[ReplicaCheck("pod", HUNG)])
        world.probe("chat", *[GENERATED] * 4, engines=WORKING)
    assert (pages(world), world.finding("RouteFlaky").layer) == (True, "engine")


def test_a_blip_now_and_then_pages_nobody(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    assert not any(play(world, lambda second: second % (10 * MINUTE) >= 9 * MINUTE, 60))


def test_the_page_has_the_status_and_the_change_before_it_but_not_the_reply(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED)
    service = llm_stack("llm", "chat", age=DAY)[0]
    service["status"]["observedGeneration"] = 2
    world.apply(service, generation=2)
    failure = UNAVAILABLE._replace(detail="answered 503: private words")
    world.probe("chat", *[failure] * 3, engines=[ReplicaCheck("chat-1", UNAVAILABLE)])
    detail = world.finding("RouteError").detail
    assert detail.startswith("Requests get status 503.")
    assert detail.endswith("Its spec changed 30s before this began.")
    assert ("chat-1" in detail, "private" in detail) == (True, False)


@pytest.mark.parametrize("on", ["targets", "gateway", "namespace"])
def test_a_silence_covers_all_behind_it_and_spends_no_budget_until_it_ends(world, on):
    silence = {"annotations": {"llm-health/silence-until": rfc3339(world.now + HOUR)}}
    for name in "ab":
        world.apply(*llm_stack("llm", name, age=DAY, **silence if on == "targets" else {}))
    if on == "gateway":
        world.apply(objects.gateway(**silence))
    if on == "namespace":
        world.evidence[NamespaceOf("llm")] = Namespace(silence=Silence(world.now + HOUR))
    for name in "ab":
        world.probe(name, *[HUNG] * 3, engines=WORKING)
    gateway = world.finding("GatewayDown")
    assert (gateway.silenced, pages(world, "a"), world.case("a").counted) == (True, False, (0, 0))
    assert gateway.detail.startswith("2 of the 2 models")
    assert "describe" not in gateway.message

    world.wait(HOUR, step=MINUTE)
    world.probe("a", HUNG, engines=WORKING)
    assert not world.finding("GatewayDown").silenced
    assert (pages(world, "a"), world.case("a").counted) == (True, (0, 1))


def test_a_model_that_fails_half_its_probes_has_half_of_them_counted(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", *[GENERATED, UNAVAILABLE] * 10)
    assert world.case("chat").counted == (10, 10)


def test_the_quick_retries_of_a_failure_spend_no_more_budget(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED, UNAVAILABLE)
    case = world.case("chat")
    for _ in range(2):
        world.wait(5)
        world.evaluator.note_round(case, case.record.route, case.record.route.last._replace(at=world.now))
    world.probe("chat", GENERATED)
    assert case.counted == (2, 1)


def test_outages_that_recur_page_on_after_a_restart(new_world):
    before, after = new_world(), new_world()
    before.apply(*llm_stack("llm", "chat", age=DAY))
    assert play(before, lambda second: second % 210 < 80, 20)[-1]

    after.now = before.now
    after.apply(*llm_stack("llm", "chat", age=DAY))
    recall_target(after.case("chat"), remember_target(before.case("chat")), after.now)
    assert all(play(after, lambda second: False, 1))
    assert not play(after, lambda second: False, 8)[-1]
