"""CRDs that are absent, arrive late or vanish."""

import pytest

from tests.rig import crds, objects, wait_for

EXTERNAL = [crds.MODELS, crds.PROVIDERS]
PATIENT = {"timeout": "10s"}


def missing(operator):
    return sorted(finding["name"] for finding in operator.findings(reason="CRDMissing"))


def reasons(cluster, crd):
    return [event["reason"] for event in cluster.events(crds.reference(crd))]


def wait_for_more_probes(operator, name):
    before = operator.metrics().probes(name, outcome="success")
    wait_for(lambda: operator.metrics().probes(name, outcome="success") >= before + 2)


@pytest.mark.every_crd_set
def test_required_crds_are_reported_until_installed_while_probes_go_on(
    cluster, namespace, remove_crds, start_operator
):
    remove_crds(*EXTERNAL)
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator(requiredCRDs=[crds.SERVICES, *EXTERNAL], probe=PATIENT)

    wait_for(lambda: missing(operator), equals=EXTERNAL)
    wait_for_more_probes(operator, "chat")
    metrics = operator.metrics()
    assert metrics.serving("chat") == "ok"
    assert [(f["severity"], f["layer"]) for f in metrics.findings()] == [("warning", "crd")] * 2
    for crd in EXTERNAL:
        assert metrics.value("llmhealth_crd_installed", crd=crd) == 0
        [event] = wait_for(lambda crd=crd: cluster.events(crds.reference(crd)))
        assert (event["type"], event["reason"]) == ("Warning", "CRDMissing")
        assert event["metadata"]["namespace"] == "default"
        assert crd in event["note"]

    cluster.install_crds(*EXTERNAL)

    wait_for(operator.reasons, 30, equals=[])
    for crd in EXTERNAL:
        assert operator.metrics().value("llmhealth_crd_installed", crd=crd) == 1
        wait_for(lambda crd=crd: reasons(cluster, crd), equals=["CRDMissing", "Recovered"])


def test_it_starts_with_no_crd_and_picks_up_those_installed_later(private_cluster, start_operator):
    cluster = private_cluster(without=crds.ALL)
    operator = start_operator(cluster, probe=PATIENT)

    wait_for(lambda: missing(operator), equals=[crds.SERVICES])
    assert operator.reasons() == ["CRDMissing"]
    assert operator.get("/healthz").status == 200

    cluster.install_crds(crds.GATEWAYS, crds.ROUTES, crds.SERVICES)
    cluster.apply(objects.gateway(), objects.namespace("llm"), *objects.llm_stack("llm", "chat"))

    wait_for(lambda: operator.serving("chat"), 30, equals="ok")
    wait_for(operator.reasons, equals=[])
    assert operator.metrics().value("llmhealth_watch_up", resource=crds.SERVICES) == 1


def test_a_deleted_crd_is_reported_and_the_other_kinds_go_on(private_cluster, start_operator):
    cluster = private_cluster()
    provider = objects.external_provider("llm", "openai")
    cluster.apply(objects.namespace("llm"), provider)
    operator = start_operator(cluster, probe=PATIENT)
    wait_for(lambda: operator.reconcile("openai"), equals="ok")

    cluster.remove_crds(crds.PROVIDERS)

    wait_for(lambda: missing(operator), 30, equals=[crds.PROVIDERS])
    [event] = wait_for(lambda: cluster.events(crds.reference(crds.PROVIDERS), "CRDMissing"))
    assert "vanished" in event["note"]
    wait_for(lambda: operator.reconcile("openai"), equals=None)
    cluster.apply(*objects.llm_stack("llm", "chat"))
    wait_for(lambda: operator.serving("chat"), equals="ok")
    assert operator.reasons() == ["CRDMissing"]

    cluster.install_crds(crds.PROVIDERS)
    cluster.apply(provider)

    wait_for(lambda: operator.reconcile("openai"), 30, equals="ok")
    wait_for(lambda: reasons(cluster, crds.PROVIDERS), equals=["CRDMissing", "Recovered"])
    assert operator.reasons() == []
