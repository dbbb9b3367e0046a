"""Faults that a request for one token passes, with the real operator and the real commands."""

import pytest

from tests.probes.test_counters import losing
from tests.probes.test_output_check import JUNK, writes
from tests.probes.test_replicas import show_metrics
from tests.rig import GENERATION, Gateway, objects, wait_for
from tests.rig.scene import Scene
from tests.scenarios.verdicts import reaches

ON_THE_NODE = ("left", "right")


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    cluster, directory = shared_cluster("own"), tmp_path_factory.mktemp("beyond")
    with (
        Gateway(cluster) as engine,
        Scene(cluster, directory, engine=engine, probe={"timeout": "10s"}) as scene,
    ):
        scene.engine, scene.stacks = engine, {}
        scene.node = cluster.apply(objects.node(f"gpu-{scene.namespace}"))
        scene.callback(cluster.delete, scene.node)
        addresses = {"junk": (1, 2), "lossy": (3,), "quits": (4,), "left": (5,), "right": (6,)}
        for name, numbers in addresses.items():
            stack = objects.llm_stack(scene.namespace, name, replicas=len(numbers), age=3600)
            pods = [objects.pod(stack[1], number, age=3600) for number in numbers]
            pods = [
                objects.on_node(pod, scene.node["metadata"]["name"]) for pod in pods if name in ON_THE_NODE
            ] or pods
            cluster.apply(*pods, *stack)
            scene.stacks[name] = stack[1], pods[0]
        scene.start_operator()
        yield scene


def warnings(scene, name):
    return [event["note"] for event in scene.events(name) if event["type"] == "Warning"]


def test_a_corrupt_pod_is_named_and_fails_the_gate(scene):
    reaches(scene, "junk", "ok")
    writes(scene.engine, JUNK, host="192.0.2.2")
    reaches(scene, "junk", "degraded", "OutputCorrupt", "engine")
    [note] = wait_for(lambda: warnings(scene, "junk"))
    assert note.startswith("[engine] Pod junk-kserve-2 writes one token over and over")

    gate = scene.cli("check", "junk", "-n", scene.namespace, "--wait", "10m")
    assert (gate.code, "warning OutputCorrupt [engine]" in gate.stdout) == (1, True)
    explained = " ".join(scene.cli("explain", "junk", "-n", scene.namespace).stdout.split())
    assert "Asked for 16 tokens, pod junk-kserve-1 writes normal text" in explained
    assert "!!" not in note + gate.stdout + explained + scene.operator.output()


def test_users_failures_are_a_warning_and_a_series(scene):
    show_metrics(scene.engine, losing, host="192.0.2.3")
    assert "of users' requests failed" in reaches(scene, "lossy", "degraded", "RequestsFailing", "engine")
    metrics = scene.operator.metrics()
    assert metrics.value("llmhealth_requests_total", name="lossy", outcome="failure") >= 30
    assert len(metrics.samples("llmhealth_problem", name="lossy")) == 1
    assert metrics.samples("llmhealth_problem", name="lossy", failing="true") == []
    result = scene.cli("check", "lossy", "-n", scene.namespace)
    assert (result.code, "warning RequestsFailing [engine]" in result.stdout) == (1, True)


def test_each_restart_is_one_event_and_the_second_is_a_warning(scene):
    deployment, pod = scene.stacks["quits"]

    def restarts():
        return [event["note"] for event in scene.events("quits") if "has restarted" in event["note"]]

    reaches(scene, "quits", "ok")
    for number, ended in enumerate((600, 60), 1):
        objects.set_ready(objects.restart(pod, "Completed", ended), age=ended - 10)
        for ready in (0, 1):
            scene.cluster.apply(pod, objects.with_ready(deployment, ready))
        wait_for(lambda: len(restarts()), equals=number)
    assert "quits-kserve-4 exited (Completed, exit code 0)" in restarts()[0]
    assert reaches(scene, "quits", "degraded", "EngineRestarting", "engine").endswith("-c main --previous")


def test_a_broken_node_is_the_one_problem_of_its_models(scene):
    node = scene.node["metadata"]["name"]
    scene.cluster.apply(objects.node(node, objects.condition("SysLogsXIDError", True, "Xid", "Xid 79")))
    for name in ON_THE_NODE:
        reaches(scene, name, "ok")
        for server in (scene.gateway, scene.engine):
            server.when(suffix=GENERATION, model=name).reply(500)

    def problems():
        found = scene.operator.metrics().samples("llmhealth_problem", severity="critical")
        return {each.labels["name"]: each.value for each in found}

    wait_for(problems, 60, equals={node: 1, "left": 0, "right": 0})
    assert "Xid 79" in wait_for(lambda: scene.cluster.events(scene.node, "NodeUnhealthy"))[0]["note"]
    explained = " ".join(scene.cli("explain", "left", "-n", scene.namespace).stdout.split())
    assert f"BROKEN node On {node}, its condition SysLogsXIDError is True" in explained
