"""What looks odd and is fine. Of the CRD sets, the older two serve only v1alpha1."""

import re

import pytest

from tests.rig import crds, holds_for, objects, wait_for
from tests.rig.scene import Scene

STUCK_AFTER = 3
SLOW = {"ready": False, "annotations": {"llm-health/startup": "10m"}}
# name: the builder's options, and the serving and reconcile states
SHAPES = {
    "plain": ({}, "ok", "ok"),
    "burst": ({}, "ok", "ok"),
    "stopped": ({"stopped": True}, "stopped", "ok"),
    "idle": ({"replicas": 0}, "idle", "ok"),
    "loading": (SLOW, "starting", "progressing"),
    "early": (SLOW, "ok", "progressing"),
}


def states(operator, name):
    metrics = operator.metrics()
    return metrics.serving(name), metrics.reconcile(name)


@pytest.fixture(scope="module", params=crds.EVERY_SET)
def scene(request, shared_cluster, tmp_path_factory):
    """Watched for long enough that any finding would have opened."""
    cluster = shared_cluster(request.param)
    settings = {"stuck": {"after": f"{STUCK_AFTER}s"}, "probe": {"timeout": "10s"}}
    with Scene(cluster, tmp_path_factory.mktemp("healthy"), **settings) as scene:
        for name, (options, *_) in SHAPES.items():
            cluster.apply(*objects.llm_stack(scene.namespace, name, **options))
        for name in ("stopped", "idle", "loading"):
            scene.gateway.when(route=name).reply(503, "no healthy upstream")
        operator = scene.start_operator()
        wait_for(lambda: operator.serving("burst"), equals="ok")

        for age in range(10, 0, -1):
            burst = objects.llm_service(scene.namespace, "burst", age=age)
            cluster.patch_status(burst, {"conditions": burst["status"]["conditions"]})
        holds_for(lambda: operator.running, 2 * STUCK_AFTER)
        wait_for(lambda: operator.metrics().probes("loading") >= 4)
        yield scene


@pytest.mark.parametrize("name", SHAPES)
def test_it_never_had_a_finding(scene, name):
    wait_for(lambda: states(scene.operator, name), equals=SHAPES[name][1:])

    verdicts = [line for line in scene.operator.logs(message="verdict") if line["subject"]["name"] == name]
    assert verdicts
    assert [line for line in verdicts if line["findings"]] == []
    assert scene.events(name) == []


def test_nothing_else_was_warned_of(scene):
    assert [line for line in scene.operator.logs() if line["level"] != "INFO"] == []


def test_stopped_and_idle_services_get_no_request(scene):
    asked = {request.route.partition("/")[2] for request in scene.gateway.seen(route="*/*")}
    assert asked == SHAPES.keys() - {"stopped", "idle"}
    assert scene.gateway.seen(where=lambda request: re.search("stopped|idle", repr(request))) == []


def test_only_a_service_that_is_proved_counts_towards_availability(scene):
    up = {
        each.labels["name"]: each.value for each in scene.operator.metrics().samples("llmhealth_serving_up")
    }
    assert up == {"plain": 1, "burst": 1, "early": 1}


def test_a_service_is_stopped_started_and_serves_again_with_no_event(
    cluster, namespace, gateway, start_operator
):
    service, *children = objects.llm_stack(namespace, "chat")
    cluster.apply(service, *children)
    operator = start_operator(stuck={"after": "1m", "startup": "10m"}, probe={"timeout": "10s"})
    wait_for(lambda: operator.serving("chat"), equals="ok")

    cluster.apply(objects.llm_service(namespace, "chat", stopped=True))
    for child in children:
        cluster.delete(child)
    wait_for(lambda: operator.serving("chat"), equals="stopped")

    loading = gateway.when().reply(503, "no healthy upstream")
    cluster.apply(*objects.llm_stack(namespace, "chat", ready=False))
    wait_for(lambda: loading.hits >= 4)
    assert operator.serving("chat") == "starting"

    loading.mend()
    cluster.apply(service, *children)
    wait_for(lambda: states(operator, "chat"), equals=("ok", "ok"))
    assert operator.logs(level="WARNING") == []
    assert cluster.events(service) == []
