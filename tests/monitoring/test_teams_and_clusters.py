"""The rules where several clusters share a store, and several teams a Gateway."""

import json

import pytest

from tests.chart.helm import of_kind, render
from tests.monitoring.story import GATEWAY, Process, Story, model, promtool, rules, samples

CHAT, TEAMS = model(), {"metrics": {"labels": ["team"]}}


def firing_by(labels, now, *expected):
    query = f'count by (alertname, {", ".join(labels)}) (ALERTS{{alertstate="firing"}})'
    found = [({k: v for k, v in zip(("alertname", *labels), each, strict=True) if v}, 1) for each in expected]
    return samples(query, now, found)


@pytest.mark.parametrize("label", ["cluster", "site"])
def test_namesakes_and_monitors_of_two_clusters_do_not_hide_each_other(tmp_path, label):
    east, west = Story(Process(end=1500), **{label: "east"}), Story(**{label: "west"})
    east.down(CHAT, 600)
    west.target(CHAT)
    west.down(CHAT, 2100, 2400)
    down, absent = ("LLMModelDown", "east"), ("LLMHealthAbsent", "east")
    # East's page is held while its monitor is away, though west sees a namesake serve.
    checks = [
        firing_by([label], 900, down),
        firing_by([label], 1950, down, absent),
        firing_by([label], 2310, down, absent, ("LLMModelDown", "west")),
    ]
    promtool(tmp_path, [east, west], [rules(label=label)], checks)


def test_each_team_behind_a_gateway_gets_one_notice(tmp_path):
    story = Story()
    story.finding(GATEWAY, "GatewayDown", "critical", 600, 1200)
    for name, team in (("a", "search"), ("b", "search"), ("c", "ads")):
        story.target(model(name), label_team=team)
        story.down(model(name), 600, 1200, cause=GATEWAY)
    story.target(model("elsewhere"), label_team="maps")
    labels, cause = ["severity", "label_team", "cause"], "Gateway ingress/gateway"
    notices = [("LLMModelsAffected", "info", team, cause) for team in ("search", "ads")]
    checks = [
        firing_by(labels, 900, ("LLMGatewayDown", "critical", "", ""), *notices),
        firing_by(labels, 1260),
    ]
    promtool(tmp_path, [story], [rules(config=TEAMS)], checks)


def test_alerts_can_be_labelled_changed_and_turned_off(tmp_path):
    story = Story(Process(end=900), Process("b", start=960, leads=990))
    story.down(CHAT, 600, 900)
    story.down(CHAT, 1110)
    story.stuck(model("stuck"), 0)
    values = {
        "additionalRuleLabels": {"cluster": "prod"},
        "disabled": {"LLMReconcileStuck": True},
        "customRules": {"LLMModelDown": {"severity": "page", "for": "1m"}},
    }
    story.state(CHAT, 900, 1110, serving="unknown")
    checks = [
        firing_by(["severity", "cluster"], now, ("LLMModelDown", "page", "prod")) for now in (660, 1050)
    ]
    promtool(tmp_path, [story], [rules(**values)], checks)


def test_a_misspelt_alert_is_refused():
    with pytest.raises(Exception, match="no alert named LLMModelDwon"):
        rules(disabled={"LLMModelDwon": True})


def test_the_dashboard_takes_the_charts_cluster_label():
    maps = of_kind(render(dashboard={"enabled": True}, clusterLabel="site"), "ConfigMap")
    [dashboard] = [
        json.loads(each["data"]["llm-health.json"]) for each in maps if "llm-health.json" in each["data"]
    ]
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        assert 'site=~"$cluster"' in target["expr"]
        assert "cluster" not in json.dumps(target).replace("$cluster", "")
