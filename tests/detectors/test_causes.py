"""What a stuck target's message gives as the cause."""

import pytest

from llm_health.model.evidence import DefinitionOf, Names, NamespaceOf, Unreadable, WorkloadPods
from llm_health.model.objects import Definition, Hook
from llm_health.model.resources import CRDS, LLM_CONFIGS, LLM_SERVICES
from tests.detectors.world import DAY, GENERATED, HOUR, MINUTE, UNAVAILABLE
from tests.rig import crds, objects
from tests.rig.objects import ago, llm_service, llm_stack, pod, workload_deployment

NO_GPU = "0/6 nodes are available: 6 Insufficient nvidia.com/gpu."
UNCOMBINED = {"PresetsCombined": ("CombineBaseError", "cannot combine the configs")}
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}


def downloading(deployment):
    body = pod(deployment, **CRASHING)
    [container] = body["status"].pop("containerStatuses")
    container["lastState"]["terminated"]["message"] = "Traceback:\n  ...\nRepositoryNotFoundError: 404"
    body["status"]["initContainerStatuses"] = [container | {"name": "storage-initializer"}]
    return body


def queued(deployment):
    body = pod(deployment, unschedulable="gated")
    body["status"]["conditions"][0]["reason"] = "SchedulingGated"
    return body | {"spec": body["spec"] | {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}


def nominated(deployment):
    body = pod(deployment, unschedulable=NO_GPU)
    body["status"]["nominatedNodeName"] = "gpu-7"
    return body


@pytest.mark.parametrize(
    ("build", "minutes", "words"),
    [
        (lambda d: pod(d, unschedulable=NO_GPU), 5, f"cannot be scheduled: {NO_GPU}"),
        (lambda d: pod(d, waiting="ImagePullBackOff"), 5, "has container main, which cannot pull its image"),
        (lambda d: pod(d, **CRASHING), 5, "has container main, which keeps crashing"),
        (
            lambda d: pod(d, ready=False, last_exit="OOMKilled", restarts=1),
            5,
            "has container main, which ran out",
        ),
        (
            downloading,
            5,
            "has container storage-initializer, which cannot download the model"
            " (CrashLoopBackOff, exit code 1): RepositoryNotFoundError: 404",
        ),
        (lambda d: pod(d, ready=False), 20, "is loading"),
        (lambda d: pod(d, ready=False, last_exit="Error", restarts=1), 20, "is loading"),
        (queued, 20, "waits in a queue"),
        (nominated, 20, "waits for a node that is being provisioned"),
    ],
)
def test_a_pod_shows_whether_waiting_can_help(world, build, minutes, words):
    service, deployment, route = llm_stack("llm", "chat", ready=False)
    world.apply(service, deployment, route, build(deployment), age=0)

    world.wait(minutes * MINUTE - 10)
    assert world.reasons() == []

    world.wait(10)
    finding = world.finding("StartupStalled")
    assert finding.layer == "workload"
    assert f"Pod chat-kserve-1 {words}" in finding.message
    step = (
        "logs -n llm chat-kserve-1 -c main --previous"
        if "crashing" in words
        else "describe pod -n llm chat-kserve-1"
    )
    assert finding.message.endswith(f"Run: kubectl {step}")


def test_the_schedulers_pod_is_the_endpoint_pickers_layer(world):
    failing = {"SchedulerWorkloadReady": ("MinimumReplicasUnavailable", "Deployment is not available.")}
    scheduler = workload_deployment("llm", "chat", component="router-scheduler", ready=0)
    world.apply(*llm_stack("llm", "chat", scheduler=True, failing=failing), age=0)
    world.apply(scheduler, pod(scheduler, **CRASHING), age=0)
    world.wait(5 * MINUTE)
    assert world.finding("StartupStalled").layer == "endpoint-picker"


def test_pods_that_we_may_not_read_never_lose_the_finding(world):
    world.evidence[WorkloadPods("llm", LLM_SERVICES)] = Unreadable("llm-health may not read the pods in llm")
    world.apply(*llm_stack("llm", "chat", ready=False, age=DAY))
    assert "llm-health may not read the pods in llm." in world.finding("StartupStalled").message


def test_a_healthy_cluster_asks_for_no_evidence(world):
    world.apply(*llm_stack("llm", "chat", scheduler=True), objects.controller_deployment("kserve"))
    world.asked.clear()
    world.probe("chat", *[GENERATED] * 60)
    assert world.asked == []


def test_a_model_that_reloads_after_a_drain_is_down_and_says_so(world):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED)
    service, deployment, _ = llm_stack("llm", "chat", ready=False)
    world.apply(service, deployment, pod(deployment, ready=False), age=0)
    world.probe("chat", *[UNAVAILABLE] * 3)

    finding = world.finding("RouteError")
    assert (world.verdict("chat").serving, finding.layer) == ("down", "workload")
    assert "Pod chat-kserve-1 was created 90s ago and is loading" in finding.message


