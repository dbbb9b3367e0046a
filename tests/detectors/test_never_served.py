"""A service that has never served loses nobody's requests. One that has served must page."""

import pytest

from llm_health.model.probing import EndpointClass, ReplicaCheck
from tests.detectors.world import DAY, GENERATED, HOUR, HUNG, MINUTE, REFUSED, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import llm_service, llm_stack, pod, workload_deployment
from tests.rig.objects.kserve import UNAVAILABLE as NO_REPLICAS

CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}


@pytest.mark.parametrize(
    ("failing", "reason"),
    [
        ({"PresetsCombined": ("ConfigNotFound", 'config "gone" not found')}, "ReferenceMissing"),
        (
            {"MainWorkloadReady": ("ReconcileSingleNodeWorkloadError", "a port is invalid")},
            "ReconcileFailing",
        ),
    ],
)
@pytest.mark.parametrize("changed", [DAY, HOUR], ids=["one error", "its wording has changed"])
def test_a_reconcile_that_fails_before_it_writes_a_route_is_the_one_finding(world, failing, reason, changed):
    service = llm_service("llm", "chat", failing=failing | {"Ready": ("Failed", "")}, age=changed)
    world.apply(objects.never_built(service))
    world.probe_without_a_route("chat")
    assert (world.verdict("chat").serving, world.reasons(), world.pages()) == ("down", [reason], [])


def test_a_first_pod_that_never_starts_is_no_page(world):
    service, deployment, route = llm_stack("llm", "chat", ready=False)
    world.apply(service, deployment, route, pod(deployment, **CRASHING), age=0)
    world.wait(HOUR, step=5 * MINUTE)
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert (world.verdict("chat").serving, world.reasons()) == ("down", ["StartupStalled"])


@pytest.mark.parametrize("watched", [True, False], ids=["as we watch", "before we start"])
@pytest.mark.parametrize("fault", ["its pod is lost", "its route is lost", "a new picker never starts"])
def test_a_service_that_served_and_fell_pages(world, fault, watched):
    if watched:
        world.apply(*llm_stack("llm", "chat", age=DAY))
        world.probe("chat", GENERATED)
    condition = {
        "its pod is lost": {"MainWorkloadReady": NO_REPLICAS},
        "its route is lost": {"HTTPRoutesReady": ("HTTPRouteReconcileError", "it was refused")},
        "a new picker never starts": {"SchedulerWorkloadReady": NO_REPLICAS},
    }[fault]
    if "picker" in fault:
        world.apply(workload_deployment("llm", "chat", component="router-scheduler", ready=0), age=0)
    service, deployment, route = llm_stack("llm", "chat", failing=condition, scheduler="picker" in fault)
    world.apply(route)
    if "route" in fault:
        world.delete(route)
    world.apply(deployment, service)

    world.probe("chat", *[UNAVAILABLE._replace(status=404 if "route" in fault else 503)] * 3)
    assert world.pages() == ["RouteMissing" if "route" in fault else "RouteError"]


def test_a_first_picker_that_never_starts_is_no_page(world):
    world.apply(workload_deployment("llm", "chat", component="router-scheduler", ready=0, age=DAY))
    failing = {"SchedulerWorkloadReady": NO_REPLICAS}
    world.apply(*llm_stack("llm", "chat", failing=failing, scheduler=True, age=HOUR))
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert world.reasons() == ["StartupStalled"]


def test_one_that_served_without_ever_being_ready_pages(world):
    world.apply(*llm_stack("llm", "chat", ready=False), age=0)
    world.wait(HOUR, step=5 * MINUTE)
    world.probe("chat", GENERATED, *[UNAVAILABLE] * 3)
    assert world.pages() == ["RouteError"]


@pytest.mark.parametrize(("fallen", "pages"), [(0, []), (2, ["GatewayDown", "RouteTimeout", "RouteTimeout"])])
def test_those_that_never_served_neither_accuse_nor_clear_their_gateway(world, fallen, pages):
    for number in range(5):
        world.apply(*llm_stack("llm", f"model-{number}", ready=number < fallen), age=0)
    world.wait(HOUR, step=5 * MINUTE)
    for number in range(5):
        world.probe(f"model-{number}", *[HUNG] * 3, engines=[ReplicaCheck("pod", GENERATED)])
    assert world.pages() == pages


def test_a_status_without_an_address_is_no_proof_where_no_pass_has_failed(world):
    """Old releases write neither an address nor the workloads for a service with no router."""
    service, deployment = llm_stack("llm", "chat", routed=False, ready=False)
    world.apply(deployment, objects.never_built(service))
    world.probe("chat", *[{EndpointClass.SERVICE: REFUSED}] * 3)
    assert world.pages() == ["RouteUnreachable"]


@pytest.mark.parametrize(
    ("deployment", "generation", "failing", "serving"),
    [
        ({"fell": True}, 1, {}, "down"),
        ({}, 1, {}, "starting"),
        ({"fell": True}, 2, {}, "starting"),
        ({"fell": True}, 1, {"HTTPRoutesReady": ("HTTPRoutesNotReady", "refused")}, "starting"),
    ],
    ids=["its pod had been ready", "it never was", "it may have been scaled from zero", "it has no route"],
)
def test_a_young_service_that_fell_before_we_started(world, deployment, generation, failing, serving):
    service, _, route = llm_stack("llm", "chat", ready=False, failing=failing)
    world.apply(
        workload_deployment("llm", "chat", ready=0, **deployment), age=5 * MINUTE, generation=generation
    )
    world.apply(route, service, age=5 * MINUTE)
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert (world.verdict("chat").serving, world.pages()) == (serving, ["RouteError"] * (serving == "down"))
