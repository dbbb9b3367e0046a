"""`llm-health report`."""

import csv
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.cli import report_words as words
from llm_health.cli.formats import escaped, markdown_table
from llm_health.cli.report_html import html_page
from llm_health.cli.terminal import print_wrapped, styled
from llm_health.errors import CouldNotLook
from llm_health.history.figures import Model
from llm_health.history.prometheus import Prometheus
from llm_health.history.scope import Scope
from llm_health.history.summary import Summary, summarize
from llm_health.probes.credentials import MAX_TOKEN_BYTES
from llm_health.report.metrics import owner_label
from llm_health.text import printable_name, rfc3339, span

TOKEN_VARIABLE = "PROMETHEUS_TOKEN"
_CELLS, _WIDEST = 24, 1000
_LEGEND = "Timeline: " + ", ".join(f"{mark} {said}" for mark, said in words.MARKS.items()) + "."


class Report(NamedTuple):
    url: str
    token_file: Path | None
    ca_file: Path | None
    operator_namespace: str
    scope: Scope
    # A key of `metrics.labels`, if it is to be grouped.
    by: str
    output: str

    async def run(self) -> None:
        scope, label = self.scope, self.by and owner_label(self.by)
        prometheus = Prometheus(self.url, _token(self.token_file), self.ca_file, self.operator_namespace)
        async with aclosing(prometheus):
            summary = await summarize(prometheus, scope, label, time.time())
        if not (summary.watched and summary.models):
            where = f" on the namespace {scope.namespace}" * bool(scope.namespace)
            where += f" with {scope.cluster_label}={printable_name(scope.cluster)}" * bool(scope.cluster)
            partial = "".join(f". Its answer was partial: {each}" for each in summary.warnings[:1])
            where += f" for the last {span(scope.seconds)}"
            raise CouldNotLook(f"this Prometheus has no data from llm-health{where}{partial}")
        if self.by and not any(model.team for model in summary.models):
            raise CouldNotLook(f"no model has the label {self.by}. Is it in the operator's metrics.labels?")
        if self.output == "html":
            print(html_page(summary, self.by))
        else:
            _PRINTERS[self.output](summary, self.by)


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


def _model_tables(
    summary: Summary, label: str
) -> Iterator[tuple[str, tuple[str, ...], list[tuple[str, ...]]]]:
    """A title, the headings and the rows, for each team."""
    lines, clusters = words.timelines(summary, _CELLS), any(model.who.cluster for model in summary.models)
    for team in words.teams_of(summary.models):
        rows = [(*[m.who.cluster] * clusters, *words.cells_of(m, summary), lines[m.who]) for m in team.models]
        yield (
            label and words.heading_of(team, label),
            (*["Cluster"] * clusters, *words.MODEL_HEADINGS, "Timeline"),
            rows,
        )


def _print_markdown(summary: Summary, label: str) -> None:
    blocks = list(map(escaped, words.notes_of(summary)))
    for title, headings, rows in _model_tables(summary, label):
        blocks += [*[f"### {escaped(title)}"] * bool(title), markdown_table(headings, rows)]
    clusters = any(each.who.cluster for each in summary.incidents)
    incidents = [(*[each.who.cluster] * clusters, *words.incident_cells(each)) for each in summary.incidents]
    table = markdown_table((*["Cluster"] * clusters, *words.INCIDENT_HEADINGS), incidents)
    print("\n\n".join([*blocks, _LEGEND, table if incidents else "No incidents."]))


def _print_tables(summary: Summary, label: str) -> None:
    console = Console(highlight=False)
    for title, headings, rows in _model_tables(summary, label):
        print_wrapped(console, title, style="bold")
        table = Table(box=None, pad_edge=False, header_style="bold")
        for heading in headings:
            table.add_column(heading.upper(), overflow="fold", no_wrap=heading == "Timeline")
        for row in rows:
            table.add_row(*map(Text, row))
        # A narrow terminal wraps these lines. To squeeze the columns would break every name.
        Console(width=_WIDEST).print(table)
        console.print()
    print_wrapped(console, _LEGEND, style="dim")
    console.print()
    for each in summary.incidents:
        start, length, name, *_ = words.incident_cells(each)
        lead = Text.assemble(f"{start} ", styled(each.severity), " ", (each.reason, "bold"), " ")
        where = f" in {each.who.cluster}" * bool(each.who.cluster)
        print_wrapped(console, f"[{each.layer}] {name}{where}, for {length}", lead, Text("  "))
        print_wrapped(console, each.cause, Text("  "), Text("  "))
    console.print("" if summary.incidents else "No incidents.\n")
    for note in words.notes_of(summary):
        print_wrapped(console, note)


def _model_fields(model: Model, label: str) -> dict[str, Any]:
    return {
        "cluster": model.who.cluster,
        **model.who.subject._asdict(),
        **({"team": model.team} if label else {}),
        "success": model.success,
        "countedBy": model.source,
        "requests": round(model.requests.sent),
        "failed": round(model.requests.failed),
        "verified": round(model.verified, 4),
        "availability": model.availability,
        "objective": model.objective,
        "budgetLeft": model.budget_left,
    }


def _print_csv(summary: Summary, label: str) -> None:
    def as_text(value: object) -> object:
        """A spreadsheet would run a cell that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(r"[-=+@]", value) else value

    rows = [_model_fields(model, label) for team in words.teams_of(summary.models) for model in team.models]
    csv.writer(sys.stdout).writerows([list(rows[0]), *(map(as_text, row.values()) for row in rows)])
    print(*words.notes_of(summary), sep="\n", file=sys.stderr)


def _print_json(summary: Summary, label: str) -> None:
    incidents = [
        {"cluster": each.who.cluster, **each.who.subject._asdict(), "start": rfc3339(each.start)}
        | {"seconds": round(each.end - each.start), "ongoing": each.ongoing, "silenced": each.silenced}
        | {"reason": each.reason, "severity": each.severity, "layer": each.layer, "cause": each.cause}
        for each in summary.incidents
    ]
    teams = [
        {
            "team": team.name,
            "models": len(team.models),
            "success": team.success,
            "verified": round(team.verified, 4),
        }
        for team in words.teams_of(summary.models)
    ]
    document = {
        "from": rfc3339(summary.start),
        "to": rfc3339(summary.end),
        "coveredSeconds": round(summary.covered),
        "partial": bool(summary.warnings),
        "warnings": summary.warnings,
        "models": [_model_fields(model, label) for model in summary.models],
        "incidents": incidents,
    }
    print(json.dumps(document | ({"teams": teams} if label else {}), indent=2))


_PRINTERS = {"table": _print_tables, "markdown": _print_markdown, "csv": _print_csv, "json": _print_json}
