"""values.yaml and its schema, held to the operator's settings."""

import json
import re

import pytest
import yaml

from llm_health.settings import Settings
from tests.chart.helm import CHART, Refused, render, settings_of

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
VALUES = (CHART / "values.yaml").read_text()


def keys(node, root, prefix=""):
    """The dotted path of every key that a schema knows. Each level must refuse all others."""
    if "$ref" in node:
        _, section, name = node["$ref"].split("/")
        node = root[section][name]
    if "items" in node:
        yield from keys(node["items"], root, prefix)
    for name, child in node.get("properties", {}).items():
        assert node.get("additionalProperties") is False, prefix
        yield prefix + name
        yield from keys(child, root, f"{prefix}{name}.")


def test_the_schema_accepts_exactly_the_keys_of_the_settings():
    model = Settings.model_json_schema()
    assert set(keys(SCHEMA["properties"]["config"], SCHEMA)) == set(keys(model, model))


def test_the_defaults_are_the_operators_but_for_listening_and_leader_election():
    election = {"enabled": True, "namespace": "ops", "name": "prod-llm-health"}
    expected = Settings.model_validate({"listen": ":8080", "leaderElection": election})
    assert settings_of(render("prod", "ops")) == expected


def test_settings_reach_the_operator_unchanged():
    config = {
        "listen": "0.0.0.0:9100",
        "namespaces": ["llm", "123"],
        "selector": "tier in (gold, silver),!test",
        "requiredCRDs": [],
        "stuck": {"after": "1h30m", "startup": "0.5h"},
        "probe": {
            "timeout": "500ms",
            "listByHeader": False,
            "caFile": "/etc/pki/company.pem",
            "allowedHosts": ["*.example.com"],
            "connectTo": [{"from": "*:443", "to": "[::1]:8443"}],
            "audience": "gateway",
            "credentials": [{"hosts": ["*.example.com"], "namespaces": ["llm"], "tokenFile": "/keys/a/b"}],
            "external": {"allowBilled": True, "dailyLimit": 10_000_000},
        },
        "events": {"enabled": False},
        "leaderElection": {"enabled": False, "namespace": "locks", "name": "mine"},
        "controllers": [
            {"name": "mine", "label": "app=mine", "carriesRequests": True, "replaces": ["theirs"]}
        ],
    }
    assert settings_of(render(config=config)) == Settings.model_validate(config)


def test_every_value_is_documented():
    assert set(yaml.safe_load(VALUES)) == set(SCHEMA["properties"]) - {"global"}
    names = {path.split(".")[-1] for path in keys(SCHEMA["properties"]["config"], SCHEMA)}
    assert names <= set(re.findall(r"\w+", VALUES))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"keySecrets": ["../etc"]}, "keySecrets"),
        ({"config": {"probe": {"intervall": "1m"}}}, "intervall"),
        ({"config": {"probe": {"interval": 30}}}, "interval"),
        ({"config": {"probe": {"interval": "soon"}}}, "interval"),
        ({"config": {"probe": {"interval": "0s"}}}, "interval"),
        ({"config": {"probe": {"failureThreshold": 0}}}, "failureThreshold"),
        ({"config": {"probe": {"credentials": [{"hosts": ["a"], "tokenFile": "/k"}]}}}, "namespaces"),
        ({"config": {"probe": {"listByHeader": "false"}}}, "listByHeader"),
        ({"config": {"controllers": [{"name": "mine", "replaces": "theirs"}]}}, "replaces"),
        ({"config": {"listen": "8080"}}, "listen"),
        ({"config": {"namespaces": [""]}}, "namespaces"),
        ({"config": {"probe": {"serviceAccount": ""}}}, "serviceAccount"),
        ({"config": {"probe": {"serviceAccount": None}}}, "serviceAccount"),
        ({"config": {"probe": {"serviceAccount": "default"}}}, "config.probe.serviceAccount"),
        ({"config": {"probe": {"serviceAccount": "llm-health"}}}, "config.probe.serviceAccount"),
        ({"replicaCount": 2, "config": {"leaderElection": {"enabled": False}}}, "leaderElection.enabled"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"extraCA": {"configMap": "ca"}, "config": {"probe": {"caFile": "/ca.pem"}}}, "not both"),
        ({"probeAccounts": ["other"], "config": {"namespaces": ["llm"]}}, "probeAccounts lists other"),
        ({"prometheusRule": {"for": {"down": "1.5m"}}}, "down"),
        ({"prometheusRule": {"unverifiedShare": 25}}, "unverifiedShare"),
        ({"prometheusRule": {"runbookURL": "https://example.com/runbook#top"}}, "runbookURL"),
        ({"prometheusRule": {"critical": {"namespaces": ["prod-.*"]}}}, "namespaces"),
        ({"prometheusRule": {"critical": {"labels": {"tier": "gold"}}}}, "add it to config.metrics.labels"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    with pytest.raises(Refused, match=named):
        render(**values)
