"""The example values for Open Data Hub on OpenShift."""

import yaml

from tests.chart.helm import CHART, helm
from tests.rig import objects, wait_for

EXAMPLE = CHART / "examples/openshift-odh.yaml"
MONITORING = {"servicemonitors": "ServiceMonitor", "prometheusrules": "PrometheusRule"}


def monitoring_crd(plural, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def test_lint(tools):
    helm("lint", "--strict", CHART, "--values", EXAMPLE)


def test_it_installs_and_the_operator_runs_on_its_settings(private_cluster, start_operator, authority):
    cluster = private_cluster(chart=False)
    cluster.apply(*(monitoring_crd(*names) for names in MONITORING.items()))
    cluster.apply(*map(objects.namespace, ["llm", "opendatahub", "openshift-ingress"]))
    gateway = objects.gateway(namespace="openshift-ingress")
    cluster.apply(gateway, *objects.llm_stack("llm", "chat", via=gateway))
    wait_for(lambda: cluster.api.resources("monitoring.coreos.com/v1").keys(), equals={*MONITORING.values()})

    cluster.install_chart(yaml.safe_load(EXAMPLE.read_text()))

    for kind in MONITORING.values():
        assert cluster.list("monitoring.coreos.com/v1", kind, "llm-health")
    (config_map,) = cluster.list("v1", "ConfigMap", "llm-health")
    settings = yaml.safe_load(config_map["data"]["config.yaml"])
    # The port and the mounted file are all that a pod has and this machine lacks.
    del settings["listen"]
    settings["probe"]["caFile"] = authority.ca_file
    operator = start_operator(cluster, quick=False, **settings)
    wait_for(lambda: operator.serving("chat"), 90, equals="ok")
    assert operator.reasons() == []
