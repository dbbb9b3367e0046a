"""Which Deployments are believed to be controllers. Any tenant can copy a name or a label."""

import pytest

from llm_health.detectors.remembered import recall_platform, remember_platform
from llm_health.model.evidence import HooksNamed
from tests.detectors.world import DAY, HOUR, MINUTE, UNAVAILABLE
from tests.rig import crds, objects
from tests.rig.objects import controller_deployment, llm_service, llm_stack, pod

OWN, PROCESSOR = "llmisvc-controller-manager", "payload-processing"
HOOKS = HooksNamed("llminferenceservice.serving.kserve.io")


def dead(namespace, name=OWN):
    return controller_deployment(namespace, name, ready=0, age=HOUR)


def believed(world):
    return sorted(subject.path for subject in world.facts.controllers)


def test_no_namesake_in_a_tenants_namespace_changes_any_finding(world):
    waiting = llm_service("llm", "waiting")
    del waiting["status"]
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    world.apply(waiting, *llm_stack("llm", "chat", age=DAY))
    world.probe("chat", *[UNAVAILABLE] * 3)
    before = set(world.evaluator.findings())

    forged = [dead("llm", name) for name in world.evaluator.context.controllers]
    world.apply(*forged, *(pod(each, last_exit="Error", restarts=4) for each in forged))
    assert (believed(world), set(world.evaluator.findings())) == ([], before)
    world.delete(*forged)
    assert (world.facts.deleted_controllers, set(world.evaluator.findings())) == ({}, before)


@pytest.mark.parametrize("home", ["kserve", "redhat-ods-applications", "odh-ai-gateway-infra", "ours"])
def test_platform_namespaces_adds_to_upstreams_own(new_world, home):
    world = new_world(platformNamespaces=["ours"])
    world.apply(dead(home))
    assert world.finding("ControllerDown").subject.namespace == home


def test_the_incidents_processor_is_believed_with_no_setting(world):
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    processor = controller_deployment("openshift-ingress", PROCESSOR)
    world.apply(pod(processor, last_exit="Error", last_run=121, restarts=1), processor)
    said = world.finding("CRDMissing", crds.MODELS).message
    assert "openshift-ingress/payload-processing exits without it" in said


def test_a_webhooks_service_proves_its_namespace_for_as_long_as_the_deployment_lasts(world):
    configuration = objects.webhook_configuration(objects.webhook_service("serving"))
    world.apply(configuration, dead("serving"), dead("tenant"))
    assert believed(world) == [f"serving/{OWN}"]

    world.delete(configuration)
    world.apply(dead("serving"))
    assert believed(world) == [f"serving/{OWN}"]
    world.apply(dead("serving"), uid="another")
    assert believed(world) == []


def test_webhooks_may_be_installed_after_their_controller(world):
    world.apply(dead("serving"))
    world.wait(20)
    world.apply(objects.webhook_configuration(objects.webhook_service("serving")))
    world.wait(2 * MINUTE)
    assert believed(world) == [f"serving/{OWN}"]


def test_a_tenant_cannot_set_the_pace_of_our_reads(world):
    world.asked.clear()
    for _ in range(60):
        world.apply(dead("tenant"))
        world.wait(1)
    assert 1 <= world.asked.count(HOOKS) <= 2

    world.wait(5 * MINUTE, step=MINUTE)
    world.asked.clear()
    world.wait(HOUR, step=5 * MINUTE)
    assert world.asked == []


def test_a_gateway_proves_only_a_controller_that_has_no_webhook(world):
    world.apply(dead(objects.GATEWAY_NAMESPACE), dead(objects.GATEWAY_NAMESPACE, PROCESSOR))
    assert believed(world) == [f"ingress/{PROCESSOR}"]


def test_a_tenants_own_gateway_proves_nothing_until_others_depend_on_it(world):
    gateway = objects.gateway(namespace="team")
    world.apply(gateway, *llm_stack("team", "own", via=gateway), dead("team", PROCESSOR))
    assert believed(world) == []

    world.apply(*llm_stack("llm", "guest", via=gateway))
    assert believed(world) == [f"team/{PROCESSOR}"]


@pytest.mark.parametrize("selector", ["", "watched=true"])
def test_a_namespace_whose_models_we_may_not_see_is_not_known_to_have_none(new_world, selector):
    world = new_world(selector=selector)
    if not selector:
        world.facts.listed |= dict.fromkeys(world.evaluator.context.kinds, frozenset(["llm"]))
    world.apply(objects.gateway(namespace="team"), dead("team", PROCESSOR))
    assert believed(world) == []


@pytest.mark.parametrize("name", ["llm", "absent"])
def test_a_route_that_no_gateway_of_that_namespace_took_proves_nothing(world, name):
    gateway, guest = objects.gateway(namespace="team"), llm_service("llm", "guest")
    route = objects.http_route(guest, via=objects.gateway("team", name), rejected="No" * (name == "llm"))
    world.apply(gateway, *llm_stack("team", "own", via=gateway), guest, route, dead("team", PROCESSOR))
    assert believed(world) == []


def test_belief_outlasts_a_restart_and_its_evidence(new_world):
    before, after = new_world(), new_world()
    before.apply(objects.webhook_configuration(objects.webhook_service("serving")))
    after.apply(before.apply(dead("serving")))
    assert believed(after) == []
    recall_platform(remember_platform(before.evaluator.context), after.evaluator.context)
    assert believed(after) == [f"serving/{OWN}"]
