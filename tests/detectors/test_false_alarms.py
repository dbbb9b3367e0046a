"""What looks like a stuck reconcile and is none, each beside the real fault that it resembles."""

import pytest

from tests.detectors.world import DAY, GENERATED, HOUR, MINUTE, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import llm_service, llm_stack, pod, workload_deployment

NO_GPU = "0/6 nodes are available: 6 Insufficient nvidia.com/gpu."
NO_METRIC = {"ScalingReady": ("FailedGetExternalMetric", "the HPA was unable to compute the replica count")}
STALE = {"HTTPRoutesReady": ("WaitingForGateway", "the Gateway has not accepted the pool")}


@pytest.mark.parametrize(
    ("replicas", "ready", "old_pods", "reasons"),
    [(2, 1, 0, []), (2, 0, 0, ["RolloutStalled"]), (2, 1, 1, ["RolloutStalled"])],
    ids=["a spare", "no leader", "an old pod leads"],
)
def test_a_spare_endpoint_picker_is_never_ready(world, replicas, ready, old_pods, reasons):
    picker = workload_deployment(
        "llm", "chat", component="router-scheduler", replicas=replicas, ready=ready, stalled=True, age=HOUR
    )
    picker["status"] |= {"replicas": replicas + old_pods, "updatedReplicas": replicas}
    world.apply(*llm_stack("llm", "chat", scheduler=True, age=DAY))
    world.apply(pod(picker, ready=bool(ready)), pod(picker, 2, ready=False), picker)
    world.wait(HOUR, step=5 * MINUTE)
    assert world.reasons() == reasons


ADVICE = [
    *("ModelNameCollision", "StorageInitializerOverride", "DeprecatedPlugin", "MemberDivergence"),
    *("LatencyPredictorConfigRef", "RoutePathIncompatible", "RoutePortMismatch", "RouteTLSMismatch"),
    *("AuthPostureMismatch", "LLMInferenceServiceNotReady"),
]
FAILURES = ["Error", "UpdateFailed", "ScalingCRDNotFound", "ReconcileError"]


@pytest.mark.parametrize("reason", ADVICE + FAILURES)
def test_a_warning_event_may_be_only_advice(world, reason):
    service = world.apply(*llm_stack("llm", "chat", age=DAY))
    world.apply(objects.warning_event(service, "said at each pass", reason=reason, count=50, age=HOUR))
    assert world.reasons() == ["ReconcileFailing"] * (reason in FAILURES)


@pytest.mark.parametrize(
    ("state", "reasons"),
    [({}, []), ({"last_exit": "OOMKilled", "restarts": 1}, ["StartupStalled"])],
    ids=["loading", "out of memory"],
)
def test_an_autoscaler_has_no_metric_while_the_model_loads(world, state, reasons):
    service, deployment, route = llm_stack("llm", "chat", ready=False, failing=NO_METRIC)
    world.apply(service, deployment, route, pod(deployment, ready=False, **state), age=0)
    world.wait(10 * MINUTE, step=MINUTE)
    assert (world.verdict("chat").serving, world.reasons()) == ("starting", reasons)
    assert all("ran out of memory" in finding.message for finding in world.evaluator.findings())


def test_an_autoscaler_that_never_gets_its_metric_is_reported(world):
    world.apply(*llm_stack("llm", "chat", failing=NO_METRIC), age=0)
    world.probe("chat", GENERATED)
    world.wait(20 * MINUTE, step=MINUTE)
    assert "FailedGetExternalMetric" in world.finding("NotReady").message


@pytest.mark.parametrize(
    ("ready", "new_pod", "minutes"),
    [(1, {"ready": False}, 20), (1, {"unschedulable": NO_GPU}, 5), (0, {"ready": False}, 5)],
    ids=["loading", "no GPU", "none is left"],
)
def test_an_added_replica_has_as_long_to_load_as_the_first(world, ready, new_pod, minutes):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED)
    scaled = workload_deployment("llm", "chat", replicas=3, ready=ready)
    world.apply(pod(scaled, 2, **new_pod), scaled, llm_service("llm", "chat", replicas=3, ready=False), age=0)

    world.wait(minutes * MINUTE - 10, step=MINUTE)
    assert world.reasons() == []
    world.wait(10)
    assert "Pod chat-kserve-2 " in world.finding("NotReady").message


@pytest.mark.parametrize("serves", [True, False])
def test_a_service_that_serves_though_not_ready_has_a_stale_status(world, serves):
    world.apply(*llm_stack("llm", "chat", failing=STALE, age=DAY))
    world.probe("chat", *[GENERATED if serves else UNAVAILABLE] * 3)

    finding = world.verdict("chat").reconcile_finding
    assert (finding.reason, finding.severity) == ("NotReady" if serves else "StartupStalled", "warning")
    assert "WaitingForGateway" in finding.message
    assert ("It serves" in finding.message, "status is stale" in finding.message) == (serves, serves)
    assert world.pages() == ([] if serves else ["RouteError"])


def unobserved(name):
    service = llm_service("llm", name)
    del service["status"]
    return service


def work_through(world, names):
    for name in names:
        world.wait(MINUTE, step=30)
        world.apply(llm_service("llm", name))
        yield world.reasons()


NAMES = [f"model-{number}" for number in range(10)]


def test_objects_that_wait_in_a_queue_are_stuck_only_once_it_stops(world):
    world.apply(objects.controller_deployment("kserve"), *map(unobserved, NAMES), age=0)
    assert not any(work_through(world, NAMES[:8]))

    world.wait(5 * MINUTE, step=MINUTE)
    assert world.reasons() == ["ReconcileNotObserved"] * 2


def test_a_controller_that_is_back_has_time_for_its_backlog_but_may_skip_none(world):
    world.apply(objects.controller_deployment("kserve"), *map(unobserved, ["skipped", *NAMES]))
    assert world.reasons() == ["ReconcileNotObserved"] * (len(NAMES) + 1)
    assert not any(work_through(world, NAMES))

    world.wait(3 * MINUTE, step=MINUTE)
    assert world.finding("ReconcileNotObserved").subject.name == "skipped"


@pytest.mark.parametrize(("last_reached", "reasons"), [(10, []), (HOUR, ["ReconcileNotObserved"])])
def test_timestamps_show_a_queue_that_we_did_not_watch(world, last_reached, reasons):
    world.apply(llm_service("llm", "reached", age=last_reached), unobserved("waiting"), age=2 * HOUR)
    assert world.reasons() == reasons


@pytest.mark.parametrize(
    ("controller", "used", "reasons"),
    [
        ("ai-gateway-controller", False, []),
        ("ai-gateway-controller", True, ["ReconcileNotObserved"]),
        ("payload-processing", False, ["ReconcileNotObserved"]),
    ],
)
def test_one_controller_gives_no_status_to_a_provider_that_no_model_uses(world, controller, used, reasons):
    provider = objects.external_provider("llm", "acme")
    del provider["status"]
    models = [objects.external_model("llm", "gpt", providers=["acme"])] * used
    world.apply(objects.controller_deployment("ingress", controller), provider, *models)
    assert world.reasons() == reasons


def test_warnings_from_before_a_recovery_do_not_explain_the_next_rollout(world):
    service = world.apply(*llm_stack("llm", "chat", ready=False, age=HOUR))
    world.apply(objects.warning_event(service, "failed calling webhook", count=20, age=HOUR))
    assert world.reasons() == ["ReconcileFailing"]

    for ready in (True, False):
        world.wait(10)
        world.apply(*llm_stack("llm", "chat", ready=ready))
        assert world.reasons() == []
