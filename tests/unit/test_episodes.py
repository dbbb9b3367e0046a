"""Which Events a run of answers is owed."""

from dataclasses import replace

import pytest

from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Subject,
    Topic,
    TopicStatus,
)
from llm_health.report.episodes import Episodes

CHAT = Subject("serving.kserve.io", "LLMInferenceService", "llm", "chat")


def finding(reason, severity=Severity.CRITICAL, layer=Layer.ENGINE):
    return TopicStatus(
        CHAT, Topic.ROUTE, Finding(CHAT, reason, severity, 0, Explanation(layer, "It fails.")), uid="first"
    )


HUNG, ERROR = finding(Reason.ROUTE_TIMEOUT), finding(Reason.ROUTE_ERROR)
PARTLY_HUNG = finding(Reason.ROUTE_TIMEOUT, Severity.WARNING)
HUNG_SOMEWHERE = finding(Reason.ROUTE_TIMEOUT, layer=Layer.UNKNOWN)
DOUBT = finding(Reason.PROBE_UNAUTHORIZED, Severity.INFO)
UNPROVEN = TopicStatus(CHAT, Topic.ROUTE, uid="first")
PROVEN = replace(UNPROVEN, proven=True)


def written(answers, every=30, silenced=False):
    episodes, owed = Episodes(), []
    for number, answer in enumerate(answers):
        if event := episodes.note(answer, number * every, silenced):
            owed.append(f"{event.reason} x{event.count}")
    return owed


@pytest.mark.parametrize(
    ("answers", "events"),
    [
        ([PROVEN, PROVEN], []),
        ([HUNG, HUNG, HUNG], ["RouteTimeout x1"]),
        ([HUNG, PROVEN, PROVEN, HUNG], ["RouteTimeout x1", "Recovered x1", "RouteTimeout x1"]),
        ([HUNG, ERROR, HUNG], ["RouteTimeout x1", "RouteError x1", "RouteTimeout x2"]),
        ([HUNG, UNPROVEN], ["RouteTimeout x1"]),
        ([HUNG, UNPROVEN, PROVEN], ["RouteTimeout x1", "Recovered x1"]),
        ([HUNG, replace(PROVEN, uid="a namesake")], ["RouteTimeout x1"]),
        ([DOUBT, PROVEN], ["ProbeUnauthorized x1"]),
        ([PARTLY_HUNG, HUNG], ["RouteTimeout x1", "RouteTimeout x1"]),
        ([HUNG, PARTLY_HUNG, HUNG_SOMEWHERE], ["RouteTimeout x1"]),
        ([HUNG_SOMEWHERE, HUNG], ["RouteTimeout x1", "RouteTimeout x1"]),
    ],
)
def test_the_events_of_a_run(answers, events):
    assert written(answers) == events


def test_a_series_is_refreshed_well_before_the_hour():
    assert written([HUNG] * 61, every=60) == ["RouteTimeout x1", "RouteTimeout x2", "RouteTimeout x3"]


def test_a_silence_holds_back_the_warning_and_its_recovery():
    assert written([HUNG, PROVEN, DOUBT], silenced=True) == ["ProbeUnauthorized x1"]