@pytest.mark.parametrize(
    ("new_pod", "minutes", "words"),
    [
        ({"unschedulable": NO_GPU}, 5, "cannot be scheduled"),
        ({"ready": False}, 20, "was created 20m ago and is loading"),
    ],
    ids=["no GPU", "loading"],
)
def test_a_rollout_stalls_while_the_old_pod_serves(world, new_pod, minutes, words):
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", GENERATED)
    rolling = workload_deployment("llm", "chat", stalled=True)
    world.apply(pod(rolling))
    world.apply(rolling, pod(rolling, 2, **new_pod), age=0)

    world.wait(minutes * MINUTE - 10)
    assert world.reasons() == []

    world.wait(10)
    assert world.verdict("chat").serving == "ok"
    assert f"Pod chat-kserve-2 {words}" in world.finding("RolloutStalled").message


def with_spec(failing=None, **spec):
    service = llm_service("llm", "chat", failing=failing)
    return service | {"spec": service["spec"] | spec}


def preset_missing_though_ready():
    service = llm_service("llm", "chat")
    [presets] = [each for each in service["status"]["conditions"] if each["type"] == "PresetsCombined"]
    presets |= {"status": "False", "reason": "ConfigNotFound", "message": 'config "gone" not found'}
    return service


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (preset_missing_though_ready, 'config "gone" not found'),
        (lambda: with_spec(UNCOMBINED, baseRefs=[{"name": "gone"}]), "LLMInferenceServiceConfig gone"),
        (lambda: with_spec(router={"gateway": {"refs": [{"name": "gone"}]}}), "Gateway llm/gone"),
        (lambda: with_spec(router={"route": {"http": {"refs": [{"name": "gone"}]}}}), "HTTPRoute llm/gone"),
        (lambda: objects.external_model("llm", "chat", providers=["gone"]), "ExternalProvider llm/gone"),
    ],
)
def test_a_missing_reference_is_named(world, build, words):
    world.apply(build())
    world.wait(5 * MINUTE)
    assert words in world.finding("ReferenceMissing").message


@pytest.mark.parametrize(
    ("home", "reason"),
    [("llm", "ReconcileFailing"), ("kserve", "ReconcileFailing"), ("another-team", "ReferenceMissing")],
)
def test_a_config_counts_beside_the_service_or_its_controller(world, home, reason):
    world.apply(objects.controller_deployment("kserve"), objects.llm_config(home, "preset"))
    world.apply(with_spec(UNCOMBINED, baseRefs=[{"name": "preset"}]))
    world.wait(5 * MINUTE)
    assert world.reasons() == [reason]


@pytest.mark.parametrize("query", [NamespaceOf("llm"), Names(LLM_CONFIGS, "")])
def test_a_message_says_what_could_not_be_read(world, query):
    world.evidence[query] = Unreadable(f"llm-health may not read {query}")
    world.apply(with_spec(UNCOMBINED, baseRefs=[{"name": "gone"}]))
    world.wait(5 * MINUTE)
    [finding] = world.evaluator.findings()
    assert f"llm-health may not read {query}." in finding.message


def test_warning_events_that_go_on_are_a_failing_reconcile(world):
    service = world.apply(*llm_stack("llm", "chat", age=DAY))
    for minute in range(6):
        assert world.reasons() == []
        world.apply(
            objects.warning_event(service, f"attempt {minute}", count=minute + 1, age=minute * MINUTE)
        )
        world.wait(MINUTE)
    assert "The latest Warning Event says: attempt 5" in world.finding("ReconcileFailing").message

    world.wait(10 * MINUTE)
    assert world.reasons() == []


@pytest.mark.parametrize(
    "event",
    [
        {"message": "a burst", "count": 20, "age": 10},
        {"message": "twice", "count": 2, "age": HOUR},
        {"message": "the object has been modified", "count": 20, "age": HOUR},
    ],
)
def test_other_warning_events_are_not(world, event):
    service = world.apply(*llm_stack("llm", "chat", age=DAY))
    world.apply(objects.warning_event(service, **event))
    for _ in range(10):
        world.wait(MINUTE)
        assert world.reasons() == []


def test_a_condition_that_is_always_fresh_is_stuck_on_time(world):
    began = world.now
    for attempt in range(60):
        assert world.reasons() == []
        failing = {"HTTPRoutesReady": ("HTTPRouteReconcileError", f"attempt {attempt}")}
        world.apply(llm_service("llm", "chat", failing=failing))
        world.wait(5)
    assert world.finding("ReconcileFailing").since == began


