"""A broken node explains findings, and opens none."""

import pytest

from llm_health.model.evidence import NodeOf, Unreadable
from llm_health.model.probing import ReplicaCheck
from tests.detectors.world import DAY, GENERATED, HUNG, THROTTLED
from tests.rig import objects
from tests.rig.objects import condition

ECC = condition("GpuMemWatch", True, "GpuMemWatchIsNotHealthy", "Uncorrectable ECC error on GPU 3")


def serve(world, *names, node="gpu-1"):
    for name in names:
        stack = objects.llm_stack("llm", name, age=DAY)
        world.apply(*stack, objects.on_node(objects.pod(stack[1]), node))
        world.probe(name, GENERATED)


def hang(world, *names):
    for name in names:
        world.probe(name, HUNG, HUNG, HUNG, engines=[ReplicaCheck(f"{name}-kserve-1", HUNG)])


@pytest.mark.parametrize(
    ("type_", "status", "is_broken"),
    [
        ("GpuNvlinkWatch", "True", True),
        ("SysLogsXIDError", "True", True),
        ("AcceleratedHardwareReady", "False", True),
        ("KernelDeadlock", "True", True),
        ("Ready", "False", True),
        ("Ready", "Unknown", True),
        ("GpuNvlinkWatch", "False", False),
        ("GpuNvlinkWatch", "Unknown", False),
        ("AcceleratedHardwareReady", "True", False),
        ("SomebodysOwn", "True", False),
        ("SomebodysOwnReady", "False", False),
    ],
)
def test_which_conditions_are_quoted(world, type_, status, is_broken):
    said = condition(type_, True, "Why", "In \x1b[2Jwords") | {"status": status}
    world.apply(objects.node("gpu-1", said, cordoned=True))
    serve(world, "chat")
    hang(world, "chat")
    finding = world.finding("RouteTimeout")
    quoted = f'Its node gpu-1 is broken: its condition {type_} is {status} ("Why: In '
    assert (quoted in finding.message, "gpu-1" in finding.detail) == (is_broken, is_broken)
    assert "\x1b" not in finding.message
    assert "Why" not in finding.detail
    assert (world.reasons(), finding.caused_by) == (["RouteTimeout"], None)


def test_a_node_alone_is_no_finding_and_is_not_read(world):
    world.apply(objects.node("gpu-1", ECC))
    serve(world, "chat", "code")
    assert (world.reasons(), [query for query in world.asked if isinstance(query, NodeOf)]) == ([], [])


def test_two_models_on_it_are_one_finding_until_both_recover(world):
    world.apply(objects.node("gpu-1", ECC), objects.node("gpu-2"))
    serve(world, "chat", "code")
    serve(world, "mail", node="gpu-2")
    hang(world, "chat", "code", "mail")
    shared = world.finding("NodeUnhealthy")
    assert (shared.subject.name, shared.severity, shared.layer) == ("gpu-1", "critical", "engine")
    assert "ECC error on GPU 3" in shared.message
    assert "2 models are on it: llm/chat, llm/code." in shared.message
    causes = [world.finding("RouteTimeout", name).caused_by for name in ("chat", "code", "mail")]
    assert causes == [shared.subject, shared.subject, None]

    world.probe("chat", GENERATED, GENERATED)
    assert world.finding("RouteTimeout", "code").caused_by == shared.subject
    world.probe("code", GENERATED, GENERATED)
    assert world.reasons() == ["RouteTimeout"]


def test_it_does_not_explain_a_fault_before_the_pods(world):
    world.apply(objects.node("gpu-1", ECC))
    serve(world, "chat")
    world.probe("chat", HUNG, HUNG, HUNG, engines=[ReplicaCheck("chat-kserve-1", GENERATED)])
    assert "gpu-1" not in world.finding("RouteTimeout").message


@pytest.mark.parametrize("health", ["Unhealthy", "Unknown"])
def test_without_the_right_to_read_nodes_only_the_pods_own_device_speaks(world, health):
    world.evidence[NodeOf("gpu-1")] = Unreadable("forbidden")
    stack = objects.llm_stack("llm", "chat", age=DAY)
    pod = objects.on_node(objects.pod(stack[1]), "gpu-1")
    devices = [{"name": "nvidia.com/gpu", "resources": [{"resourceID": "GPU-7", "health": health}]}]
    pod["status"]["containerStatuses"][0]["allocatedResourcesStatus"] = devices
    world.apply(*stack, pod)
    hang(world, "chat")
    finding = world.finding("RouteTimeout")
    assert (finding.severity, finding.layer) == ("critical", "engine")
    assert ('a device of the pod is Unhealthy ("GPU-7")' in finding.message) == (health == "Unhealthy")


def test_it_does_not_explain_a_rate_limit(world):
    world.apply(objects.node("gpu-1", ECC))
    serve(world, "chat")
    world.probe("chat", *[THROTTLED] * 5)
    assert "gpu-1" not in world.finding("ProbeThrottled").message


def test_it_ends_with_its_fault_though_the_models_get_no_new_pods(world):
    world.apply(objects.node("gpu-1", ECC))
    serve(world, "chat", "code")
    hang(world, "chat", "code")
    world.delete(*(objects.pod(objects.workload_deployment("llm", name)) for name in ("chat", "code")))
    world.wait(120)
    assert world.pages() == ["NodeUnhealthy", "RouteTimeout", "RouteTimeout"]
    world.apply(objects.node("gpu-1"))
    world.wait(120)
    assert world.pages() == ["RouteTimeout", "RouteTimeout"]
