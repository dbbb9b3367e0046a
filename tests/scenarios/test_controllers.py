"""Controllers and their webhooks, on a cluster that each test finds healthy and leaves so."""

import secrets

import pytest

from tests.rig import Cluster, crds, holds_for, objects, wait_for
from tests.rig.cluster import OPERATOR_USER
from tests.rig.permissions import audited_operator

CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}
NO_PROBES = {"enabled": False}
DAY = 86400

MANAGER = objects.controller_deployment("kserve")
SERVER = objects.webhook_service("kserve")
ENDPOINTS = objects.endpoint_slice(SERVER)
WEBHOOK = objects.webhook_configuration(SERVER)
# Its Service never exists, and the API server would pass it by.
OPTIONAL_WEBHOOK = objects.webhook_configuration(
    objects.webhook_service("kserve", "absent"), kind="Mutating", failure_policy="Ignore"
)
SERVICES_CRD = crds.reference(crds.SERVICES)


def healthy_platform():
    """The Deployment is last, since its change is what sends the operator to look at the rest."""
    pod = objects.pod(MANAGER, age=DAY)
    return [SERVER, ENDPOINTS, WEBHOOK, OPTIONAL_WEBHOOK, objects.lease("kserve"), pod, MANAGER]


def put(cluster, *bodies):
    """Like `apply`, for pods too, whose spec cannot be replaced."""
    for body in bodies:
        if body["kind"] == "Pod" and cluster.get(body):
            cluster.delete(body)
        cluster.apply(body)


@pytest.fixture(scope="module")
def own_cluster(tools, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("controllers")) as cluster:
        cluster.apply(objects.namespace("kserve"), *healthy_platform())
        yield cluster


@pytest.fixture(scope="module")
def operator(own_cluster, tmp_path_factory):
    with audited_operator(own_cluster, tmp_path_factory.mktemp("operator"), probe=NO_PROBES) as operator:
        yield operator.wait_ready()


@pytest.fixture
def cluster(own_cluster, operator):
    yield own_cluster
    for service in own_cluster.list("serving.kserve.io/v1alpha2", "LLMInferenceService"):
        own_cluster.delete(service)
    put(own_cluster, *healthy_platform())
    wait_for(operator.reasons, equals=[])
    # An Event that came late would be taken for the next test's.
    for subject in (MANAGER, WEBHOOK):
        wait_for(lambda subject=subject: reasons(own_cluster, subject)[-1:] in ([], ["Recovered"]))
    for event in own_cluster.list("v1", "Event"):
        own_cluster.delete(event)


@pytest.fixture
def check(cli, cluster):
    return lambda: cli("check", "-A", "-o", "json", cluster=cluster, probe=NO_PROBES)


def reasons(cluster, body):
    return [event["reason"] for event in cluster.events(body)]


def waiting(name):
    service = objects.llm_service("default", name)
    del service["status"]
    return service


def restart(cluster):
    template = {"metadata": {"annotations": {"example.com/restart": secrets.token_hex(4)}}}
    cluster.patch(MANAGER, {"spec": {"template": template}})


def at_zero():
    return [objects.controller_deployment("kserve", replicas=0)]


def looping():
    return [objects.pod(MANAGER, **CRASHING), objects.controller_deployment("kserve", ready=0)]


def leaderless():
    return [objects.lease("kserve", duration=15, age=600)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (at_zero, "It is scaled to zero replicas"),
        (looping, "It restarts in a loop: pod llmisvc-controller-manager-1 has restarted 4 times"),
        (leaderless, "its Lease llminferenceservice-kserve-controller-manager lapsed"),
    ],
)
def test_a_dead_controller_is_one_finding_that_those_who_wait_name(cluster, operator, fault, words):
    put(cluster, *fault())
    services = [cluster.create(waiting(name)) for name in ("one", "two")]

    wait_for(operator.reasons, equals=["ControllerDown", "ReconcileNotObserved", "ReconcileNotObserved"])
    assert {(f["severity"], f["layer"]) for f in operator.findings()} == {("warning", "controller")}
    [event] = wait_for(lambda: cluster.events(MANAGER))
    assert words in event["note"]
    for service in services:
        [event] = wait_for(lambda service=service: cluster.events(service))
        assert "Deployment kserve/llmisvc-controller-manager, which is down" in event["note"]

    put(cluster, *healthy_platform())

    wait_for(lambda: reasons(cluster, MANAGER), equals=["ControllerDown", "Recovered"])


def test_a_lease_that_was_handed_back_has_not_lapsed(cluster, operator):
    cluster.apply(objects.lease("kserve", holder="", duration=1))
    mark = cluster.audit.mark()
    restart(cluster)

    wait_for(lambda: [r for r in cluster.audit.requests(OPERATOR_USER, mark) if r.resource == "leases"])
    cluster.create(waiting("chat"))

    wait_for(operator.reasons, equals=["ReconcileNotObserved"])
    holds_for(operator.reasons, 4, equals=["ReconcileNotObserved"])


def test_a_controller_older_than_a_crd_is_to_be_restarted(cluster, operator):
    failing = {"SchedulerWorkloadReady": ("SchedulerReconcileError", 'no matches for kind "InferencePool"')}
    service = cluster.apply(*objects.llm_stack("default", "chat", scheduler=True, failing=failing))

    [event] = wait_for(lambda: cluster.events(service))

    assert f"The CRD {crds.POOLS} is newer than the controller's pod" in event["note"]
    assert event["note"].endswith("kubectl rollout restart -n kserve deployment/llmisvc-controller-manager")
    assert operator.reasons() == ["ReconcileFailing"]


