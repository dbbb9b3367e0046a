"""The ServiceMonitor, the PrometheusRule and the dashboard's ConfigMap."""

import json
import re
import subprocess

import pytest
import yaml

from tests.chart.helm import CHART, ROOT, of_kind, only, render
from tests.monitoring.story import rules
from tests.rig.tools import tool

PLAIN = ROOT / "deploy/prometheus/rules.yaml"
ALL_ON = {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")}
NARROW = {"config": {"metrics": {"labels": ["tier"]}}, "critical": {"labels": {"tier": "gold"}}}


def every_rule(**values):
    return [rule for group in rules(**values)["groups"] for rule in group["rules"]]


def test_the_plain_file_has_the_charts_rules():
    assert yaml.safe_load(PLAIN.read_text()) == rules(), "run hack/render-deploy.sh"
    subprocess.run([tool("promtool"), "check", "rules", "--lint-fatal", PLAIN], check=True)


def test_every_alert_says_what_to_run_and_has_a_name_of_its_own():
    alerts = [rule for rule in every_rule() if "alert" in rule]
    assert len({rule["alert"] for rule in alerts}) == len(alerts)
    for rule in alerts:
        assert rule["annotations"]["summary"]
        assert re.search(r"Run: (kubectl |\{\{ \$labels.command \}\}$)", rule["annotations"]["description"])
        assert rule["labels"]["namespace"] == "llm-health"
    documented = re.findall(
        r"^\| `(LLM\w+)` \| (\w+) \|", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE
    )
    assert documented == [(rule["alert"], rule["labels"]["severity"]) for rule in alerts]


@pytest.mark.parametrize("values", [{}, {"runbookURL": "docs/runbook.md"}])
def test_with_no_published_runbook_a_page_has_the_fix_and_no_link(values):
    for rule in (rule for rule in every_rule(**values) if "alert" in rule):
        assert "runbook" not in str(rule["annotations"])
        assert "fix" in rule["annotations"] or rule["labels"]["severity"] != "critical"


def test_every_selector_keeps_to_its_release_and_leaves_namespace_to_openshift():
    for rule in every_rule(release="prod", namespace="ops", **NARROW):
        series = re.findall(r"(?:llmhealth[_:]|process_|ALERTS)[\w:]*(\{[^,}]*)?", rule["expr"])
        assert set(series) <= {'{job="prod-llm-health-ops"'}, rule
        assert not re.search(r"\bnamespace\b", rule["expr"]), rule


def test_the_service_monitor_finds_the_service_and_names_the_job():
    objects = render("prod", "ops", serviceMonitor={"enabled": True, "labels": {"release": "stack"}})
    monitor, service = only(objects, "ServiceMonitor"), only(objects, "Service")
    assert monitor["metadata"]["labels"] == service["metadata"]["labels"] | {"release": "stack"}
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    [endpoint] = monitor["spec"]["endpoints"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert [(r["targetLabel"], r["replacement"]) for r in endpoint["relabelings"]] == [
        ("job", "prod-llm-health-ops")
    ]


def test_the_sidecar_gets_the_dashboard_file():
    config_maps = of_kind(render(**ALL_ON), "ConfigMap")
    [found] = [each for each in config_maps if each["metadata"]["labels"].get("grafana_dashboard") == "1"]
    assert json.loads(found["data"]["llm-health.json"]) == json.loads((CHART / "dashboard.json").read_text())


@pytest.mark.parametrize("crd_set", ["current"])
def test_the_real_crds_accept_them(cluster):
    objects = of_kind(render(**ALL_ON), "ServiceMonitor", "PrometheusRule")
    plain = only(objects, "PrometheusRule") | {"spec": yaml.safe_load(PLAIN.read_text())}
    narrow = plain | {"spec": rules(**NARROW)}
    for obj in (*objects, plain, narrow):
        strict = ["--dry-run=server", "--validate=strict", "-o", "json", "-f", "-"]
        stored = json.loads(cluster.kubectl("create", *strict, stdin=json.dumps(obj)))
        assert stored["spec"] == obj["spec"]
