"""The incidents of the past, from the series of findings."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from llm_health.history.prometheus import Prometheus, Series
from llm_health.history.scope import Scope, Who


class Incident(NamedTuple):
    who: Who
    start: float
    end: float
    ongoing: bool
    reason: str
    severity: str
    layer: str
    cause: str
    silenced: bool


class _Sample(NamedTuple):
    at: float
    severity: str
    layer: str


def whenever(labels: str, series: str, step: float) -> str:
    """A step may be shorter or longer than the time between two scrapes."""
    return f"max by ({labels}) ({series} or max_over_time({series}[{step}s]))"


async def read_incidents(prometheus: Prometheus, scope: Scope, now: float, step: int) -> list[Incident]:
    wanted = (
        ("reason, severity, layer", "finding", 'severity!="info"'),
        ("reason, detail, cause", "problem"),
        ("reason, detail, cause", "silenced_finding"),
        ("", "silenced"),
    )
    queries = (
        whenever(f"{scope.identity}, {labels}", scope.series(*series, of_any_namespace=True), step)
        for labels, *series in wanted
    )
    findings, problems, muted, silences = await asyncio.gather(
        *(prometheus.over(query, now - scope.seconds + step, now, step) for query in queries)
    )
    # A namespace's own incidents, and the shared ones that caused any of them.
    own = (each for each in (*problems, *muted) if scope.who(each).subject.namespace == scope.namespace)
    causes = {(scope.who(each).cluster, each.labels.get("cause")) for each in own}

    def concerns(who: Who) -> bool:
        return (
            scope.namespace in ("", who.subject.namespace) or (who.cluster, "/".join(who.subject)) in causes
        )

    silenced: dict[Who, set[float]] = defaultdict(set)
    for series in (*silences, *muted):
        silenced[scope.who(series)] |= {at for at, _ in series.samples}
    details: dict[tuple[Who, str], dict[float, str]] = defaultdict(dict)
    for series in (*problems, *muted):
        details[_key(series, scope)] |= {at: series.labels.get("detail", "") for at, _ in series.samples}
    seen: dict[tuple[Who, str], list[_Sample]] = defaultdict(list)
    for series in (each for each in findings if concerns(scope.who(each))):
        words = series.labels.get("severity", ""), series.labels.get("layer", "")
        seen[_key(series, scope)] += [_Sample(at, *words) for at, _ in series.samples]
    incidents = []
    for (who, reason), samples in seen.items():
        for is_silenced, run in _runs(samples, silenced[who], step):
            began, last, severity = run[0].at - step, run[-1], min(sample.severity for sample in run)
            cause = next(filter(None, (details[who, reason].get(sample.at) for sample in reversed(run))), "")
            ongoing = now - last.at < step
            incidents.append(
                Incident(who, began, last.at, ongoing, reason, severity, last.layer, cause, is_silenced)
            )
    return sorted(incidents, key=lambda incident: (incident.start, incident.who))


def _key(series: Series, scope: Scope) -> tuple[Who, str]:
    return scope.who(series), series.labels.get("reason", "")


def _runs(samples: list[_Sample], silenced: set[float], step: float) -> Iterator[tuple[bool, list[_Sample]]]:
    """An incident ends at a gap, and where a silence begins or ends."""
    for is_silenced, part in groupby(sorted(samples), key=lambda sample: sample.at in silenced):
        run: list[_Sample] = []
        for sample in part:
            if run and sample.at - run[-1].at > 1.5 * step:
                yield is_silenced, run
                run = []
            run.append(sample)
        yield is_silenced, run
