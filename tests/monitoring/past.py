"""A day in two clusters, as samples a minute apart."""

from collections import defaultdict
from typing import NamedTuple

from tests.monitoring.story import identity, model, selector

DAY = 24 * 60
ALWAYS, NEVER = range(DAY + 1), range(0)


class Life(NamedTuple):
    """Each range is of minutes."""

    name: str
    team: str = "search"
    cluster: str = "east"
    verified: range = ALWAYS
    down: range = NEVER
    # It is up, and all of its probes time out.
    saturated: range = NEVER
    silenced: range = NEVER
    # It must serve and is stopped, so it is down and gets no request.
    stopped: range = NEVER
    # Of a hundred users' requests a minute, if its engines count them.
    users_lose: int | None = None


def _samples(life, minute, counts):
    is_down, is_lost = minute in life.down, minute in life.down or minute in life.saturated
    yield "target_info", {"label_team": life.team}, 1
    yield "objective", {}, 0.99
    if minute in life.verified:
        yield "serving_up", {}, int(not is_down and minute not in life.stopped)
        counts["slo", is_lost] += 4 * (minute not in life.silenced and minute not in life.stopped)
    if life.users_lose is not None:
        lost = 100 if minute in life.silenced else life.users_lose * (not is_lost)
        counts["users", True] += lost
        counts["users", False] += (100 - lost) * (not is_lost)
    for lost, outcome in enumerate(("success", "failure")):
        yield "slo_requests_total", {"outcome": outcome}, counts["slo", bool(lost)]
        if life.users_lose is not None:
            yield "requests_total", {"outcome": outcome}, counts["users", bool(lost)]
    if minute in life.silenced:
        yield "silenced", {}, 1
    if is_lost:
        reason, severity = ("RouteTimeout", "critical") if is_down else ("EngineSaturated", "warning")
        yield "finding", {"reason": reason, "severity": severity, "layer": "engine"}, 1
        detail = "Requests hang." if is_down else "The engine is busy, not hung."
        yield (
            "silenced_finding" if minute in life.silenced else "problem",
            {"reason": reason, "detail": detail},
            1,
        )


def day_of(lives, end):
    lines = defaultdict(list)
    for cluster in {life.cluster for life in lives}:
        series = selector("llmhealth_leader", {"job": "llm-health", "cluster": cluster})
        lines[series] = [(minute, 1) for minute in ALWAYS]
    for life in lives:
        who, counts = (
            identity(model(life.name)) | {"job": "llm-health", "cluster": life.cluster},
            defaultdict(int),
        )
        for minute in ALWAYS:
            for metric, labels, value in _samples(life, minute, counts):
                lines[selector(f"llmhealth_{metric}", who | labels)].append((minute, value))
    return "".join(
        f"{series} {value} {end - 60 * (DAY - minute):.0f}\n"
        for series, samples in sorted(lines.items())
        for minute, value in samples
    )
