"""The evidence behind a stuck target, read from the API server under the chart's permissions."""

import itertools
import re
import time

import pytest

from tests.rig import crds, holds_for, objects, wait_for
from tests.rig.cluster import OPERATOR_USER
from tests.rig.scene import Scene

NO_GPU = "0/6 nodes are available: 6 Insufficient nvidia.com/gpu."
UNCOMBINED = {"PresetsCombined": ("CombineBaseError", "cannot combine the configs")}
KEDA = "scaledobjects.keda.sh"
# With this, only what a pod shows can make a start stalled.
LONG_STARTUP = {"startup": "1h"}
UNPROBED = {"llm-health/probe": "false"}
# name: the reason, the layer, and words of the message
STUCK = {
    "no-gpu": ("StartupStalled", "workload", f"Pod no-gpu-kserve-1 cannot be scheduled: {NO_GPU}"),
    "no-image": (
        "StartupStalled",
        "workload",
        "has container main, which cannot pull its image (ImagePullBackOff): manifest unknown",
    ),
    "no-memory": ("StartupStalled", "workload", "has container main, which ran out of memory"),
    "no-picker": ("StartupStalled", "endpoint-picker", "has container main, which keeps crashing"),
    "rollout": ("RolloutStalled", "workload", f"Pod rollout-kserve-2 cannot be scheduled: {NO_GPU}"),
    "no-config": ("ReferenceMissing", "controller", "LLMInferenceServiceConfig gone, which does not exist"),
    "has-config": ("ReconcileFailing", "controller", "cannot combine the configs"),
    "no-provider": ("ReferenceMissing", "controller", "ExternalProvider {namespace}/gone, which does not"),
    "no-gateway": ("ReferenceMissing", "gateway", "Gateway ingress/gone, which does not exist"),
    "never-routed": (
        "StartupStalled",
        "gateway",
        "Gateway ingress/llm says Accepted=False, NotAllowedByListeners",
    ),
    "warned": ("ReconcileFailing", "controller", "The latest Warning Event says: cannot make the PodMonitor"),
    "no-keda": ("ReconcileFailing", "crd", f"It needs the CRD {KEDA} (keda.sh/v1alpha1)"),
    "unmigrated": ("MigrationStuck", "crd", "spec.endpoint: fix the object, not the CRD"),
}


def unprobed(namespace, name, spec=None, **options):
    service, *children = objects.llm_stack(namespace, name, annotations=UNPROBED, **options)
    return [service | {"spec": service["spec"] | (spec or {})}, *children]


def starting(namespace, name, **pod):
    service, deployment, route = unprobed(namespace, name, ready=False)
    return [service, deployment, route, objects.pod(deployment, **pod)]


def stuck_objects(namespace):
    yield from starting(namespace, "no-gpu", unschedulable=NO_GPU)
    yield from starting(namespace, "no-image", waiting="ImagePullBackOff", message="manifest unknown")
    yield from starting(namespace, "no-memory", ready=False, last_exit="OOMKilled", restarts=1)

    picker = objects.workload_deployment(namespace, "no-picker", component="router-scheduler", ready=0)
    unavailable = {"SchedulerWorkloadReady": ("MinimumReplicasUnavailable", "Deployment is not available.")}
    yield from unprobed(namespace, "no-picker", scheduler=True, failing=unavailable)
    yield from (picker, objects.pod(picker, waiting="CrashLoopBackOff", last_exit="Error", restarts=4))

    rolling = objects.workload_deployment(namespace, "rollout", stalled=True)
    yield from objects.llm_stack(namespace, "rollout")
    yield from (rolling, objects.pod(rolling), objects.pod(rolling, 2, unschedulable=NO_GPU))

    yield objects.llm_config(namespace, "preset")
    yield from unprobed(namespace, "no-config", {"baseRefs": [{"name": "gone"}]}, failing=UNCOMBINED)
    yield from unprobed(namespace, "has-config", {"baseRefs": [{"name": "preset"}]}, failing=UNCOMBINED)
    yield objects.external_model(namespace, "no-provider", providers=["gone"], annotations=UNPROBED)
    router = {"route": {}, "gateway": {"refs": [{"namespace": objects.GATEWAY_NAMESPACE, "name": "gone"}]}}
    yield from unprobed(namespace, "no-gateway", {"router": router})

    refused = {"HTTPRoutesReady": ("HTTPRoutesNotReady", "The route is not ready")}
    soon = {"llm-health/startup": "1s"}
    service, deployment, _ = objects.llm_stack(namespace, "never-routed", failing=refused, annotations=soon)
    del service["status"]["addresses"], service["status"]["url"]
    yield from (service, deployment, objects.http_route(service, rejected="NotAllowedByListeners"))

    no_keda = {"MainWorkloadReady": ("ScalingCRDNotFound", 'no matches for kind "ScaledObject"')}
    scaling = {"maxReplicas": 2, "keda": {"triggers": [{"type": "cpu", "metadata": {"value": "80"}}]}}
    yield from unprobed(namespace, "no-keda", {"replicas": None, "scaling": scaling}, failing=no_keda)
    yield objects.legacy_model(namespace, "unmigrated", endpoint="nodot", annotations=UNPROBED)


