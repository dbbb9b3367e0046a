"""Which alerts the chart's own rules fire for what the operator exported, by `promtool test rules`."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml

from tests.rig.tools import REPO, tool
from tests.sim.story import END
from tests.sim.world import SCRAPE

_FIRING = 'max by (alertname, severity, name) (ALERTS{alertstate="firing"})'
_QUERIES = {
    "first": f"min_over_time(timestamp({_FIRING})[{END}s:{SCRAPE}s])",
    "last": f"max_over_time(timestamp({_FIRING})[{END}s:{SCRAPE}s])",
    "count": f"count_over_time({_FIRING}[{END}s:{SCRAPE}s])",
}
_SAMPLE = re.compile(r"\{([^}]*)\} ([\d.E+]+)")


class Alert(NamedTuple):
    alert: str
    pages: bool
    name: str
    first: float
    last: float
    # It resolved and fired again, and so notified twice.
    gap: bool


@cache
def _rules():
    """A test holds this file to the chart."""
    groups = yaml.safe_load((REPO / "deploy/prometheus/rules.yaml").read_text())["groups"]
    return [
        group
        for group in groups
        if any("alert" in rule or "burn" in rule["record"] for rule in group["rules"])
    ]


@cache
def _is_read(metric):
    return re.search(rf"\b{re.escape(metric)}\{{", str(_rules()))


def _series(scrapes):
    table = {}
    for at, page in scrapes.items():
        for line in page.splitlines():
            series, _, value = line.rpartition(" ")
            table.setdefault(series, {})[at] = value
    for series, samples in table.items():
        metric, _, labels = series.removesuffix("}").partition("{")
        if _is_read(metric):
            words = (
                samples.get(at, "stale" if at - SCRAPE in samples else "_") for at in range(0, END, SCRAPE)
            )
            yield {"series": f'{metric}{{job="llm-health",instance="a",{labels}}}', "values": " ".join(words)}


def fired(scrapes):
    # promtool prints only what a test did not expect, so we expect nothing.
    expression = " or ".join(
        f'label_replace({query}, "is", "{name}", "", "")' for name, query in _QUERIES.items()
    )
    test = {
        "interval": f"{SCRAPE}s",
        "input_series": list(_series(scrapes)),
        "promql_expr_test": [{"expr": expression, "eval_time": f"{END - SCRAPE}s"}],
    }
    order = [group["name"] for group in _rules()]
    file = {
        "rule_files": ["rules"],
        "evaluation_interval": f"{SCRAPE}s",
        "group_eval_order": order,
        "tests": [test],
    }
    with TemporaryDirectory() as folder:
        Path(folder, "rules").write_text(json.dumps({"groups": _rules()}))
        Path(folder, "test").write_text(json.dumps(file))
        done = subprocess.run(
            [tool("promtool"), "test", "rules", "test"], cwd=folder, capture_output=True, text=True
        )
    _, unexpected, got = done.stderr.rpartition(" got: ")
    assert unexpected or not done.returncode, done.stderr
    found = {}
    for text, value in _SAMPLE.findall(got) if unexpected else ():
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        key = (labels["alertname"], labels["severity"] == "critical", labels.get("name", ""))
        found.setdefault(key, {})[labels["is"]] = float(value)
    return sorted(
        Alert(*key, seen["first"], seen["last"], seen["count"] <= (seen["last"] - seen["first"]) / SCRAPE)
        for key, seen in found.items()
    )
