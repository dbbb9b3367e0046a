"""A report as people read it. The table, Markdown and HTML all show these words."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from llm_health.history.figures import LEAST_SEEN, Model
from llm_health.history.incidents import Incident
from llm_health.history.scope import Who
from llm_health.history.summary import Summary
from llm_health.kinds import short_kind
from llm_health.text import count, rfc3339, span

MODEL_HEADINGS = ("Model", "Succeeded", "Counted by", "Verified", "Down", "Objective", "Budget left")
INCIDENT_HEADINGS = ("Start", "Length", "Subject", "Reason", "Layer", "Cause")
# Of those that fall on one part of a timeline, the last is shown.
MARKS = {"-": "no incident", "?": "not verified", "M": "silenced", "!": "a warning", "X": "an outage"}
# With less than this share of the time, the report says so.
_ENOUGH = 0.98


class Team(NamedTuple):
    name: str
    models: list[Model]

    @property
    def success(self) -> float | None:
        """Each model counts once, or the busiest would hide the rest."""
        known = [model.success for model in self.models if model.success is not None]
        return fmean(known) if known else None

    @property
    def verified(self) -> float:
        return fmean(model.verified for model in self.models)


def teams_of(models: Iterable[Model]) -> list[Team]:
    """In each, the worst comes first."""
    teams = defaultdict(list)
    for model in sorted(models, key=lambda model: 1 if model.budget_left is None else model.budget_left):
        teams[model.team].append(model)
    return [Team(*each) for each in sorted(teams.items(), key=lambda each: (not each[0], each[0]))]


def percent(share: float | None, digits: int = 0) -> str:
    """Rounded down, so that 100% means that none failed."""
    return (
        "-" if share is None else f"{math.floor(share * 10 ** (digits + 2) + 1e-6) / 10**digits:.{digits}f}%"
    )


def heading_of(team: Team, label: str) -> str:
    known = sum(model.success is not None for model in team.models)
    said = f"{label} {team.name or '(none)'}: {count(len(team.models), 'model')}"
    of = f" of the {known} with enough data" * (known < len(team.models))
    return said + f", {percent(team.success, 1)} succeeded on average{of}" * bool(known)


def name_of(who: Who) -> str:
    return f"{short_kind(who.subject)} {who.subject.path}"


def cells_of(model: Model, summary: Summary) -> tuple[str, ...]:
    failed, sent = model.requests
    succeeded = percent(model.success, (sent >= 1000) + (sent >= 10_000))
    if model.success is None and round(sent):
        succeeded = f"{failed:,.0f} of {sent:,.0f} failed"
    down = 0 if model.up is None else (1 - model.up) * model.judged * (summary.end - summary.start)
    return (
        name_of(model.who),
        succeeded,
        model.source if round(sent) else "-",
        "<1%" if 0 < model.verified < 0.01 else percent(model.verified + 0.005),
        span(max(down, 1)) if down else "-",
        "-" if model.objective is None else f"{model.objective * 100:g}%",
        percent(model.budget_left),
    )


def incident_cells(each: Incident) -> tuple[str, ...]:
    length = span(each.end - each.start) + " so far" * each.ongoing + ", silenced" * each.silenced
    return rfc3339(each.start), length, name_of(each.who), each.reason, each.layer, each.cause


def timelines(summary: Summary, length: int) -> dict[Who, str]:
    def cell(at: float) -> int:
        return max(0, min(length - 1, int(length * (at - summary.start) / (summary.end - summary.start))))

    lines = {}
    for model in summary.models:
        each = len(model.parts) // length
        shares = (fmean(model.parts[at : at + each]) for at in range(0, len(model.parts), each))
        lines[model.who] = ["-" if share >= LEAST_SEEN else "?" for share in shares]
    for incident in (each for each in summary.incidents if each.who in lines):
        mark = "M" if incident.silenced else "X" if incident.severity == "critical" else "!"
        for number in range(cell(incident.start), cell(incident.end) + 1):
            lines[incident.who][number] = max(mark, lines[incident.who][number], key=list(MARKS).index)
    return {who: "".join(line) for who, line in lines.items()}


def notes_of(summary: Summary) -> list[str]:
    asked = summary.end - summary.start
    notes = [f"From {rfc3339(summary.start)} to {rfc3339(summary.end)}, to the nearest {span(summary.step)}."]
    if summary.warnings:
        notes.append(
            f"This is a partial answer, so incidents may be missing. The store says: {summary.warnings[0]}"
        )
    if summary.covered < _ENOUGH * asked:
        notes.append(
            f"The data covers only {span(summary.covered)} of the {span(asked)} that you asked for."
            f" It begins at {rfc3339(min(summary.watched))}."
        )
    if any(model.success is None for model in summary.models):
        notes.append(
            "A model gets no percentage if it was unseen or silenced for over half of the time,"
            " or had under 20 requests."
        )
    return notes
