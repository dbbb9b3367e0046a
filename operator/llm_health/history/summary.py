"""Asks Prometheus for each model's figures, from the operator's own series."""

import asyncio
import json
import math
import re
from collections.abc import Collection
from typing import NamedTuple

from llm_health.history.figures import Model
from llm_health.history.incidents import Incident, read_incidents, whenever
from llm_health.history.prometheus import Prometheus
from llm_health.history.scope import Scope, Who
from llm_health.state.losses import Share

# Prometheus allows 11,000. Fewer are taken of what every model has all the time.
_POINTS, _PARTS, _POINTS_IN_A_PART = 10_080, 96, 21
# Users' counters are read every few minutes, so a silence's failures may show that much later.
_COUNTERS_LAG = 300
_MOST_NAMES_IN_A_QUERY = 20


class Summary(NamedTuple):
    start: float
    end: float
    step: float
    # The times at which an operator led and was scraped.
    watched: list[float]
    models: list[Model]
    incidents: list[Incident]
    # Why some data may be missing.
    warnings: list[str]

    @property
    def covered(self) -> float:
        return min(len(self.watched) * self.step, self.end - self.start)


class _Reader(NamedTuple):
    prometheus: Prometheus
    scope: Scope
    now: float

    @property
    def window(self) -> str:
        return f"{math.ceil(self.scope.seconds)}s"

    def every(self, points: int) -> int:
        """In milliseconds."""
        return math.ceil(self.scope.seconds * 1000 / points)

    def each(self, how: str, expression: str) -> str:
        return f"{how} by ({self.scope.identity}) ({expression})"

    def total(self, function: str, *series: str) -> str:
        return self.each("sum", f"{function}({self.scope.series(*series)}[{self.window}])")

    def share_of_time(self, series: str, parts: int) -> str:
        """In the last of so many parts, that in which the series was there."""
        step, points = self.every(_PARTS * _POINTS_IN_A_PART), _PARTS * _POINTS_IN_A_PART // parts
        present = self.each("max", self.scope.series(series))
        return f"clamp_max(count_over_time({present}[{step * points - 1}ms:{step}ms]) / {points}, 1)"

    async def values(self, query: str) -> dict[Who, float]:
        found = await self.prometheus.at(query, self.now)
        return {self.scope.who(each): value for each in found if math.isfinite(value := each.samples[0][1])}

    async def parts(self) -> dict[Who, tuple[float, ...]]:
        length = self.every(_PARTS * _POINTS_IN_A_PART) * _POINTS_IN_A_PART / 1000
        first, found = self.now - (_PARTS - 1) * length, {}
        for series in await self.prometheus.over(
            self.share_of_time("serving_up", _PARTS), first, self.now + 0.001, length
        ):
            shares = {round((at - first) / length): share for at, share in series.samples}
            found[self.scope.who(series)] = tuple(shares.get(number, 0) for number in range(_PARTS))
        return found

    async def teams(self, label: str) -> dict[Who, str]:
        """Every model, with the value that it had last."""
        info = self.scope.series("target_info")
        if not label:
            return dict.fromkeys(await self.values(self.total("count_over_time", "target_info")), "")
        step = self.every(_PARTS * _POINTS_IN_A_PART)
        last_seen = f"max_over_time(timestamp({info})[{self.window}:{step}ms])"
        found = await self.prometheus.at(f"max by ({self.scope.identity}, {label}) ({last_seen})", self.now)
        return {
            self.scope.who(each): each.labels.get(label, "")
            for each in sorted(found, key=lambda s: s.samples[0][1])
        }

    async def without_silences(self, silenced: Collection[Who]) -> list[dict[Who, float]]:
        """The shares of the time verified and up, and users' requests that failed and in all. Far slower."""
        names = sorted({re.escape(who.subject.name) for who in silenced})
        only = [f"name=~{json.dumps('|'.join(names))}"] * (len(names) <= _MOST_NAMES_IN_A_QUERY)
        series, on, step = self.scope.series, f"unless on ({self.scope.identity})", self.every(_POINTS)
        up = f"({self.each('min', series('serving_up', *only))} {on} {series('silenced')})"
        span = max(step, _COUNTERS_LAG * 1000)
        quiet = f"{on} max_over_time({series('silenced')}[{span + _COUNTERS_LAG * 1000}ms])"
        rates = (
            self.each("sum", f"rate({series('requests_total', *only, *outcome)}[{span}ms])")
            for outcome in (['outcome="failure"'], [])
        )
        counts = (
            f"sum_over_time(({rate} {quiet})[{self.window}:{step}ms]) * {step / 1000}" for rate in rates
        )
        points = f"{up}[{self.window}:{step}ms]"
        shares = f"clamp_max(count_over_time({points}) / {_POINTS}, 1)", f"avg_over_time({points})"
        return await asyncio.gather(*map(self.values, (*shares, *counts)))


async def summarize(prometheus: Prometheus, scope: Scope, team_label: str, now: float) -> Summary:
    reader, step = _Reader(prometheus, scope, now), math.ceil(scope.seconds / _POINTS)
    leads = whenever("", scope.series("leader", of_any_namespace=True), step) + " == 1"
    leading, teams, parts, incidents = await asyncio.gather(
        prometheus.over(leads, now - scope.seconds + step, now, step),
        reader.teams(team_label),
        reader.parts(),
        read_incidents(prometheus, scope, now, step),
    )
    queries = (
        f"{reader.total('sum_over_time', 'serving_up')} / {reader.total('count_over_time', 'serving_up')}",
        *(
            reader.total("increase", counter, *outcome)
            for counter in ("requests_total", "slo_requests_total")
            for outcome in (['outcome="failure"'], [])
        ),
        reader.share_of_time("requests_total", 1),
        reader.each("max", f"last_over_time({scope.series('objective')}[{reader.window}])"),
        reader.total("count_over_time", "silenced"),
    )
    *usual, probes_failed, probes, users_seen, objectives, silenced = await asyncio.gather(
        *map(reader.values, queries)
    )
    judged, *unsilenced = await reader.without_silences(silenced) if silenced else [{}, *usual]
    models = []
    for who, team in sorted(teams.items()):
        up, failed, sent = (column.get(who) for column in (unsilenced if who in silenced else usual))
        counts = _share(probes_failed.get(who), probes.get(who)), _share(failed, sent), users_seen.get(who, 0)
        shares = parts.get(who, (0,) * _PARTS), up, judged.get(who, 0) if who in silenced else None
        models.append(Model(who, *shares, *counts, objectives.get(who), team))
    watched = [at for each in leading for at, _ in each.samples]
    return Summary(now - scope.seconds, now, step, watched, models, incidents, list(prometheus.warnings))


def _share(failed: float | None, sent: float | None) -> Share:
    """Prometheus estimates each count by itself."""
    return Share(min(failed or 0, sent or 0), sent or 0)
