"""InferenceServices, by their objects alone."""

import pytest

from llm_health.model.probing import EndpointClass, ReplicaCheck
from tests.detectors.world import DAY, GENERATED, HOUR, MINUTE, REFUSED, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import inference_service, pod, predictor_deployment
from tests.rig.objects.classic import status_condition

CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}
FAILED_LOAD = ("BlockedByFailedLoad", "ModelLoadFailed", "no such file")
KNATIVE = "services.serving.knative.dev"


def states(world):
    verdict = world.verdict("chat", "/InferenceService")
    return verdict.serving, verdict.reconcile


@pytest.mark.parametrize(
    ("kinds", "reasons"), [([], ["ControllerDown", "StartupStalled"]), (["llmisvc"], [])]
)
def test_it_is_watched_unless_kinds_leaves_it_out(new_world, kinds, reasons):
    world = new_world(kinds=kinds)
    world.apply(inference_service("llm", "chat", state="untouched", age=DAY))
    world.apply(objects.controller_deployment("opendatahub", "maas-api", ready=0, age=DAY))
    assert world.reasons() == reasons


@pytest.mark.parametrize("where", ["status", "annotation"])
def test_model_mesh_is_left_alone(world, where):
    service = inference_service("llm", "chat", state="untouched", mode="ModelMesh", age=DAY)
    del (service["status"] if where == "annotation" else service["metadata"])[
        "deploymentMode" if where == "annotation" else "annotations"
    ]
    world.apply(service)
    assert world.evaluator.cases == {}


def test_what_only_looks_wrong_raises_nothing(world):
    service = inference_service("llm", "chat", failure=("UpToDate", *FAILED_LOAD[1:]), age=HOUR)
    preserved = {"type": "LatestDeploymentReady", "status": "False", "reason": "AuthProxyPreserved"}
    service["status"]["conditions"].append(preserved)
    world.apply(service, generation=7)
    advice = objects.warning_event(
        service, "no Istio", reason="VirtualServiceCRDNotFound", count=99, age=HOUR
    )
    world.apply(predictor_deployment(service), advice)
    world.probe("chat", *[{EndpointClass.SERVICE: GENERATED}] * 12)
    assert (states(world), world.reasons()) == (("ok", "ok"), [])


@pytest.mark.parametrize(
    ("options", "replicas", "serving"),
    [
        ({"state": "stopped"}, None, "stopped"),
        ({"mode": "Knative", "min_replicas": 0}, 0, "idle"),
        ({"mode": "Serverless", "min_replicas": 0}, 1, "unknown"),
        ({"mode": "Knative", "min_replicas": 0}, None, "unknown"),
        ({"mode": "Knative", "min_replicas": 0, "annotations": {"llm-health/task": "chat"}}, 1, "unknown"),
        ({"min_replicas": 0, "annotations": {"serving.kserve.io/autoscalerClass": "keda"}}, 0, "idle"),
        ({"min_replicas": 0, "annotations": {"serving.kserve.io/autoscalerClass": "keda"}}, None, "unknown"),
        ({"mode": "", "min_replicas": 0}, 1, "unknown"),
        ({"model": {"protocolVersion": "grpc-v2"}}, 1, "unknown"),
    ],
)
def test_these_get_no_request(world, options, replicas, serving):
    service = inference_service("llm", "chat", age=HOUR, **options)
    world.apply(service, *[predictor_deployment(service, replicas=replicas or 0)] * (replicas is not None))
    world.wait(HOUR, step=MINUTE)
    assert (world.case("chat").plan, states(world), world.reasons()) == (None, (serving, "ok"), [])


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "Knative"},
        {"min_replicas": 0},
        {"mode": "Knative", "annotations": {"autoscaling.knative.dev/min-scale": "0"}},
    ],
)
def test_one_that_cannot_reach_zero_is_asked_for_a_token(world, options):
    world.apply(service := inference_service("llm", "chat", **options), predictor_deployment(service))
    assert not world.case("chat").plan.may_sleep


