"""What a tenant declares costs a bounded amount, and only what a change touches is planned again."""

import pytest

from llm_health.app.inventory import MAX_NAMED_CRDS
from tests.detectors.world import GENERATED, HOUR
from tests.rig import objects
from tests.rig.objects import llm_stack, sprawl


@pytest.mark.parametrize(
    ("shape", "words"),
    [((30, 128, 16, 64), "combinations, over the limit of 16384"), ((1, 128, 16, 4), "over 4096 endpoints")],
)
def test_too_many_routes_are_refused_until_they_are_fixed(world, shape, words):
    world.apply(*sprawl("llm", "chat", *shape), *llm_stack("other", "fine", age=HOUR))
    world.probe("fine", GENERATED)
    assert words in world.finding("ObjectUnreadable", "chat").message
    assert (world.verdict("chat").reconcile, world.verdict("fine").serving) == ("ok", "ok")

    # The service itself is not edited.
    world.apply(*sprawl("llm", "chat", shape[0], 1, 1, 1)[:-1])
    assert world.case("chat").plan.endpoints
    assert world.reasons() == []


def replanned(world, change):
    before = {subject.name: case.plan for subject, case in world.evaluator.cases.items()}
    change()
    return sorted(name for name, plan in before.items() if world.case(name).plan is not plan)


def test_only_what_a_change_touches_is_planned_again(world):
    own = objects.gateway("team", "own")
    with_config = llm_stack("llm", "configured")
    with_config[0]["spec"]["baseRefs"] = [{"name": "preset"}]
    world.apply(own, *llm_stack("team", "behind", via=own), *llm_stack("llm", "chat"), *with_config)

    assert replanned(world, lambda: world.apply(objects.gateway("team", "unrelated"))) == []
    assert replanned(world, lambda: world.apply(objects.gateway("team", "own", scheme="https"))) == ["behind"]
    assert replanned(world, lambda: world.delete(own)) == ["behind"]
    assert replanned(world, lambda: world.apply(objects.controller_deployment("team"))) == []
    controller, everyone = objects.controller_deployment("kserve"), ["behind", "chat", "configured"]
    assert replanned(world, lambda: world.apply(controller)) == everyone
    assert replanned(world, lambda: world.apply(controller)) == []
    assert replanned(world, lambda: world.delete(controller)) == everyone


def test_a_namespace_with_costly_plans_waits_and_no_other_does(world):
    for number in range(6):
        world.apply(*sprawl("llm", f"large-{number}", 1, 128, 16, 2))
    world.apply(*llm_stack("other", "fine"))
    world.evaluator.note_wide_change()

    ticks = [replanned(world, lambda: world.evaluator.tick(world.now)) for _ in range(7)]

    assert ticks == [["fine", "large-0"], *([f"large-{number}"] for number in range(1, 6)), []]


def test_one_tenant_cannot_use_up_the_kinds_that_we_look_for(world):
    def lacking(namespace, name, kind):
        error = f'no matches for kind "{kind}" in version "example.com/v1"'
        return llm_stack(namespace, name, failing={"HTTPRoutesReady": ("ReconcileError", error)})

    for number in range(MAX_NAMED_CRDS + 1):
        world.apply(*lacking("noisy", f"model-{number}", f"Fake{number}x"))
    world.apply(*lacking("llm", "chat", "Relay"))

    assert "llm/chat" in world.finding("CRDMissing", "relays.example.com").message
