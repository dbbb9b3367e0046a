"""Who can read /metrics and /status, and how the chart hands out the key."""

import re
from base64 import b64decode

import pytest
import yaml

from llm_health.app.metrics_key import KEY_HEADER, is_loopback, parse_key
from llm_health.settings import split_host_port
from tests.chart.helm import CHART, ROOT, helm, of_kind, only, pod_of, render, settings_of
from tests.rig import wait_for
from tests.rig.ports import free_port
from tests.rig.prometheus import Prometheus

KEY, OTHER = "the-key-of-this-test", "the-next-key-of-this-test"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def key_file(tmp_path):
    return tmp_path / "key"


@pytest.fixture
def start_closed(start_operator, key_file):
    return lambda *cluster: start_operator(*cluster, listen=f"0.0.0.0:{free_port()}", keyFile=key_file)


def answers(operator, headers=None):
    return {operator.get(page, headers).status for page in ("/metrics", "/status")}


def test_only_loopback_is_open():
    local = ["127.0.0.1:80", "127.0.0.2:80", "[::1]:80", "localhost:80"]
    others = [":80", "0.0.0.0:80", "[::]:80", "192.0.2.1:80", "localhost.example.com:80"]
    assert [listen for listen in local + others if is_loopback(split_host_port(listen)[0])] == local


def test_only_the_current_key_opens_the_pages(start_closed, key_file):
    key_file.write_text(f"{KEY}\n")
    operator = start_closed()
    assert operator.get("/healthz").status == 200
    assert answers(operator, bearer(KEY)) == answers(operator, {KEY_HEADER: KEY}) == {200}
    for headers in ({}, bearer(""), bearer(KEY[:-1]), bearer("é" * 20), {KEY_HEADER: OTHER}):
        assert answers(operator, headers) == {401}, headers

    key_file.write_text(OTHER)
    assert (answers(operator, bearer(KEY)), answers(operator, bearer(OTHER))) == ({401}, {200})
    assert KEY not in operator.output()


def test_without_a_key_the_pages_stay_closed_and_the_log_says_so_once(start_closed, key_file):
    operator = start_closed()
    assert answers(operator) == answers(operator, bearer("")) == {401}
    assert operator.output().count("Nobody can read /metrics") == 1

    for weak in ("", "\n", "short"):
        key_file.write_text(weak)
        assert answers(operator, bearer(weak.strip())) == {401}
    key_file.write_text(KEY)
    assert answers(operator, bearer(KEY)) == {200}
    key_file.unlink()
    assert answers(operator, bearer(KEY)) == {401}


def test_the_documented_job_scrapes_while_the_api_server_is_away(
    private_cluster, start_closed, key_file, tmp_path
):
    cluster = private_cluster()
    key_file.write_text(cluster.metrics_key())
    operator = start_closed(cluster)
    cluster.stop_api_server()
    (example,) = re.findall(r"(?s)```yaml\n(scrape_configs:.*?)```", (ROOT / "docs/alerts.md").read_text())
    (job,) = yaml.safe_load(example)["scrape_configs"]
    scrape = {"authorization": dict.fromkeys(job["authorization"], str(key_file))}

    with Prometheus(tmp_path, [operator.url.removeprefix("http://")], scrape=scrape) as prometheus:
        wait_for(lambda: prometheus.query("llmhealth_build_info"), 60)


def test_the_pod_the_hook_the_service_monitor_and_status_name_one_secret():
    values = {"serviceMonitor": {"enabled": True}, "statusReaders": ["sre"]}
    objects = list(filter(None, yaml.safe_load_all(helm("template", "prod", CHART, values=values))))
    secret, key_file = only(objects, "Secret"), settings_of(objects).key_file
    name = secret["metadata"]["name"]
    assert name == only(objects, "Service")["metadata"]["name"] + "-metrics"
    assert parse_key(b64decode(secret["data"][key_file.name]))

    for pod in (pod_of(objects)["spec"], only(objects, "Pod")["spec"]):
        mounts = {mount["mountPath"]: mount["name"] for mount in pod["containers"][0]["volumeMounts"]}
        volume = {"name": mounts[str(key_file.parent)], "secret": {"secretName": name, "optional": True}}
        assert volume in pod["volumes"]
    (endpoint,) = only(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": name, "key": key_file.name}
    rules = [rule for role in of_kind(objects, "Role") for rule in role["rules"]]
    assert [rule["resourceNames"] for rule in rules if "secrets" in rule["resources"]] == [[name]]


def test_each_install_has_its_own_key_and_one_of_your_own_makes_the_rendering_stable():
    assert only(render(), "Secret")["data"] != only(render(), "Secret")["data"]
    assert render(existingMetricsKey=True) == render(existingMetricsKey=True)
    assert not of_kind(yaml.safe_load_all((ROOT / "deploy/llm-health.yaml").read_text()), "Secret")