# The older CRDs have no `scaling`, and refuse every migration for a reason of their own.
@pytest.fixture(scope="module", params=[name for name in crds.EVERY_SET if "older" not in name])
def scene(request, shared_cluster, tmp_path_factory):
    cluster, directory = shared_cluster(request.param), tmp_path_factory.mktemp("causes")
    with Scene(cluster, directory, stuck=LONG_STARTUP, probe={"timeout": "10s"}) as scene:
        cluster.apply(*stuck_objects(scene.namespace))
        cluster.create(complaint(cluster.apply(*unprobed(scene.namespace, "warned", age=3600))))
        # The operator would carry on another test's Event, whose note cannot change.
        for event in cluster.events(crds.reference(KEDA)):
            cluster.delete(event)
        scene.start_operator()
        yield scene


def complaint(service):
    return objects.warning_event(service, "cannot make the PodMonitor", count=12, age=1200)


def our_events(scene, name):
    return [event for event in scene.events(name) if "llm-health" in event.get("reportingController", "")]


@pytest.mark.parametrize("name", STUCK)
def test_the_event_gives_the_cause(scene, name):
    reason, layer, words = STUCK[name]

    [event] = wait_for(lambda: our_events(scene, name))

    assert (event["type"], event["reason"]) == ("Warning", reason)
    assert words.format(namespace=scene.namespace) in event["note"]
    assert [(f["reason"], f["layer"]) for f in scene.operator.findings(name)] == [(reason, layer)]
    assert scene.operator.reconcile(name) == "stuck"


def test_the_old_pod_of_a_stalled_rollout_still_serves(scene):
    wait_for(lambda: scene.operator.reasons("rollout"), equals=["RolloutStalled"])
    wait_for(lambda: scene.operator.serving("rollout"), equals="ok")


def test_a_crd_that_an_object_needs_has_a_finding_of_its_own(scene):
    def notes():
        events = scene.cluster.events(crds.reference(KEDA), "CRDMissing")
        return [event["note"] for event in events if f"needed by {scene.namespace}/no-keda" in event["note"]]

    [note] = wait_for(notes)
    assert "(keda.sh/v1alpha1) is not installed" in note
    assert scene.operator.reasons(KEDA) == ["CRDMissing"]


def test_a_pod_whose_node_is_coming_gets_the_whole_startup_time(scene):
    cluster, operator = scene.cluster, scene.operator
    service, *children, pod = starting(scene.namespace, "scaling-up", unschedulable=NO_GPU)
    promise = objects.warning_event(cluster.create(pod), "pod triggered scale-up", reason="TriggeredScaleUp")
    cluster.apply(promise | {"type": "Normal"}, service, *children)

    wait_for(lambda: operator.reconcile("scaling-up"), equals="progressing")
    holds_for(lambda: operator.reconcile("scaling-up"), 5, equals="progressing")

    cluster.patch(service, {"metadata": {"annotations": {"llm-health/startup": "4s"}}})

    [event] = wait_for(lambda: cluster.events(service))
    assert event["reason"] == "StartupStalled"
    assert "Pod scaling-up-kserve-1 waits for a node that is being provisioned" in event["note"]


