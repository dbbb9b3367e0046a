"""Faults whose symptom points elsewhere, and whose finding must still name the cause."""

import json

import pytest

from llm_health.model.objects import Presence
from llm_health.model.probing import ReplicaCheck
from tests.detectors.world import ANSWERED, DAY, GENERATED, HOUR, HUNG, MINUTE, UNAVAILABLE
from tests.rig import crds, objects
from tests.rig.objects import llm_service, llm_stack, pod, workload_deployment

STOP = {"serving.kserve.io/stop": "true"}
NO_CONFIG = {"PresetsCombined": ("ConfigNotFound", 'config "gone" not found')}
NO_RULES = 'no matches for kind "DestinationRule" in version "mesh.example.com/v1"'
RULES_CRD = "destinationrules.mesh.example.com"
NO_BACKEND = UNAVAILABLE._replace(status=500)
QUOTA = 'pods "chat-kserve-1" is forbidden: exceeded quota: gpus, requested: nvidia.com/gpu=1'


@pytest.mark.parametrize(
    ("failing", "reason", "words"),
    [
        (NO_CONFIG, "ReferenceMissing", "its stop has not taken effect"),
        ({}, "ReconcileNotObserved", "its pods still run"),
    ],
)
def test_a_stop_is_believed_only_once_it_has_happened(world, failing, reason, words):
    service, deployment, route = llm_stack("llm", "chat", failing=failing, annotations=STOP)
    world.apply(service, deployment, route)
    world.probe("chat", GENERATED)
    assert world.reasons() == []
    world.wait(5 * MINUTE, step=MINUTE)
    assert (world.verdict("chat").serving, world.reasons()) == ("ok", [reason])
    assert words in world.finding(reason).message

    world.apply(llm_service("llm", "chat", stopped=True))
    assert (world.verdict("chat").serving, world.reasons()) == ("stopped", [])


def refused():
    return workload_deployment("llm", "chat", ready=0, refused=QUOTA)


def leader_worker_set(**status):
    body = workload_deployment("llm", "chat")
    return body | {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "status": status}


@pytest.mark.parametrize(
    ("build", "minutes", "words"),
    [
        (refused, 5, f"cannot create its pods: {QUOTA}"),
        (leader_worker_set, 5, "Nothing creates its pods: no controller has acted on LeaderWorkerSet"),
        (lambda: leader_worker_set(replicas=1, updatedReplicas=1), 20, "MinimumReplicasUnavailable"),
    ],
    ids=["a quota", "no operator", "only slow"],
)
def test_a_workload_that_can_get_no_pods_is_reported_early(world, build, minutes, words):
    service, _, route = llm_stack("llm", "chat", ready=False)
    world.apply(service, route, build(), age=0)
    world.wait(minutes * MINUTE - 10, step=MINUTE)
    assert world.reasons() == []
    world.wait(10)
    assert words in world.finding("StartupStalled").message


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ('failed to get the account: ServiceAccount "loader" not found', "ReferenceMissing"),
        ("InferencePool llm/shared not found", "ReferenceMissing"),
        ('deployments.apps "chat-kserve" is forbidden', "ReconcileFailing"),
        # The spec names neither of these, so there is no name in it to correct.
        ('failed calling webhook "guard.example.com": service "guard" not found', "ReconcileFailing"),
        ('conversion webhook for example.com/v1 failed: service "convert" not found', "ReconcileFailing"),
    ],
)
def test_an_error_may_say_that_a_reference_is_missing(world, message, reason):
    world.apply(
        llm_service("llm", "chat", failing={"MainWorkloadReady": ("WorkloadError", message)}, age=DAY)
    )
    assert message in world.finding(reason).message


def test_a_long_error_keeps_its_cause(world):
    message = "failed to reconcile one more of the layers around it: " * 10 + "failed to get it: no such port"
    world.apply(
        llm_service("llm", "chat", failing={"MainWorkloadReady": ("WorkloadError", message)}, age=DAY)
    )
    assert "failed to get it: no such port" in world.finding("ReconcileFailing").message


def complains_in_a_condition(world):
    failing = {"RouterReady": ("PlatformNetworkingReconcileError", NO_RULES)}
    world.apply(*llm_stack("llm", "chat", failing=failing, age=HOUR))


def complains_in_an_event(world):
    service = world.apply(*llm_stack("llm", "chat", age=DAY))
    world.apply(objects.warning_event(service, NO_RULES, count=20, age=HOUR))


@pytest.mark.parametrize("complain", [complains_in_a_condition, complains_in_an_event])
def test_any_kind_that_a_controller_lacks_is_a_missing_crd(world, complain):
    complain(world)
    missing, own = world.finding("CRDMissing", RULES_CRD), world.finding("ReconcileFailing")
    assert "(mesh.example.com/v1) is not installed. It is needed by llm/chat" in missing.message
    assert (missing.severity, own.layer, own.caused_by) == ("warning", "crd", missing.subject)


