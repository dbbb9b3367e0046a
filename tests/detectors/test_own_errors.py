"""A bug of ours is logged with its traceback, and ends no page."""

import pytest

from llm_health.detectors import evaluator
from llm_health.detectors.platform import checks
from tests.detectors.world import GENERATED, HOUR, HUNG
from tests.rig.objects import llm_stack

DETECTORS = [
    "judge_reconcile",
    "judge_serving",
    "with_cause",
    "update_plan",
    "check_gateways",
    "check_crds",
    "unmet_needs",
]


def bug(*_):
    raise ZeroDivisionError("a bug")


def lazy_bug(*_):
    yield bug()


@pytest.mark.parametrize("already_down", [True, False])
@pytest.mark.parametrize("detector", DETECTORS)
def test_a_detector_that_raises(world, monkeypatch, caplog, detector, already_down):
    world.apply(*llm_stack("llm", "chat", age=HOUR))
    world.probe("chat", *[HUNG if already_down else GENERATED._replace(first_token=15)] * 3)

    is_shared = detector.startswith(("check", "unmet"))
    with monkeypatch.context() as broken:
        broken.setattr(
            checks if is_shared else evaluator, detector, lazy_bug if detector.startswith("check") else bug
        )
        world.evaluator.note_wide_change()
        world.probe("chat", *[HUNG] * 4)

    assert (world.verdict("chat").serving, world.pages()) == ("down", ["RouteTimeout"])
    assert ("ObjectUnreadable" in world.reasons()) != is_shared
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]

    world.evaluator.note_wide_change()
    world.probe("chat", GENERATED, GENERATED)
    assert (world.verdict("chat").serving, world.reasons()) == ("ok", [])
