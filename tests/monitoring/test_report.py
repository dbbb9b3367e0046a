"""`report` on a day's samples in a real Prometheus."""

import csv
import io
import re
import time
from functools import cache

import pytest
from pytest import approx

from tests.monitoring.past import ALWAYS, DAY, Life, day_of
from tests.rig import call_cli
from tests.rig.prometheus import Prometheus

LIVES = (
    Life("chat"),
    Life("chat", cluster="west", down=range(600, 744)),
    Life("sk-learn-iris-v2", down=ALWAYS, team="=1+1"),
    Life("sk-learn-wine-v1", team="<b>ads"),
    Life("glimpsed", verified=range(DAY - 10, DAY + 1)),
    Life("saturated", saturated=ALWAYS, users_lose=0),
    Life("long-requests-fail", users_lose=30),
    Life("maintained", down=range(300, 420), silenced=range(295, 430), users_lose=0),
    Life("stopped", team="ads", stopped=range(100, 1180)),
    Life("hushed", team="ads", silenced=range(60, DAY + 1)),
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("past"), [], past=day_of(LIVES, time.time())) as prometheus:
        url = f"http://{prometheus.address}"
        yield cache(lambda *flags: call_cli("report", "--prometheus", url, "--since", "24h", *flags))


@pytest.mark.parametrize(
    ("cluster", "name", "success", "source", "verified"),
    [
        ("east", "chat", 1, "probes", 1),
        ("west", "chat", approx(0.9, abs=0.01), "probes", 1),
        ("east", "sk-learn-iris-v2", 0, "probes", 1),
        ("east", "sk-learn-wine-v1", 1, "probes", 1),
        ("east", "glimpsed", None, "probes", 0.007),
        ("east", "saturated", 0, "probes", 1),
        ("east", "long-requests-fail", approx(0.7, abs=0.01), "users", 1),
        ("east", "maintained", 1, "users", 1),
        ("east", "stopped", approx(0.25, abs=0.01), "probes", 1),
        ("east", "hushed", None, "probes", 1),
    ],
)
def test_each_models_figures(report, cluster, name, success, source, verified):
    [found] = [
        each
        for each in report("-o", "json").json["models"]
        if (each["cluster"], each["name"]) == (cluster, name)
    ]
    assert (found["success"], found["countedBy"], found["verified"]) == (
        success,
        source,
        approx(verified, abs=0.01),
    )
    assert (found["availability"] is None, found["budgetLeft"] is None) == (success is None,) * 2


def test_maintenance_is_marked_keeps_its_cause_and_spends_no_budget(report):
    document = report("-o", "json").json
    [model], [incident] = (
        [e for e in document[key] if e["name"] == "maintained"] for key in ("models", "incidents")
    )
    assert (model["budgetLeft"], model["availability"]) == (1, 1)
    assert (incident["silenced"], incident["cause"]) == (True, "Requests hang.")
    assert re.search(r"/maintained .* -+M+-+ *\n", report().stdout)


def test_the_table_gives_counts_where_it_can_give_no_percentage(report):
    assert re.search(r"/glimpsed +0 of \d+ failed +probes +<1% .* \?{24}", report().stdout)


def test_one_cluster_or_namespace(report):
    west = report("--cluster", "west", "-o", "json").json
    assert [(each["cluster"], each["name"]) for each in west["models"] + west["incidents"]] == [
        ("west", "chat")
    ] * 2
    for flags in (("-n", "typo"), ("--cluster", "north"), ("--by", "owner")):
        assert (report(*flags).code, flags[1] in report(*flags).stderr) == (2, True)


def test_teams(report):
    teams = {each["team"]: each for each in report("--by", "team", "-o", "json").json["teams"]}
    assert {name: team["models"] for name, team in teams.items()} == {
        "search": 6,
        "ads": 2,
        "=1+1": 1,
        "<b>ads": 1,
    }
    assert teams["search"]["success"] == approx((1 + 0.9 + 0 + 0.7 + 1) / 5, abs=0.01)


def test_text_stays_text(report):
    rows = csv.DictReader(io.StringIO(report("--by", "team", "-o", "csv").stdout))
    found = {row["name"]: (row["team"], row["budgetLeft"]) for row in rows}["sk-learn-iris-v2"]
    assert (found[0], float(found[1])) == ("'=1+1", approx(-99))
    page = report("--by", "team", "-o", "html").stdout
    assert ("&lt;b&gt;ads" in page, page.count('class="line"')) == (True, len(LIVES))
    assert not re.search(r"<b>|<script|src=|href=|url\(", page)
    assert r"\<b\>ads" in report("--by", "team", "-o", "markdown").stdout
