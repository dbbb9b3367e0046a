"""A report as one page, which needs no other file and runs no script."""

from collections.abc import Iterable
from html import escape
from itertools import groupby

from llm_health.cli import report_words as words
from llm_health.history.figures import Model
from llm_health.history.summary import Summary
from llm_health.text import count, rfc3339, span

_CLASSES = dict(zip(words.MARKS, ("well", "unseen", "silenced", "warning", "outage"), strict=True))
_TERMS = (
    "Succeeded is the share of requests that got an answer. It is of users' requests, unless nothing counts"
    " those or llm-health's own probes show more failures. Verified is the share of the time in which"
    " llm-health knew whether the model worked. Budget left is what remains of the failures that the"
    " objective allows. Silenced time spends none."
)
_STYLE = """
body {font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff}
body {margin: 2em auto; padding: 0 1em; max-width: 78em}
h1 {margin-bottom: 0} h2 {font-size: 1.1em; margin: 1.8em 0 .4em} .note {color: #566070; margin: .3em 0}
table {border-collapse: collapse; width: 100%}
th, td {text-align: left; padding: .4em .7em .4em 0; border-bottom: 1px solid #dde2e8; vertical-align: top}
th {font-size: .85em; color: #566070; white-space: nowrap} td:last-child {width: 30%; overflow-wrap: anywhere}
.missed td {color: #b3261e; font-weight: 600}
.line {display: flex; height: 1.3em; min-width: 14em}
.key {display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 .8em}
.line, .key {print-color-adjust: exact}
.well {background: #8fcf9f} .warning {background: #f0b429} .outage {background: #b3261e}
.silenced {background: #6b8fd4}
.unseen {background: repeating-linear-gradient(45deg, #d5d9df 0 3px, #fff 3px 6px)}
"""


def _tag(name: str, *inside: str, **attributes: str) -> str:
    """`inside` is HTML already."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    return f"<{name}{written}>{''.join(inside)}</{name}>"


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    return _tag("table", _tag("tr", *(_tag("th", escape(each)) for each in headings)), *rows) + "\n"


def _cells(texts: Iterable[str]) -> str:
    return "".join(_tag("td", escape(text)) for text in texts)


def _timeline(marks: str, summary: Summary) -> str:
    bars, at, each = [], summary.start, (summary.end - summary.start) / len(marks)
    for mark, run in groupby(marks):
        length = len(list(run))
        title = f"{words.MARKS[mark]}, from about {rfc3339(at, 'minutes')}"
        bars.append(_tag("span", class_=_CLASSES[mark], style=f"flex: {length}", title=title))
        at += length * each
    return _tag("div", *bars, class_="line")


def _missed(model: Model) -> bool:
    return model.budget_left is not None and model.budget_left < 0


def html_page(summary: Summary, label: str) -> str:
    lines = words.timelines(summary, len(summary.models[0].parts))
    clusters = ["Cluster"] * any(model.who.cluster for model in summary.models)
    known = sum(model.budget_left is not None for model in summary.models)
    missed, unknown = sum(map(_missed, summary.models)), len(summary.models) - known
    headline = f"Of {count(len(summary.models), 'model')}, {known - missed} met the objective"
    headline += f" and {missed} missed it."
    headline += f" For {unknown} there is too little data to say." * bool(unknown)
    title = f"Model health over {span(summary.end - summary.start)}"
    keys = (_tag("span", class_=f"key {_CLASSES[mark]}") + said for mark, said in words.MARKS.items())
    body = [_tag("h1", title), _tag("p", _tag("strong", headline))]
    body += [_tag("p", escape(note), class_="note") for note in words.notes_of(summary)]
    for team in words.teams_of(summary.models):
        rows = (
            _tag(
                "tr",
                _cells((*[model.who.cluster] * len(clusters), *words.cells_of(model, summary))),
                _tag("td", _timeline(lines[model.who], summary)),
                class_="missed" * _missed(model),
            )
            for model in team.models
        )
        body += [_tag("h2", escape(words.heading_of(team, label) if label else "Models"))]
        body += [_table((*clusters, *words.MODEL_HEADINGS, "Timeline"), rows)]
    incidents = [
        _tag("tr", _cells((*[each.who.cluster] * len(clusters), *words.incident_cells(each))))
        for each in summary.incidents
    ]
    body += [
        _tag("p", "Timeline:", *keys, class_="note"),
        _tag("p", _TERMS, class_="note"),
        _tag("h2", "Incidents"),
    ]
    body += [_table((*clusters, *words.INCIDENT_HEADINGS), incidents) if incidents else _tag("p", "None.")]
    head = _tag("head", '<meta charset="utf-8">', _tag("title", title), _tag("style", _STYLE))
    return "<!DOCTYPE html>\n" + _tag("html", head, _tag("body", *body), lang="en")
