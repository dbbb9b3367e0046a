"""Controllers and their webhooks. Either may be away for a minute."""

import pytest

from llm_health.model.evidence import LeaseOf, Unreadable
from llm_health.model.objects import Lease
from tests.detectors.world import DAY, HOUR, MINUTE, UNAVAILABLE
from tests.rig import crds, objects
from tests.rig.objects import ago, controller_deployment, llm_service, llm_stack, pod

LEASE = LeaseOf("kserve", "llminferenceservice-kserve-controller-manager")
WEBHOOK = "llminferenceservice.serving.kserve.io"
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}


def waiting(name="chat"):
    service = llm_service("llm", name)
    del service["status"]
    return service


def scaled_to_zero(world):
    world.apply(controller_deployment("kserve", replicas=0))


def unavailable(world):
    world.apply(controller_deployment("kserve", ready=0))


def looping(world):
    controller = controller_deployment("kserve", ready=0)
    world.apply(controller, pod(controller, **CRASHING))


def leaderless(world):
    world.evidence[LEASE] = Lease(overdue=1, expiry=world.now)
    world.apply(controller_deployment("kserve"))


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (scaled_to_zero, "scaled to zero"),
        (unavailable, "no available replica"),
        (looping, "restarts in a loop"),
        (leaderless, "so no replica leads"),
    ],
)
def test_a_dead_controller_is_one_finding_that_those_who_wait_point_to(world, fail, words):
    fail(world)
    world.apply(waiting("one"), waiting("two"), llm_service("llm", "settled"), age=0)
    world.wait(50)
    assert world.reasons() == []

    world.wait(10)
    down = world.finding("ControllerDown")
    assert (down.severity, words in down.message) == ("warning", True)

    world.wait(4 * MINUTE)
    assert world.reasons() == ["ControllerDown", "ReconcileNotObserved", "ReconcileNotObserved"]
    own = world.finding("ReconcileNotObserved", "one")
    assert (own.layer, own.caused_by) == ("controller", down.subject)
    assert "Deployment kserve/llmisvc-controller-manager, which is down" in own.message


def test_a_lease_that_lapses_in_silence_is_found_once_something_waits(world):
    world.apply(controller_deployment("kserve"))
    world.wait(HOUR, step=MINUTE)
    world.evidence[LEASE] = Lease(overdue=1, expiry=world.now)
    world.apply(waiting(), age=0)
    world.wait(MINUTE)
    assert world.reasons() == ["ControllerDown"]


def test_a_rolling_restart_and_a_hand_over_are_none(world):
    for _ in range(5):
        unavailable(world)
        world.wait(30)
        leaderless(world)
        world.wait(20)
        assert world.reasons() == []
        del world.evidence[LEASE]
        world.apply(controller_deployment("kserve"))
        world.wait(MINUTE)
        assert world.reasons() == []


def test_one_restart_long_ago_is_no_loop(world):
    controller = controller_deployment("kserve")
    body = pod(controller, last_exit="Error", restarts=7, age=DAY)
    body["status"]["containerStatuses"][0]["lastState"]["terminated"]["finishedAt"] = ago(DAY)
    world.apply(controller, body)
    world.wait(5 * MINUTE)
    assert world.reasons() == []


def test_payload_processing_that_exits_shows_which_crds_it_needs(world):
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    carrier = controller_deployment("ingress", "payload-processing")
    world.apply(carrier, pod(carrier))
    world.wait(10 * MINUTE)
    assert world.reasons() == [], "an older build runs without them"

    # Between restarts it looks Ready.
    world.apply(pod(carrier, last_exit="Error", last_run=121, restarts=1), carrier)
    finding = world.finding("CRDMissing", crds.MODELS)
    assert world.reasons() == ["CRDMissing", "CRDMissing"]
    assert finding.severity == "critical"
    assert "ingress/payload-processing exits without it, and then all inference" in finding.message


@pytest.mark.parametrize(
    ("end", "last_run", "words"),
    [("OOMKilled", 121, "ran out of memory"), ("Error", 1, "restarts in a loop")],
)
def test_a_processor_that_exits_for_another_cause_asks_for_no_crd(world, end, last_run, words):
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    carrier = controller_deployment("ingress", "payload-processing", ready=0, age=HOUR)
    world.apply(
        pod(carrier, waiting="CrashLoopBackOff", last_exit=end, last_run=last_run, restarts=4), carrier
    )
    world.wait(MINUTE)
    assert world.reasons() == ["ControllerDown"]
    assert words in world.finding("ControllerDown").detail


def test_models_that_fail_for_the_carrier_of_requests_point_to_it(world):
    world.apply(controller_deployment("ingress", "payload-processing", ready=0, age=HOUR))
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", *[UNAVAILABLE._replace(status=500)] * 3)

    down, own = world.finding("ControllerDown"), world.finding("RouteError")
    assert (down.severity, own.layer, own.caused_by) == ("critical", "controller", down.subject)


def test_a_carrier_that_is_not_beside_the_gateway_hides_no_outage(world):
    world.apply(controller_deployment("openshift-ingress", "payload-processing", ready=0, age=HOUR))
    world.apply(*llm_stack("llm", "chat", age=DAY))
    world.probe("chat", *[UNAVAILABLE] * 3)
    assert world.finding("RouteError").caused_by is None


def test_a_lease_that_we_may_not_read_is_named_by_what_waits(world):
    lease = LeaseOf("kserve", "llminferenceservice-kserve-controller-manager")
    world.evidence[lease] = Unreadable("llm-health may not read the Lease")
    world.apply(controller_deployment("kserve"), waiting())
    assert "llm-health may not read the Lease." in world.finding("ReconcileNotObserved").message


def test_settings_teach_it_a_renamed_controller(new_world):
    world = new_world(controllers=[{"name": "llmisvc-controller-manager", "label": "control-plane=renamed"}])
    world.apply(controller_deployment("kserve", "renamed", ready=0, age=HOUR), waiting())
    assert world.finding("ReconcileNotObserved").caused_by == world.finding("ControllerDown").subject


def test_a_webhook_without_an_endpoint_explains_what_waits(world):
    service = objects.webhook_service("kserve")
    world.apply(service, objects.endpoint_slice(service, ready=False), objects.webhook_configuration(service))
    world.apply(objects.controller_deployment("kserve"), waiting(), age=0)
    world.wait(50)
    assert world.reasons() == []

    world.wait(5 * MINUTE)
    own = world.finding("ReconcileNotObserved")
    assert "kserve/webhook has no ready endpoint" in world.finding("WebhookUnavailable").message
    assert (own.layer, own.caused_by.name) == ("webhook", WEBHOOK)

    world.apply(objects.endpoint_slice(service))
    world.wait(MINUTE)
    assert world.reasons() == ["ReconcileNotObserved"]
