"""When `check --wait` goes on waiting."""

import pytest

from llm_health.detectors.waiting import wait_result
from llm_health.model.probing import EndpointClass
from llm_health.text import rfc3339
from tests.detectors.world import (
    ANSWERED,
    DAY,
    GENERATED,
    HUNG,
    IMPAIRED,
    THROTTLED,
    UNAUTHORIZED,
    UNAVAILABLE,
)
from tests.rig import crds
from tests.rig.objects import inference_service, llm_stack, pod, predictor_deployment

ERROR = {"HTTPRoutesReady": ("HTTPRouteReconcileError", "denied")}


@pytest.fixture
def world(new_world):
    return new_world(stuck={"after": "1m"}, probe={"failureThreshold": 2})


def seen(world):
    return wait_result(world.case("chat"), world.evaluator.context).name


@pytest.mark.parametrize(
    ("options", "its_pod", "probes", "expected"),
    [
        ({}, {}, [GENERATED], "SERVES"),
        ({"ready": False}, {"ready": False}, [UNAVAILABLE] * 30, "PENDING"),
        ({"ready": False}, {"ready": False}, [UNAUTHORIZED] * 3, "PENDING"),
        ({"ready": False}, {"unschedulable": "no GPU"}, [UNAVAILABLE], "PENDING"),
        ({"ready": False}, {"unschedulable": "no GPU"}, [UNAVAILABLE] * 2, "HOPELESS"),
        ({"failing": ERROR}, {}, [UNAVAILABLE] * 2, "HOPELESS"),
        ({}, {}, [HUNG] * 2, "PENDING"),
        ({}, {}, [HUNG] * 3, "HOPELESS"),
        ({}, {}, [THROTTLED], "PENDING"),
        ({}, {}, [IMPAIRED], "PENDING"),
        ({}, {}, [UNAUTHORIZED], "UNVERIFIABLE"),
        ({}, {}, [ANSWERED], "UNVERIFIABLE"),
        ({"stopped": True}, {}, [], "UNVERIFIABLE"),
    ],
)
def test_a_new_service(world, options, its_pod, probes, expected):
    stack = llm_stack("llm", "chat", **options)
    world.apply(*stack, *(pod(deployment, **its_pod) for deployment in stack[1:2]), age=0)
    world.probe("chat", *probes)
    assert seen(world) == expected


@pytest.mark.parametrize(
    ("its_pod", "expected"), [({"ready": False}, "PENDING"), ({"waiting": "ErrImagePull"}, "HOPELESS")]
)
def test_an_old_service_whose_pod_was_replaced(world, its_pod, expected):
    world.apply(*llm_stack("llm", "chat"))
    service, deployment, _ = llm_stack("llm", "chat", ready=False)
    world.apply(service, deployment, pod(deployment, **its_pod), age=0)
    world.probe("chat", *[UNAVAILABLE] * 10)
    assert seen(world) == expected


def test_a_missing_crd_ends_the_wait_at_once(world):
    world.remove_crds(crds.POOLS)
    world.apply(*llm_stack("llm", "chat", scheduler=True, ready=False), age=0)
    assert seen(world) == "HOPELESS"


@pytest.mark.parametrize(
    ("new_pod", "expected"), [({"ready": False}, "PENDING"), ({"waiting": "ErrImagePull"}, "HOPELESS")]
)
def test_a_repair_is_judged_by_its_own_pod(world, new_pod, expected):
    service, deployment, route = llm_stack("llm", "chat", ready=False, age=3600)
    world.apply(service, deployment, route, pod(deployment, waiting="ErrImagePull"))
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert seen(world) == "HOPELESS"
    world.apply(service, generation=2)
    assert seen(world) == "PENDING"

    service["status"]["observedGeneration"] = 2
    world.apply(service, generation=2)
    world.apply(pod(deployment, 2, labels={"pod-template-hash": "new"}, **new_pod), age=0)
    world.probe("chat", *[UNAVAILABLE] * 4)
    assert seen(world) == expected


def test_a_replica_that_was_added_after_the_rollout_is_not_waited_for(world):
    service, deployment, route = llm_stack("llm", "chat", age=3600)
    deployment["spec"]["replicas"] = 2
    deployment["status"] |= {"replicas": 2, "updatedReplicas": 2}
    world.apply(service, deployment, route)
    world.probe("chat", GENERATED)
    assert seen(world) == "SERVES"


@pytest.mark.parametrize(
    ("running", "rewritten", "after", "expected"),
    [
        ("hf://new", True, 0, "SERVES"),
        ("hf://new", False, 0, "PENDING"),
        ("hf://new", False, 20, "SERVES"),
        ("hf://old", False, 300, "PENDING"),
    ],
)
def test_an_inference_service_is_waited_for_on_evidence(world, running, rewritten, after, expected):
    service = inference_service("llm", "chat", "vLLM", model={"storageUri": "hf://new"}, age=DAY)
    deployment = predictor_deployment(service, age=DAY)
    source = {"internal.serving.kserve.io/storage-initializer-sourceuri": running}
    deployment["spec"]["template"]["metadata"]["annotations"] = source
    world.apply(service, deployment)
    world.probe("chat", {EndpointClass.SERVICE: GENERATED})
    now = [{"time": rfc3339(world.now)}]
    world.apply(service, generation=2, managedFields=now)
    world.apply(deployment, managedFields=now * rewritten)
    world.wait(after)
    case = world.case("chat")
    world.evaluator.note_round(case, case.record.free, case.record.free.last._replace(at=world.now))
    assert seen(world) == expected