def test_five_flips_are_one_finding_until_ready_holds_still(world):
    world.apply(llm_service("llm", "chat"))
    for flip in range(1, 13):
        world.wait(MINUTE)
        world.apply(llm_service("llm", "chat", ready=flip % 2 == 0))
        assert world.reasons() == ["ReconcileFlapping"] * (flip >= 5)
    world.wait(11 * MINUTE)
    assert world.reasons() == []


def test_flips_that_follow_edits_are_none(world):
    for generation in range(1, 13):
        service = llm_service("llm", "chat", ready=generation % 2 == 0, generation=generation)
        service["status"]["observedGeneration"] = generation
        world.apply(service, age=0)
        world.wait(MINUTE)
        assert world.reasons() == []


def test_a_hot_loop_of_status_writes_is_flapping(world):
    for second in range(303):
        service = llm_service("llm", "chat", age=DAY + second)
        service["status"]["annotations"] = {"pass": str(second)}
        world.apply(service)
        world.wait(1)
        assert second > 299 or world.reasons() == []
    assert "hot loop" in world.finding("ReconcileFlapping").message


@pytest.mark.parametrize(
    ("spec", "crd", "version"),
    [
        ({"router": {"scheduler": {}}}, crds.POOLS, "inference.networking.k8s.io/v1"),
        ({"worker": {}}, crds.LEADER_WORKER_SETS, "leaderworkerset.x-k8s.io/v1"),
        ({"router": {"route": {}}}, crds.ROUTES, "gateway.networking.k8s.io/v1"),
        ({"scaling": {"keda": {}}}, "scaledobjects.keda.sh", "keda.sh/v1alpha1"),
    ],
)
def test_an_object_points_to_the_crd_that_it_needs(world, spec, crd, version):
    world.remove_crds(crd)
    service = llm_service("llm", "chat", failing={"MainWorkloadReady": ("SomeError", "no")}, age=HOUR)
    world.apply(service | {"spec": spec})

    missing, own = world.finding("CRDMissing"), world.finding("ReconcileFailing")
    assert f"({version}) is not installed. It is needed by llm/chat" in missing.message
    assert (own.layer, own.caused_by) == ("crd", missing.subject)
    assert crd in own.message


def definition(created=0, schema=None):
    return Definition(created, Hook(CRDS.subject("", "any"), "", ()), schema or {})


@pytest.mark.parametrize(("crd_age", "told"), [(HOUR, True), (2 * DAY, False)])
def test_a_controller_older_than_the_crd_is_to_be_restarted(world, crd_age, told):
    world.evidence[DefinitionOf(crds.POOLS)] = definition(created=world.now - crd_age)
    controller = objects.controller_deployment("kserve")
    failing = {"SchedulerWorkloadReady": ("SchedulerReconcileError", 'no matches for kind "InferencePool"')}
    world.apply(controller, pod(controller, age=DAY))
    world.apply(llm_service("llm", "chat", scheduler=True, failing=failing, age=HOUR))

    restart = "Run: kubectl rollout restart -n kserve deployment/llmisvc-controller-manager"
    assert world.finding("ReconcileFailing").message.endswith(restart) == told


def schema_of(crd_set, name):
    [version] = crds.load(crd_set)[name]["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]


@pytest.mark.parametrize("crd_set", crds.SETS)
@pytest.mark.parametrize("endpoint", ["api.example.com", "nodot"])
def test_a_migration_is_checked_against_the_installed_schemas(world, crd_set, endpoint):
    for name in (crds.PROVIDERS, crds.MODELS):
        world.evidence[DefinitionOf(name)] = definition(schema=schema_of(crd_set, name))
    world.apply(objects.controller_deployment("ingress", "payload-processing"))
    world.apply(objects.legacy_model("llm", "chat", endpoint=endpoint))

    finding = world.finding("MigrationStuck")
    if crd_set.endswith("older"):
        assert 'spec.auth.type is "apikey", and must be one of simple, sigv4, oauth2' in finding.message
        assert (finding.layer, "Upgrade the CRD" in finding.message) == ("crd", True)
    if endpoint == "nodot":
        assert "spec.endpoint is invalid, since 'nodot' does not match" in finding.message
        assert "fix the object, not the CRD" in finding.message
    elif not crd_set.endswith("older"):
        assert (finding.layer, finding.message.endswith("| llm-health logs -")) == ("controller", True)


def test_a_finalizer_that_we_do_not_know_is_named_all_the_same(world):
    world.apply(llm_service("llm", "chat", deletionTimestamp=ago(HOUR), finalizers=["example.com/backup"]))
    assert "example.com/backup, whose controller is unknown" in world.finding("DeletionStuck").message