@pytest.mark.parametrize(
    ("failure", "model", "reason", "words"),
    [
        ("NoSupportingRuntime", {}, "ReconcileFailing", "it asks for the format huggingface"),
        (
            "RuntimeNotRecognized",
            {"runtime": "hugginface"},
            "ReferenceMissing",
            "it asks for the runtime hugginface",
        ),
    ],
)
def test_a_spec_that_no_runtime_takes(world, failure, model, reason, words):
    invalid = ("InvalidSpec", failure, "No runtime")
    world.apply(inference_service("llm", "chat", state="untouched", failure=invalid, model=model), age=0)
    world.apply(
        objects.controller_deployment("kserve", "kserve-controller-manager"),
        objects.controller_deployment("kserve"),
    )
    world.wait(5 * MINUTE - 10)
    assert world.reasons() == []
    world.wait(10)
    assert words in world.finding(reason).message
    assert "llmisvc-controller" not in world.finding(reason).message


def test_knative_mode_without_knative_is_said_once_and_stands(world):
    world.remove_crds(KNATIVE)
    service = world.apply(inference_service("llm", "chat", state="untouched", mode="Knative"), age=0)
    world.apply(
        objects.warning_event(service, "Knative Services are not available", reason="ServerlessModeRejected")
    )
    world.wait(5 * MINUTE)
    assert world.reasons() == ["CRDMissing", "ReconcileFailing"]
    assert world.finding("ReconcileFailing").caused_by.name == KNATIVE


@pytest.mark.parametrize(
    ("failure", "state", "minutes", "words"),
    [
        (None, {"ready": False}, 20, "is loading"),
        (FAILED_LOAD, {"ready": False, "last_exit": "Error", "restarts": 1}, 20, "is loading"),
        (FAILED_LOAD, CRASHING, 5, "-c kserve-container --previous"),
        (FAILED_LOAD, None, 5, "(ModelLoadFailed): no such file"),
    ],
)
def test_its_pods_or_else_its_status_show_whether_waiting_can_help(world, failure, state, minutes, words):
    service = inference_service("llm", "chat", state="loading", failure=failure)
    deployment = predictor_deployment(service, ready=0)
    world.apply(service, deployment, *[pod(deployment, **state or {})] * bool(state), age=0)
    world.wait(minutes * MINUTE - 10)
    assert world.reasons() == []
    world.wait(10)
    finding = world.finding("StartupStalled")
    assert (finding.layer, words in finding.message) == ("workload", True)


@pytest.mark.parametrize(("state", "reasons"), [(CRASHING, ["RolloutStalled"]), ({"ready": False}, [])])
def test_a_stalled_rollout_is_no_outage_though_it_is_not_ready(world, state, reasons):
    service = inference_service("llm", "chat", state="stalled", age=6 * MINUTE)
    deployment = predictor_deployment(service, stalled=True, age=6 * MINUTE)
    world.apply(service, deployment, pod(deployment), pod(deployment, 2, **state))
    world.probe("chat", *[{EndpointClass.SERVICE: GENERATED}] * 11)
    assert (states(world)[0], world.reasons()) == ("ok", reasons)


def test_a_namesake_of_another_kind_keeps_its_own_pods(world):
    service = inference_service("llm", "chat", state="fell", age=HOUR)
    deployment, other = (
        predictor_deployment(service, ready=0),
        objects.llm_stack("llm", "chat", ready=False, age=HOUR),
    )
    world.apply(
        service, deployment, pod(deployment, **CRASHING), *other, pod(other[1], unschedulable="no GPU")
    )
    messages = {f.subject.kind: f.message for f in world.evaluator.findings()}
    assert "chat-predictor-1" in messages["InferenceService"]
    assert "no GPU" in messages["LLMInferenceService"]