def test_payload_processing_that_exits_shows_which_crds_it_needs(private_cluster, start_operator):
    """A CRD that is removed is a finding in itself, so this takes a cluster that never had them."""
    needed = [crds.MODELS, crds.PROVIDERS]
    cluster = private_cluster(without=needed)
    carrier = objects.controller_deployment("ingress", "payload-processing")
    cluster.apply(carrier, objects.pod(carrier))
    operator = start_operator(cluster, probe=NO_PROBES)
    holds_for(operator.reasons, 3, equals=[])  # An older build runs without them.

    put(cluster, objects.pod(carrier, last_run=121, **CRASHING))
    cluster.apply(objects.controller_deployment("ingress", "payload-processing", ready=0))

    wait_for(operator.reasons, equals=["CRDMissing", "CRDMissing", "ControllerDown"])
    assert {(f["severity"], f["layer"]) for f in operator.findings()} == {("critical", "crd")}
    for name in needed:
        [event] = wait_for(lambda name=name: cluster.events(crds.reference(name)))
        assert "ingress/payload-processing exits without it, and then all inference" in event["note"]

    cluster.install_crds(*needed)

    # Until the kubelet's next try it still loops, and no CRD is to blame for that.
    wait_for(lambda: [f["layer"] for f in operator.findings()], equals=["controller"])

    put(cluster, objects.pod(carrier), carrier)

    wait_for(lambda: reasons(cluster, carrier), equals=["ControllerDown", "ControllerDown", "Recovered"])
    wait_for(lambda: reasons(cluster, crds.reference(crds.MODELS)), equals=["CRDMissing", "Recovered"])


def test_an_admission_webhook_without_its_service_explains_what_waits(cluster, operator, check):
    cluster.apply(*objects.llm_stack("default", "settled"))
    cluster.delete(SERVER)

    result = check()
    assert result.code == 1
    assert [target["name"] for target in result.json["targets"]] == ["settled"]
    assert [finding["reason"] for finding in result.json["findings"]] == ["WebhookUnavailable"]

    service = cluster.create(waiting("chat"))

    wait_for(operator.reasons, equals=["ReconcileNotObserved", "WebhookUnavailable"])
    [event] = wait_for(lambda: cluster.events(WEBHOOK))
    assert "admission webhook cannot answer: the Service kserve/webhook does not exist" in event["note"]
    wait_for(lambda: {finding["layer"] for finding in operator.findings()}, equals={"webhook"})
    wait_for(lambda: any(WEBHOOK["metadata"]["name"] in event["note"] for event in cluster.events(service)))

    cluster.apply(SERVER)

    wait_for(lambda: reasons(cluster, WEBHOOK), equals=["WebhookUnavailable", "Recovered"])


def test_a_dead_controllers_webhook_is_no_second_finding_until_the_controller_is_back(cluster, operator):
    cluster.apply(objects.endpoint_slice(SERVER, ready=False), *at_zero())

    [event] = wait_for(lambda: cluster.events(MANAGER))
    assert "writes that pass its webhooks may be refused" in event["note"]
    holds_for(operator.reasons, 3, equals=["ControllerDown"])

    cluster.apply(MANAGER)

    [event] = wait_for(lambda: cluster.events(WEBHOOK))
    assert "the Service kserve/webhook has no ready endpoint" in event["note"]
    wait_for(operator.reasons, equals=["WebhookUnavailable"])


def test_a_dead_conversion_webhook_hides_neither_the_crd_nor_its_objects(cluster, operator, check, cleanup):
    converter = objects.webhook_service("kserve", "converter")
    service = cluster.apply(*objects.llm_stack("default", "chat"))
    cluster.patch(SERVICES_CRD, objects.conversion(converter))
    cleanup.callback(cluster.patch, SERVICES_CRD, objects.conversion(None))
    restart(cluster)

    [event] = wait_for(lambda: cluster.events(SERVICES_CRD, "WebhookUnavailable"))
    assert "conversion webhook cannot answer: the Service kserve/converter does not exist" in event["note"]
    holds_for(operator.reasons, 2, equals=["WebhookUnavailable"])
    assert operator.reconcile("chat") == "ok"
    result = check()
    assert [target["name"] for target in result.json["targets"]] == ["chat"]
    assert [finding["reason"] for finding in result.json["findings"]] == ["WebhookUnavailable"]

    # The API server's cache converts every stored object unasked, so none is left once the Service exists.
    cluster.delete(service)
    cluster.apply(converter)
    cleanup.callback(cluster.delete, converter)

    [finding] = check().json["findings"]
    assert "the Service kserve/converter has no ready endpoint" in finding["message"]

    cluster.apply(objects.endpoint_slice(converter))

    wait_for(lambda: reasons(cluster, SERVICES_CRD), equals=["WebhookUnavailable", "Recovered"])


def test_a_healthy_cluster_costs_only_watches_and_discovery(cluster, operator):
    cluster.apply(*objects.llm_stack("default", "chat", scheduler=True))
    wait_for(lambda: operator.reconcile("chat"), equals="ok")

    def reads(mark):
        requests = cluster.audit.requests(OPERATOR_USER, mark)
        return {each.resource for each in requests if each.resource and each.verb != "watch"}

    def stays_quiet(seconds):
        mark = cluster.audit.mark()
        holds_for(lambda: reads(mark), seconds, equals=set())
        return True

    mark = cluster.audit.mark()
    restart(cluster)
    evidence = {"pods", "leases", "validatingwebhookconfigurations", "services", "endpointslices"}
    wait_for(lambda: evidence <= reads(mark))
    wait_for(lambda: stays_quiet(2))

    # Longer than any evidence is kept, even unused.
    assert stays_quiet(10)
    assert operator.reasons() == []