def test_a_model_that_reloads_after_a_drain_is_down_and_says_so(scene):
    cluster, operator = scene.cluster, scene.operator
    service, deployment, route = objects.llm_stack(scene.namespace, "drained")
    old = cluster.apply(objects.pod(deployment), service, deployment, route)
    wait_for(lambda: operator.serving("drained"), equals="ok")

    cluster.patch_status(old, {"phase": "Failed", "reason": "Evicted"})
    cluster.apply(objects.pod(deployment, 2, ready=False))
    cluster.apply(*objects.llm_stack(scene.namespace, "drained", ready=False))
    scene.gateway.when(route="drained").reply(503, "no healthy upstream")
    scene.gateway.when(model="drained").reply(503, "no healthy upstream")

    [event] = wait_for(lambda: cluster.events(service, "RouteError"))
    assert re.search("Pod drained-kserve-2 (was created .* ago and )?is loading", event["note"])
    assert operator.serving("drained") == "down"
    assert [f["layer"] for f in operator.findings("drained", reason="RouteError")] == ["workload"]


def test_our_own_warning_events_are_no_complaint_of_the_controller(scene):
    cluster, operator = scene.cluster, scene.operator
    service = cluster.apply(*unprobed(scene.namespace, "echo", age=3600))
    [written] = wait_for(lambda: our_events(scene, "no-gpu"))
    ours = complaint(service) | {"reportingComponent": written["reportingController"]}
    cluster.create(ours)

    wait_for(lambda: operator.reconcile("echo"), equals="ok")
    holds_for(lambda: operator.reconcile("echo"), 3, equals="ok")

    cluster.delete(ours)
    cluster.create(complaint(service))

    wait_for(lambda: operator.reasons("echo"), equals=["ReconcileFailing"])


def test_a_condition_that_is_always_fresh_gives_one_event(scene):
    attempts = itertools.count()

    def fail_again():
        failing = {"HTTPRoutesReady": ("HTTPRouteReconcileError", f"attempt {next(attempts)}")}
        scene.cluster.apply(unprobed(scene.namespace, "fresh", failing=failing)[0])
        return [(event["reason"], event.get("series")) for event in our_events(scene, "fresh")]

    wait_for(fail_again, equals=[("ReconcileFailing", None)])
    holds_for(fail_again, 4, equals=[("ReconcileFailing", None)])
    assert scene.operator.reasons("fresh") == ["ReconcileFailing"]


def test_the_failing_services_of_a_namespace_share_one_pod_list(scene):
    needing_pods = [name for name, (reason, *_) in STUCK.items() if reason.endswith("Stalled")]
    wait_for(lambda: all(map(scene.operator.reasons, needing_pods)))
    began, mark = time.monotonic(), scene.cluster.audit.mark()

    def pod_lists():
        requests = scene.cluster.audit.requests(OPERATOR_USER, mark)
        return [each for each in requests if (each.resource, each.namespace) == ("pods", scene.namespace)]

    wait_for(lambda: len(pod_lists()) >= 5, 60)
    lists = pod_lists()
    assert len({each.uri for each in lists}) == 1
    # Evidence is kept for a probe interval, which is a second here.
    assert len(lists) <= time.monotonic() - began + 2


def test_pods_that_we_may_not_read_never_lose_the_finding(private_cluster, start_operator):
    cluster = private_cluster(values={"rbac": {"readPods": False}})
    service = cluster.apply(*starting("default", "chat", unschedulable=NO_GPU))
    operator = start_operator(cluster)

    [event] = wait_for(lambda: cluster.events(service))

    assert "llm-health may not read the pods in default" in event["note"]
    assert event["note"].endswith("Run: kubectl get pods -n default -l app.kubernetes.io/name=chat")
    assert operator.reasons() == ["StartupStalled"]
    assert {each.code for each in operator.api_requests() if each.resource == "pods"} == {403}