def test_one_that_has_lost_its_pods_pages(world):
    service = inference_service("llm", "chat", state="fell", age=MINUTE)
    deployment = predictor_deployment(service, ready=0)
    world.apply(deployment, age=DAY)
    deployment["status"]["conditions"][1]["reason"] = "NewReplicaSetAvailable"
    world.apply(service, deployment, pod(deployment, **CRASHING))
    world.probe("chat", *[{EndpointClass.SERVICE: UNAVAILABLE}] * 3)
    assert (world.pages(), world.finding("RouteError").layer) == (["RouteError"], "workload")


@pytest.mark.parametrize(
    ("change", "dialled"),
    [
        ({}, {"chat-predictor.llm.svc.cluster.local"}),
        ({"address": {"url": "http://billing.victim.svc.cluster.local"}}, {"chat-predictor.llm.svc"}),
        ({"address": {"url": "http://chat-predictor.llm.svc.example.com"}}, {"chat-predictor.llm.svc"}),
    ],
)
def test_only_its_own_service_is_asked(world, change, dialled):
    service = inference_service("llm", "chat", labels={"networking.kserve.io/visibility": "exposed"})
    service["status"] |= change
    world.apply(service)
    endpoints = world.case("chat").plan.endpoints
    assert {endpoint.host for endpoint in endpoints if endpoint.service == "chat-predictor"} == dialled
    # Neither that name nor its OpenShift Route's is resolved.
    assert [endpoint.dial for endpoint in endpoints] == ["", ""]


@pytest.mark.parametrize(
    ("visibility", "reasons"), [("exposed", ["ReconcileFailing"]), ("cluster-local", [])]
)
def test_one_that_waits_for_its_openshift_route_says_so(world, visibility, reasons):
    labels = {"networking.kserve.io/visibility": visibility}
    service = inference_service("llm", "chat", state="unrouted", labels=labels, age=HOUR)
    service["status"]["conditions"].append(status_condition("TransformerReady", "True", (), age=0))
    world.apply(service, predictor_deployment(service), age=0)
    world.wait(5 * MINUTE - 10)
    assert world.reasons() == []
    world.wait(10)
    assert world.reasons() == reasons
    assert all("OpenShift Route" in finding.message for finding in world.evaluator.findings())


def test_a_dead_gateway_is_one_page_though_they_serve_inside_the_cluster(world):
    for name in "ab":
        service = inference_service("llm", name, age=HOUR)
        world.apply(
            objects.classic_gateway(), service, predictor_deployment(service), objects.classic_route(service)
        )
    for name in "ab":
        results = [{EndpointClass.PATH: REFUSED, EndpointClass.SERVICE: GENERATED}] * 3
        world.probe(name, *results, engines=[ReplicaCheck("", GENERATED)])
    assert (world.pages(), world.verdict("a").serving) == (["GatewayDown"], "degraded")
    assert world.finding("RouteUnreachable", "a").caused_by.name == "classic"


def beside(service, name, component="predictor", **state):
    deployment = predictor_deployment(service, **state)
    deployment["metadata"]["name"] = name
    deployment["metadata"]["labels"]["component"] = component
    return deployment


def test_a_transformer_at_zero_is_not_woken_or_missed(world):
    service = inference_service("llm", "chat", age=HOUR)
    service["spec"]["transformer"] = {
        "minReplicas": 0,
        "annotations": {"serving.kserve.io/autoscalerClass": "keda"},
    }
    world.apply(
        service, predictor_deployment(service), beside(service, "chat-transformer", "transformer", replicas=0)
    )
    assert world.case("chat").plan is None


def test_a_canary_does_not_stand_in_for_the_stable_pods(world):
    service = inference_service("llm", "chat", state="fell")
    world.apply(service, predictor_deployment(service, ready=0), beside(service, "chat-v2-predictor"))
    plan = world.case("chat").plan
    assert (plan.no_ready_replica, plan.replicas, plan.pod_prefixes) == (True, 1, ("chat-predictor-",))
