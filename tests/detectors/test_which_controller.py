"""Which controller a fault belongs to, where releases differ, tenants have copies, or one is deleted."""

import pytest

from llm_health.detectors.trace import Mark, trace
from llm_health.model.evidence import HooksNamed, LeaseOf, ServiceFault
from llm_health.model.objects import Hook, Lease, Service
from llm_health.model.resources import WEBHOOK_CONFIGURATIONS
from tests.detectors.world import DAY, HOUR, MINUTE, UNAVAILABLE
from tests.rig import crds, objects
from tests.rig.objects import ago, controller_deployment, llm_service, llm_stack, payload_processor, pod

OWN, SHARED = "llmisvc-controller-manager", "kserve-controller-manager"
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}


def waiting(build=llm_service):
    body = build("llm", "chat")
    del body["status"]
    return body


@pytest.mark.parametrize(
    ("name", "lease", "build"),
    [
        (SHARED, "kserve-controller-manager-leader-lock", llm_service),
        ("ai-gateway-controller", "ai-gateway-controller-leader.opendatahub.io", objects.external_model),
    ],
)
def test_another_release_has_another_controller(world, name, lease, build):
    world.evidence[LeaseOf("opendatahub", lease)] = Lease(overdue=HOUR, expiry=world.now - HOUR)
    world.apply(controller_deployment("opendatahub", name), waiting(build))
    down = world.finding("ControllerDown", name)
    assert lease in down.message
    assert world.finding("ReconcileNotObserved").caused_by == down.subject


def test_kserves_main_controller_is_not_ours_beside_the_one_for_llms(new_world):
    world = new_world(kinds=["llmisvc"])
    world.apply(controller_deployment("kserve", OWN), controller_deployment("kserve", SHARED, replicas=0))
    world.apply(waiting())
    world.wait(5 * MINUTE, step=MINUTE)
    assert world.reasons() == ["ReconcileNotObserved"]
    assert f"deployment/{OWN} |" in world.finding("ReconcileNotObserved").message


def test_nor_is_it_where_there_can_be_no_llm_service(new_world):
    world = new_world(kinds=["llmisvc"])
    world.remove_crds(crds.SERVICES)
    world.apply(controller_deployment("kserve", SHARED, ready=0, age=HOUR))
    assert "ControllerDown" not in world.reasons()


def test_a_finalizer_is_owed_by_the_controller_that_replaced_the_payload_processor(world):
    held = {"deletionTimestamp": ago(HOUR), "finalizers": ["inference.opendatahub.io/external-model-cleanup"]}
    world.apply(payload_processor(objects.gateway()))
    world.apply(controller_deployment("opendatahub", "ai-gateway-controller", ready=0, age=HOUR))
    world.apply(objects.external_model("llm", "gpt", **held))
    finding = world.finding("DeletionStuck")
    assert finding.caused_by == world.finding("ControllerDown", "ai-gateway-controller").subject


@pytest.mark.parametrize(
    ("broken", "name"), [("llm", "payload-processing"), ("red", "payload-processing-red")]
)
def test_each_payload_processor_answers_for_its_own_pods_and_gateway(world, broken, name):
    for tenant, gateway_name in (("", "llm"), ("red", "red")):
        gateway = objects.gateway(name=gateway_name, host=f"{gateway_name}.example.com")
        processor = payload_processor(gateway, tenant)
        world.apply(gateway, pod(processor, **(CRASHING if gateway_name == broken else {})), processor)
        world.apply(*llm_stack("llm", f"behind-{gateway_name}", via=gateway, age=DAY))
    for gateway_name in ("llm", "red"):
        world.probe(f"behind-{gateway_name}", *[UNAVAILABLE] * 3)

    down = world.finding("ControllerDown")
    assert (down.subject.name, down.severity) == (name, "critical")
    assert f"through Gateway ingress/{broken} fails" in down.message
    blaming = [
        finding.subject.name for finding in world.evaluator.findings() if finding.caused_by == down.subject
    ]
    assert (blaming, world.pages().count("RouteError")) == ([f"behind-{broken}"], 2)


def delete_the_controller(world):
    controller = controller_deployment("kserve")
    service = world.apply(llm_service("llm", "settled"), controller)
    world.delete(controller)
    return service


def test_a_controller_that_is_deleted_before_its_objects_is_down(world):
    delete_the_controller(world)
    world.apply(waiting(), age=0)
    world.wait(50)
    assert world.reasons() == []

    world.wait(5 * MINUTE, step=MINUTE)
    down, own = world.finding("ControllerDown"), world.finding("ReconcileNotObserved")
    assert "It was deleted, and objects that it reconciles remain" in down.message
    assert (own.caused_by, own.message.endswith("Install the controller again.")) == (down.subject, True)


def test_an_old_status_is_no_proof_that_its_controller_is_well(world):
    def mark():
        steps = trace(world.case("settled"), None, [], world.evaluator.context)
        return next(step.mark for step in steps if step.name == "controller")

    delete_the_controller(world)
    assert mark() is Mark.UNKNOWN
    world.apply(controller_deployment("kserve"))
    assert mark() is Mark.OK


@pytest.mark.parametrize("end", ["its objects go too", "it is back", "it has moved"])
def test_a_deleted_controller_is_forgotten(world, end):
    service = delete_the_controller(world)
    world.wait(MINUTE)
    assert world.reasons() == ["ControllerDown"]
    if end == "its objects go too":
        world.delete(service)
    else:
        world.apply(controller_deployment("kserve" if end == "it is back" else "opendatahub"))
    assert world.reasons() == []


@pytest.mark.parametrize(
    ("build", "which"),
    [
        (llm_service, f"-l control-plane={OWN}"),
        (objects.external_provider, "--field-selector metadata.name=payload-processing"),
    ],
)
def test_a_controller_that_we_never_saw_is_looked_for_by_a_command_that_runs(world, build, which):
    world.apply(waiting(build))
    assert world.finding("ReconcileNotObserved").message.endswith(f"Run: kubectl get deployments -A {which}")


def break_webhooks(world, *names):
    server = Service("kserve", "webhook")
    world.evidence[ServiceFault(server)] = "the Service kserve/webhook has no ready endpoint"
    for name in names:
        hooks = [Hook(kind.subject("", name), "uid", (server,)) for kind in WEBHOOK_CONFIGURATIONS]
        world.evidence[HooksNamed(name)] = hooks


@pytest.mark.parametrize(("replicas", "reasons"), [(0, ["ControllerDown"]), (1, ["WebhookUnavailable"] * 2)])
def test_the_webhooks_of_a_controller_that_is_away_are_part_of_its_finding(world, replicas, reasons):
    break_webhooks(world, "llminferenceservice.serving.kserve.io")
    world.apply(controller_deployment("kserve", replicas=replicas))
    for _ in range(12):
        world.wait(10)
        assert world.reasons() in ([], reasons)
    assert world.reasons() == reasons
