"""must-serve, and silences that cannot be read."""

import pytest

from tests.detectors.world import DAY, GENERATED, HUNG
from tests.rig import objects


@pytest.mark.parametrize(
    ("options", "said"), [({"stopped": True}, "stopped"), ({"replicas": 0}, "scaled to zero")]
)
def test_a_model_that_must_serve_is_down_while_it_is_off(world, options, said):
    wish = {"llm-health/must-serve": "true"}
    world.apply(*objects.llm_stack("llm", "chat", annotations=wish, **options))
    assert (world.verdict("chat").serving, world.pages()) == ("down", ["NotRunning"])
    assert world.finding("NotRunning").detail.startswith(f"It is {said}.")

    world.apply(*objects.llm_stack("llm", "chat", annotations=wish))
    world.probe("chat", GENERATED)
    assert (world.verdict("chat").serving, world.reasons()) == ("ok", [])


@pytest.mark.parametrize(
    ("value", "said"), [("tomorrow", "RFC 3339"), ("2099-01-01T00:00:00Z", "over 30 days")]
)
@pytest.mark.parametrize("holder", [objects.gateway, lambda: objects.namespace("llm")])
def test_a_silence_that_does_not_hold_is_reported_on_its_object(world, holder, value, said):
    (body := holder())["metadata"]["annotations"] = {"llm-health/silence-until": value}
    world.apply(body, *objects.llm_stack("llm", "chat", age=DAY))
    world.probe("chat", *[HUNG] * 3)
    finding = world.finding("AnnotationInvalid")
    assert (finding.subject.kind, said in finding.message, world.verdict("chat").silenced) == (
        body["kind"],
        True,
        False,
    )
