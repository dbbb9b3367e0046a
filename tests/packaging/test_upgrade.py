"""Upgrades and rollbacks by the documented commands, on a real API server."""

import json
import subprocess

import pytest

from tests.chart.helm import CHART, ROOT
from tests.rig import objects, wait_for

pytestmark = pytest.mark.slow

VERSION_0_1_0 = "2e52124"
TENANTS = {
    "probeAccounts": ["stays", "leaves"],
    "config": {"namespaces": ["stays", "leaves"], "platformNamespaces": ["old-ingress"]},
}


@pytest.fixture
def plane(private_cluster):
    cluster = private_cluster(chart=False, controllers=["namespace-controller"])
    cluster.apply(*map(objects.namespace, ["stays", "leaves", "old-ingress"]))
    return cluster


def release(cluster, verb, *args, **values):
    flags = ["--values", "-"] if values else []
    return cluster.helm(verb, "llm-health", *args, "-n", "llm-health", *flags, stdin=json.dumps(values))


def upgrade(cluster, **values):
    return release(cluster, "upgrade", CHART, "--reset-then-reuse-values", **values)


def deployment(cluster):
    (found,) = cluster.list("apps/v1", "Deployment", "llm-health")
    return found["spec"]


def served(cluster, kind):
    found = cluster.kubectl("get", kind, "-A", "-l", "app.kubernetes.io/name=llm-health", "-o", "json")
    return {obj["metadata"]["namespace"] for obj in json.loads(found)["items"]} - {"default", "llm-health"}


def test_a_release_outlives_its_tenants_and_keeps_its_key(plane):
    release(plane, "install", CHART, "--create-namespace", **TENANTS)
    key = plane.metrics_key()
    assert served(plane, "roles") == {"stays", "leaves", "old-ingress"}

    plane.kubectl("delete", "namespace", "leaves")
    # A finalizer keeps this one terminating.
    held = {"name": "held", "namespace": "old-ingress", "finalizers": ["example.com/hold"]}
    plane.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": held})
    plane.delete(objects.namespace("old-ingress"))
    wait_for(lambda: served(plane, "roles"), 60, equals={"stays"})

    assert "no role: leaves, old-ingress." in upgrade(plane, replicaCount=2)
    upgrade(plane, replicaCount=3)
    release(plane, "rollback", 2)
    assert (deployment(plane)["replicas"], plane.metrics_key()) == (2, key)

    plane.create(objects.namespace("leaves"))
    upgrade(plane)
    assert served(plane, "serviceaccounts") == served(plane, "roles") == {"stays", "leaves"}


def test_from_0_1_0_and_back_past_a_deleted_namespace(plane, tmp_path):
    archive = subprocess.run(["git", "archive", VERSION_0_1_0, "charts"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the checkout lacks that version")
    subprocess.run(["tar", "-x"], cwd=tmp_path, input=archive.stdout, check=True)
    release(plane, "install", tmp_path / "charts/llm-health", "--create-namespace", **TENANTS)
    before = deployment(plane)
    plane.kubectl("delete", "namespace", "leaves")

    upgrade(plane)
    assert plane.metrics_key()
    assert deployment(plane) != before

    with pytest.raises(RuntimeError, match='namespaces "leaves" not found'):
        release(plane, "rollback", 1)
    plane.kubectl("create", "namespace", "leaves")
    release(plane, "rollback", 1)
    plane.kubectl("delete", "namespace", "leaves")
    assert deployment(plane) == before

    upgrade(plane)
    assert plane.metrics_key()
    release(plane, "uninstall")
    assert served(plane, "roles") == set()
