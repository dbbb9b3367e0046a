"""Objects that their controllers never finish."""

import pytest

from tests.rig import crds, holds_for, objects, wait_for
from tests.rig.scene import Scene

FINALIZER = "serving.kserve.io/llmisvc-finalizer"
PATIENT = {"timeout": "10s"}
# name: the reason, and words of the message
STUCK = {
    "unseen": ("ReconcileNotObserved", "no status"),
    "edited": ("ReconcileNotObserved", "Its generation is 2"),
    "failing": ("ReconcileFailing", "HTTPRoutesReady"),
    "stalled": ("StartupStalled", "MainWorkloadReady"),
    "fallen": ("NotReady", "MainWorkloadReady"),
    "held": ("DeletionStuck", FINALIZER),
}


@pytest.fixture(scope="module", params=crds.EVERY_SET)
def scene(request, shared_cluster, tmp_path_factory):
    cluster = shared_cluster(request.param)
    with Scene(cluster, tmp_path_factory.mktemp("stuck"), probe={"enabled": False}) as scene:
        namespace = scene.namespace
        unseen = objects.llm_service(namespace, "unseen")
        del unseen["status"]
        error = {"HTTPRoutesReady": ("HTTPRouteReconcileError", "admission denied the route")}
        cluster.apply(unseen, *objects.llm_stack(namespace, "failing", failing=error))
        cluster.apply(*objects.llm_stack(namespace, "stalled", ready=False))
        edited = cluster.apply(*objects.llm_stack(namespace, "edited"))
        held = cluster.apply(*objects.llm_stack(namespace, "held", finalizers=[FINALIZER]))
        cluster.apply(*objects.llm_stack(namespace, "fallen"))
        operator = scene.start_operator()
        wait_for(lambda: operator.reconcile("fallen"), equals="ok")

        cluster.patch(edited, {"spec": {"replicas": 2}})
        cluster.delete(held)
        cluster.apply(objects.llm_service(namespace, "fallen", ready=False))
        yield scene


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_object_has_one_finding_that_says_why(scene, name):
    reason, words = STUCK[name]

    wait_for(lambda: scene.operator.reasons(name), equals=[reason])

    assert scene.operator.reconcile(name) == "stuck"
    [event] = wait_for(lambda: scene.events(name))
    assert (event["type"], event["reason"]) == ("Warning", reason)
    assert words in event["note"]


def test_a_finding_opens_as_time_passes_and_closes_when_the_controller_catches_up(
    cluster, namespace, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator(stuck={"after": "8s"}, probe={"enabled": False})
    wait_for(lambda: operator.reconcile("chat"), equals="ok")

    edited = cluster.patch(service, {"spec": {"replicas": 2}})

    wait_for(lambda: operator.reconcile("chat"), equals="progressing")
    wait_for(lambda: operator.reconcile("chat"), equals="stuck")
    assert cluster.get(service) == edited

    cluster.patch_status(service, {"observedGeneration": edited["metadata"]["generation"]})

    wait_for(lambda: operator.reconcile("chat"), equals="ok")
    wait_for(
        lambda: [event["reason"] for event in cluster.events(service)],
        equals=["ReconcileNotObserved", "Recovered"],
    )


@pytest.mark.every_crd_set
def test_a_service_held_in_a_terminating_namespace_gets_its_event_in_default(
    cluster, namespace, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "held", finalizers=[FINALIZER]))
    operator = start_operator(probe=PATIENT)

    cluster.delete(objects.namespace(namespace))
    cluster.delete(service)  # As the namespace controller would.

    wait_for(operator.reasons, equals=["NamespaceTerminating"])
    assert operator.reconcile("held") == "stuck"
    [event] = wait_for(lambda: cluster.events(objects.namespace(namespace)))
    assert (event["type"], event["reason"]) == ("Warning", "NamespaceTerminating")
    assert event["metadata"]["namespace"] == "default"
    assert f"{namespace}/held" in event["note"]
    assert FINALIZER in event["note"]
    holds_for(lambda: operator.metrics().value("llmhealth_events_dropped_total"), 1, equals=0)