@pytest.mark.parametrize("complain", [complains_in_a_condition, complains_in_an_event])
def test_a_kind_that_the_api_server_has_is_not_missing(world, complain):
    world.facts.crds[RULES_CRD] = Presence("v1", "uid")
    complain(world)
    assert world.reasons() == ["ReconcileFailing"]


def test_an_event_that_is_no_longer_repeated_keeps_no_crd_missing(world):
    complains_in_an_event(world)
    assert "CRDMissing" in world.reasons()
    world.wait(20 * MINUTE, step=MINUTE)
    assert world.reasons() == []


def test_a_tenants_events_cannot_name_crds_without_end(world):
    service = world.apply(*llm_stack("llm", "chat", age=DAY))
    complaints = {f"Error{n}": NO_RULES.replace("Destination", f"Kind{n}") for n in range(40)}
    world.apply(*(objects.warning_event(service, text, reason=key) for key, text in complaints.items()))
    assert world.reasons().count("CRDMissing") == 32


def lose_the_pool(world, engine=GENERATED, **status):
    service = llm_service("llm", "chat", scheduler=True, **status)
    world.apply(service, objects.http_route(service, unresolved="BackendNotFound"))
    world.probe("chat", *[NO_BACKEND] * 3, engines=[ReplicaCheck("pod", engine)], listing=ANSWERED)
    return world.verdict("chat").route_finding


@pytest.fixture
def pooled(world):
    world.apply(*llm_stack("llm", "chat", scheduler=True, age=DAY))
    world.probe("chat", GENERATED)
    return world


def test_an_outage_carries_the_missing_crd_that_causes_it(pooled):
    pooled.remove_crds(crds.POOLS, "inferencepools.inference.networking.x-k8s.io")
    own, missing = lose_the_pool(pooled), pooled.finding("CRDMissing", crds.POOLS)
    assert (own.layer, own.caused_by) == ("crd", missing.subject)
    assert own.severity == missing.severity == "critical"


def test_an_outage_carries_the_missing_pool_that_causes_it(pooled):
    failing = {"InferencePoolReady": ("InferencePoolFetchError", "InferencePool llm/shared not found")}
    own = lose_the_pool(pooled, failing=failing)
    assert (own.severity, own.layer) == ("critical", "gateway")
    assert "InferencePool llm/shared not found" in own.message


def test_a_missing_crd_does_not_take_the_blame_from_a_failing_engine(pooled):
    pooled.remove_crds(crds.POOLS, "inferencepools.inference.networking.x-k8s.io")
    own = lose_the_pool(pooled, engine=NO_BACKEND)
    assert (own.severity, own.layer, own.caused_by) == ("critical", "engine", None)


def test_a_missing_crd_that_no_request_needs_does_not_take_the_blame_from_the_picker(pooled):
    failing = {"RouterReady": ("PlatformNetworkingReconcileError", NO_RULES)}
    pooled.apply(llm_service("llm", "chat", scheduler=True, failing=failing))
    pooled.probe("chat", *[HUNG] * 3, engines=[ReplicaCheck("pod", GENERATED)], listing=ANSWERED)
    assert (pooled.pages(), pooled.finding("RouteTimeout").layer) == (["RouteTimeout"], "endpoint-picker")


@pytest.mark.parametrize(
    ("last_line", "quoted"),
    [
        (json.dumps({"caller": "x" * 300, "error": "unknown plugin type"}), "unknown plugin type."),
        ('{"msg": "giving up"}', '{"msg": "giving up"}'),
        ('{"error": {"code": 7}}', '{"error": {"code": 7}}'),
        ('["error"]', '["error"]'),
        ('{"error": "cut sho', "cut sho"),
    ],
)
def test_a_crash_is_quoted_by_its_last_lines_error(world, last_line, quoted):
    service, deployment, route = llm_stack("llm", "chat", ready=False, age=DAY)
    crashed = pod(deployment, waiting="CrashLoopBackOff", last_exit="Error", restarts=4)
    ending = crashed["status"]["containerStatuses"][0]["lastState"]["terminated"]
    ending["message"] = "an earlier line\n" * 200 + last_line + "\n"
    world.apply(crashed, service, deployment, route)
    assert f"exit code 1): {quoted}" in world.finding("StartupStalled").message


def test_a_first_pod_has_replaced_none(world):
    service, deployment, route = llm_stack("llm", "chat", ready=False)
    world.apply(service, deployment, route, age=0)
    world.wait(30)
    world.apply(pod(deployment, ready=False), age=0)
    world.wait(20 * MINUTE - 20, step=MINUTE)

    message = world.finding("StartupStalled").message
    assert "Pod chat-kserve-1 is loading" in message
    assert ".," not in message


@pytest.mark.parametrize(
    ("condition", "layer"), [("HTTPRoutesReady", "gateway"), ("MainWorkloadReady", "workload")]
)
def test_flapping_names_the_condition_that_flips(world, condition, layer):
    for flip in range(7):
        world.apply(llm_service("llm", "chat", failing={condition: ("Pending", "")} if flip % 2 else {}))
        world.wait(10)
    finding = world.finding("ReconcileFlapping")
    assert (finding.layer, f"It last fell for {condition} (Pending)" in finding.message) == (layer, True)
