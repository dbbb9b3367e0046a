"""The real operator, Prometheus and Alertmanager, from a broken route to a webhook and the dashboard."""

import json
import re
import shlex
from string import Template

import pytest

from tests.chart.helm import CHART
from tests.monitoring.story import rules
from tests.probes.test_replicas import show_metrics
from tests.rig import GENERATION, call_cli, objects, wait_for
from tests.rig.prometheus import Alertmanager, Prometheus
from tests.rig.replies import request_counters
from tests.rig.scene import Scene

DASHBOARD = json.loads((CHART / "dashboard.json").read_text())
OWNERS = {"metrics": {"labels": ["example.com/team"]}}
# A busy machine may make `healthy` miss a probe, but never for this long.
PATIENT = {"timeout": "20s"}


def address(operator):
    return operator.url.removeprefix("http://")


def test_a_broken_route_pages_once_through_a_restart_and_then_resolves(
    cluster, namespace, gateway, start_operator, start_server, cleanup, tmp_path
):
    cluster.apply(*objects.llm_stack(namespace, "chat", labels={"example.com/team": "search"}))
    cluster.apply(*objects.llm_stack(namespace, "healthy"))
    operator = start_operator(probe=PATIENT, **OWNERS)
    pager = start_server()
    pager.when().reply()
    alertmanager = cleanup.enter_context(Alertmanager(tmp_path, pager.url))
    quick = rules(config=OWNERS, interval="1s", **{"for": {"down": "2s"}})
    prometheus = Prometheus(tmp_path, [address(operator)], rules=quick, alertmanager=alertmanager)
    cleanup.enter_context(prometheus)

    def received():
        return [alert for request in pager.requests for alert in request.json["alerts"]]

    def wait_for_rules(query):
        wait_for(lambda: prometheus.query(query), 60)

    wait_for_rules('llmhealth:serving_up:min{name="chat"} == 1')
    gateway.when(suffix=GENERATION, model="chat").reply(500)
    [page] = wait_for(received, 60)
    assert page["labels"] == {
        "alertname": "LLMModelDown",
        "severity": "critical",
        "job": "llm-health",
        "namespace": "llm-health",
        "group": "serving.kserve.io",
        "kind": "LLMInferenceService",
        "target_namespace": namespace,
        "name": "chat",
        "label_example_com_team": "search",
    }
    assert page["annotations"]["reason"] == "RouteError"
    cause, _, next_step = page["annotations"]["description"].partition(" Run: kubectl ")
    assert "Requests get status 500." in cause
    cluster.kubectl(*shlex.split(next_step))

    operator.stop()
    wait_for_rules('count_over_time((llmhealth:finding:open{name="chat"} == 0)[1m:1s]) > 3')
    start_operator(probe=PATIENT, listen=address(operator), **OWNERS)
    wait_for_rules('llmhealth:finding:open{name="chat"} == 1')
    assert received() == [page]

    gateway.mend()
    wait_for(lambda: [alert["status"] for alert in received()], 60, equals=["firing", "resolved"])
    assert received()[1]["fingerprint"] == page["fingerprint"]
    loaded = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert [rule for rule in loaded if rule["health"] == "err"] == []
    # Without it no leader would ever count as settled.
    wait_for_rules('process_start_time_seconds{job="llm-health"}')


def test_the_rules_follow_the_causes_that_the_operator_exports(
    cluster, namespace, gateway, engine, start_operator, cleanup, tmp_path
):
    for number in range(5):
        cluster.apply(*objects.llm_stack(namespace, f"m{number}"))
    gateway.stop_listening()
    operator = start_operator(probe=PATIENT)
    wait_for(lambda: len(operator.metrics().samples("llmhealth_finding_cause")), 60, equals=5)

    quick = rules(interval="1s", **{"for": {"down": "1s"}})
    prometheus = cleanup.enter_context(Prometheus(tmp_path, [address(operator)], rules=quick))
    wait_for(lambda: prometheus.query('ALERTS{alertstate="firing"}'), 60)
    critical = prometheus.query('count by (alertname) (ALERTS{severity="critical", alertstate="firing"})')
    assert critical == [({"alertname": "LLMGatewayDown"}, 1)]


