"""Each model's availability and budget, and the incidents, from the operator's own series."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from llm_health.history.prometheus import Prometheus, Series
from llm_health.model.findings import Subject

_SUBJECT = ("group", "kind", "target_namespace", "name")
_BY = ", ".join(_SUBJECT)
# Prometheus allows 11,000.
_POINTS = 10_080


class Model(NamedTuple):
    subject: Subject
    # Each is None where nothing was measured.
    availability: float | None
    success: float | None
    objective: float | None

    @property
    def budget_left(self) -> float | None:
        if self.success is None or self.objective is None or self.objective >= 1:
            return None
        return 1 - (1 - self.success) / (1 - self.objective)


class Incident(NamedTuple):
    subject: Subject
    start: float
    end: float
    ongoing: bool
    reason: str
    severity: str
    layer: str
    cause: str


class Summary(NamedTuple):
    start: float
    end: float
    step: float
    # The times at which an operator led and was scraped.
    watched: list[float]
    models: list[Model]
    incidents: list[Incident]

    @property
    def covered(self) -> float:
        return min(len(self.watched) * self.step, self.end - self.start)


async def summarize(prometheus: Prometheus, namespace: str, seconds: float, now: float) -> Summary:
    window, step = f"[{math.ceil(seconds)}s]", math.ceil(seconds / _POINTS)
    start, mine = now - seconds, f'target_namespace="{namespace}"' if namespace else 'job!=""'

    def total(function: str, series: str, more: str = "") -> str:
        return f"sum by ({_BY}) ({function}(llmhealth_{series}{{{mine}{more}}}{window}))"

    def whenever(labels: str, series: str) -> str:
        """A step may be shorter or longer than the time between two scrapes."""
        return f"max by ({labels}) ({series} or max_over_time({series}[{step}s]))"

    failed = total("increase", "slo_requests_total", ',outcome="failure"')
    measures = (
        f"{total('sum_over_time', 'serving_up')} / {total('count_over_time', 'serving_up')}",
        f"1 - {failed} / ({total('increase', 'slo_requests_total')} > 0)",
        f"max by ({_BY}) (last_over_time(llmhealth_objective{{{mine}}}{window}))",
        total("count_over_time", "target_info"),
    )
    timelines = (
        whenever("", "llmhealth_leader") + " == 1",
        whenever(f"{_BY}, reason, severity, layer", 'llmhealth_finding{severity!="info"}'),
        whenever(f"{_BY}, reason, detail, cause", "llmhealth_problem"),
    )
    *found, leading, findings, problems = await asyncio.gather(
        *(prometheus.at(query, now) for query in measures),
        *(prometheus.over(query, start + step, now, step) for query in timelines),
    )
    *columns, known = ({_subject(each): each.samples[0][1] for each in series} for series in found)
    models = [Model(subject, *(column.get(subject) for column in columns)) for subject in sorted(known)]
    # A namespace's own incidents, and the shared ones that caused any of them.
    causes = {each.labels.get("cause") for each in problems if _subject(each).namespace == namespace}
    findings = [
        f for f in findings if namespace in ("", _subject(f).namespace) or "/".join(_subject(f)) in causes
    ]
    incidents = sorted(_incidents(findings, problems, step, now), key=lambda incident: incident.start)
    return Summary(start, now, step, [at for each in leading for at, _ in each.samples], models, incidents)


def _subject(series: Series) -> Subject:
    return Subject(*(series.labels.get(name, "") for name in _SUBJECT))


def _incidents(findings: list[Series], problems: list[Series], step: float, now: float) -> Iterator[Incident]:
    """One for each unbroken run of a subject's reason, with the worst severity and the latest words."""
    times: dict[tuple[Subject, str], list[tuple[float, str, str]]] = defaultdict(list)
    details: dict[tuple[Subject, str], dict[float, str]] = defaultdict(dict)
    for series in findings:
        words = series.labels.get("severity", ""), series.labels.get("layer", "")
        times[_subject(series), series.labels.get("reason", "")] += [(at, *words) for at, _ in series.samples]
    for series in problems:
        detail = series.labels.get("detail", "")
        details[_subject(series), series.labels.get("reason", "")] |= {at: detail for at, _ in series.samples}
    for key, seen in times.items():
        runs: list[list[tuple[float, str, str]]] = []
        for sample in sorted(seen):
            if not runs or sample[0] - runs[-1][-1][0] > 1.5 * step:
                runs.append([])
            runs[-1].append(sample)
        for run in runs:
            (began, *_), (last, _, layer) = run[0], run[-1]
            severity = min(severity for _, severity, _ in run)
            cause = next(filter(None, (details[key].get(at) for at, *_ in reversed(run))), "")
            yield Incident(key[0], began - step, last, now - last < step, key[1], severity, layer, cause)
