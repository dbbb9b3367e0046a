"""`llm-health report`."""

import json
import os
import time
from collections import defaultdict
from contextlib import aclosing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.cli.formats import escaped, markdown_table
from llm_health.cli.terminal import print_wrapped, styled
from llm_health.errors import CouldNotLook
from llm_health.history.prometheus import Prometheus
from llm_health.history.summary import Incident, Summary, summarize
from llm_health.kinds import short_kind
from llm_health.model.findings import Subject
from llm_health.probes.credentials import MAX_TOKEN_BYTES
from llm_health.text import rfc3339, span

TOKEN_VARIABLE = "PROMETHEUS_TOKEN"
_CELLS = 24
# With less than this share of the time, the report says so.
_ENOUGH = 0.98
_MODELS = ("Model", "Available", "Succeeded", "Objective", "Budget left", "Timeline")
_INCIDENTS = ("Start", "Length", "Subject", "Reason", "Layer", "Cause")
_LEGEND = "Timeline: X an outage, ! a warning, - neither, ? no data."


async def print_history(
    url: str, seconds: float, namespace: str, token_file: Path | None, ca_file: Path | None, output: str
) -> None:
    async with aclosing(Prometheus(url, _token(token_file), ca_file)) as prometheus:
        summary = await summarize(prometheus, namespace, seconds, time.time())
    if not summary.watched:
        raise CouldNotLook(f"this Prometheus has no data from llm-health for the last {span(seconds)}")
    {"json": _print_json, "markdown": _print_markdown}.get(output, _print_tables)(summary)


def _token(path: Path | None) -> str:
    token = os.environ.get(TOKEN_VARIABLE, "")
    if path:
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                token = file.read(MAX_TOKEN_BYTES + 1)
        except OSError as error:
            raise CouldNotLook(f"cannot read {path}: {error.strerror}") from None
    token = token.strip()
    if len(token) > MAX_TOKEN_BYTES or not (token.isascii() and token.isprintable()):
        raise CouldNotLook("the token must be one line of ASCII, of at most 16 KiB")
    return token


def _notes(summary: Summary) -> list[str]:
    asked = summary.end - summary.start
    notes = [f"From {rfc3339(summary.start)} to {rfc3339(summary.end)}, to the nearest {span(summary.step)}."]
    if summary.covered < _ENOUGH * asked:
        notes.append(
            f"The data covers only {span(summary.covered)} of the {span(asked)} that you asked for."
            f" It begins at {rfc3339(min(summary.watched))}."
        )
    return notes


def _percent(share: float | None, digits: int = 2) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def _name(subject: Subject) -> str:
    return f"{short_kind(subject)} {subject.path}"


def _model_rows(summary: Summary) -> list[tuple[str, ...]]:
    def cell(at: float) -> int:
        return max(0, min(_CELLS - 1, int(_CELLS * (at - summary.start) / (summary.end - summary.start))))

    watched = set(map(cell, summary.watched))
    timelines: dict[Subject, list[str]] = defaultdict(
        lambda: ["-" if n in watched else "?" for n in range(_CELLS)]
    )
    for incident in sorted(summary.incidents, key=lambda incident: incident.severity == "critical"):
        for number in range(cell(incident.start), cell(incident.end) + 1):
            timelines[incident.subject][number] = "X" if incident.severity == "critical" else "!"
    return [
        (
            _name(model.subject),
            *map(_percent, (model.availability, model.success, model.objective)),
            _percent(model.budget_left, 0),
            "".join(timelines[model.subject]),
        )
        for model in sorted(
            summary.models, key=lambda model: 1 if model.budget_left is None else model.budget_left
        )
    ]


def _length(incident: Incident) -> str:
    return span(incident.end - incident.start) + " so far" * incident.ongoing


def _print_markdown(summary: Summary) -> None:
    incidents = [
        (rfc3339(i.start), _length(i), _name(i.subject), i.reason, i.layer, i.cause)
        for i in summary.incidents
    ]
    blocks = [*map(escaped, _notes(summary)), markdown_table(_MODELS, _model_rows(summary)), _LEGEND]
    print("\n\n".join([*blocks, markdown_table(_INCIDENTS, incidents) if incidents else "No incidents."]))


def _print_tables(summary: Summary) -> None:
    console, table = Console(highlight=False), Table(box=None, pad_edge=False, header_style="bold")
    for heading in _MODELS:
        table.add_column(heading.upper(), overflow="fold", no_wrap=heading == "Timeline")
    for row in _model_rows(summary):
        table.add_row(*map(Text, row))
    console.print(table)
    print_wrapped(console, _LEGEND, style="dim")
    console.print()
    for each in summary.incidents:
        lead = Text.assemble(
            f"{rfc3339(each.start)} ", styled(each.severity), " ", (each.reason, "bold"), " "
        )
        print_wrapped(console, f"[{each.layer}] {_name(each.subject)}, for {_length(each)}", lead, Text("  "))
        print_wrapped(console, each.cause, Text("  "), Text("  "))
    console.print("" if summary.incidents else "No incidents.\n")
    for note in _notes(summary):
        print_wrapped(console, note)


def _print_json(summary: Summary) -> None:
    models: list[dict[str, Any]] = [
        model.subject._asdict()
        | {"availability": model.availability, "success": model.success, "objective": model.objective}
        | {"budgetLeft": model.budget_left}
        for model in summary.models
    ]
    incidents: list[dict[str, Any]] = [
        each.subject._asdict()
        | {"start": rfc3339(each.start), "seconds": round(each.end - each.start), "ongoing": each.ongoing}
        | {"reason": each.reason, "severity": each.severity, "layer": each.layer, "cause": each.cause}
        for each in summary.incidents
    ]
    times = {
        "from": rfc3339(summary.start),
        "to": rfc3339(summary.end),
        "coveredSeconds": round(summary.covered),
    }
    print(json.dumps(times | {"models": models, "incidents": incidents}, indent=2))