@pytest.fixture(scope="module")
def fleet(shared_cluster, tmp_path_factory):
    """Gives a Prometheus, with no rules, and the namespace of two models that serve and one that is down."""
    directory = tmp_path_factory.mktemp("fleet")
    with Scene(shared_cluster("own"), directory, probe=PATIENT) as scene:
        for name in ("broken", "one", "two"):
            scene.cluster.apply(*objects.llm_stack(scene.namespace, name))
        scene.cluster.apply(objects.llm_service(scene.namespace, "parked", stopped=True))
        show_metrics(
            scene.gateway,
            lambda read: request_counters(99 * read, read),
            where=lambda r: r.host.startswith("one-"),
        )
        scene.gateway.when(suffix=GENERATION, model="broken").reply(500)
        prometheus = scene.enter_context(Prometheus(directory, [address(scene.start_operator())]))
        wait_for(lambda: len(prometheus.query("llmhealth_serving_up")), 60, equals=3)
        yield prometheus, scene.namespace


def filled(query, namespace):
    chosen = {"cluster": ".*", "job": ".*", "namespace": namespace, "kind": "LLMInferenceService"}
    query = query.replace("offset 1d", "offset 1s")
    return Template(query).substitute(chosen, __range="5m", __interval="1s")


# For each query of a panel, the names that it shows or else its number.
SHOWN = {
    "Down": {1},
    "Degraded": {0},
    "Unknown": {0},
    "Serving": {2},
    "Not running": {1},
    "Stuck": {0},
    "Open findings": {"broken"},
    "Serving state": {"broken", "one", "two", "parked"},
    "Availability": {"broken", "one", "two"},
    "Time to first token": {"one", "two"},
    "Error budget left": {"broken", "one", "two"},
    "Time to first token against a day ago": {"one", "two"},
    "Users' requests that fail": {"one"},
}


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_every_panel_has_data_and_follows_the_filter(fleet, panel):
    prometheus, namespace = fleet

    def shown(query, namespace):
        return {labels.get("name", value) for labels, value in prometheus.query(filled(query, namespace))}

    for query in (target["expr"] for target in panel["targets"]):
        wait_for(lambda query=query: shown(query, namespace), equals=SHOWN[panel["title"]])
        assert shown(query, "elsewhere") <= {0}


def test_every_filter_has_choices(fleet):
    prometheus, namespace = fleet
    choices = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            match = {"match[]": filled(series, namespace)}
            choices[variable["name"]] = prometheus.api(f"label/{label}/values", **match)
    assert choices == {
        "cluster": [],
        "job": ["llm-health"],
        "namespace": [namespace],
        "kind": ["LLMInferenceService"],
    }


def test_the_report_gives_the_incident_and_says_what_it_lacks(fleet):
    prometheus, namespace = fleet

    def report(*flags):
        return call_cli("report", "--prometheus", f"http://{prometheus.address}", "--since", "1h", *flags)

    def failing():
        return {model["name"]: model["failed"] > 0 for model in report("-o", "json").json["models"]}

    wait_for(lambda: failing()["broken"], 60)
    [incident] = report("-o", "json", "-n", namespace).json["incidents"]
    assert {"name": "broken", "reason": "RouteError", "ongoing": True}.items() <= incident.items()
    assert incident["cause"].startswith("Requests get status 500.")
    table = report().stdout
    assert re.search(r"/broken +(\d+) of \1 failed .* \?+X+ *\n", table)
    assert "The data covers only" in table


def test_two_clusters_in_one_prometheus(cluster, namespace, start_gateway, start_operator, cleanup, tmp_path):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    (broken := start_gateway()).when(suffix=GENERATION).reply(500)
    quiet = {"probe": PATIENT, "events": {"enabled": False}}
    operators = {"east": start_operator(gateway=broken, **quiet), "west": start_operator(**quiet)}
    targets = [{"targets": [address(each)], "labels": {"cluster": name}} for name, each in operators.items()]
    quick = rules(interval="1s", **{"for": {"down": "1s", "warning": "5s"}})
    prometheus = cleanup.enter_context(
        Prometheus(tmp_path, [], rules=quick, scrape={"static_configs": targets})
    )

    def firing():
        alerts = prometheus.query('ALERTS{alertstate="firing", alertname=~"LLMModelDown|LLMHealthAbsent"}')
        return sorted((labels["alertname"], labels.get("cluster")) for labels, _ in alerts)

    wait_for(lambda: prometheus.query('llmhealth_serving_up{cluster="west"}'), 60)
    wait_for(firing, 60, equals=[("LLMModelDown", "east")])
    operators["west"].stop()
    wait_for(firing, 60, equals=[("LLMHealthAbsent", "west"), ("LLMModelDown", "east")])
