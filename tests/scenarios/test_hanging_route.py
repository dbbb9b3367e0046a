"""A route that takes a request and never answers, whatever the status says."""

import pytest

from tests.rig import GENERATION, holds_for, objects, wait_for

IMPATIENT = {"llm-health/timeout": "2s"}


@pytest.mark.every_crd_set
def test_a_ready_service_whose_completions_hang_is_down_until_mended(
    cluster, namespace, gateway, start_operator
):
    hung = cluster.apply(*objects.llm_stack(namespace, "hung", model="granite", annotations=IMPATIENT))
    healthy = cluster.apply(*objects.llm_stack(namespace, "healthy"))
    gateway.when(suffix=GENERATION, model="granite").hang()
    operator = start_operator(probe={"timeout": "10s"})

    wait_for(lambda: operator.serving("hung"), 60, equals="down")
    metrics = operator.metrics()
    assert [(f["name"], f["reason"], f["severity"]) for f in metrics.findings()] == [
        ("hung", "RouteTimeout", "critical")
    ]
    assert metrics.value("llmhealth_serving_up", name="hung") == 0
    assert metrics.value("llmhealth_serving_up", name="healthy") == 1
    assert metrics.reconcile("hung") == "ok"
    assert gateway.seen(method="POST", route="hung", host="llm.example.com", model="granite")

    wait_for(lambda: cluster.events(hung))
    described = cluster.kubectl("describe", "llmisvc", "hung", "-n", namespace)
    [line] = [line for line in described.splitlines() if "RouteTimeout" in line]
    assert line.split()[:2] == ["Warning", "RouteTimeout"]
    assert "though its status says Ready" in line

    gateway.mend()
    wait_for(lambda: operator.serving("hung"), 60, equals="ok")
    assert operator.reasons() == []
    wait_for(lambda: [e["reason"] for e in cluster.events(hung)], equals=["RouteTimeout", "Recovered"])
    assert cluster.events(healthy) == []


@pytest.mark.every_crd_set
def test_an_old_silent_service_is_down_to_an_operator_that_has_just_started(
    cluster, namespace, gateway, start_operator
):
    _, *once_available = objects.llm_stack(namespace, "old")
    old = cluster.apply(objects.llm_service(namespace, "old", ready=False), *once_available)
    cluster.apply(
        *objects.llm_stack(namespace, "new", ready=False, annotations={"llm-health/startup": "10m"})
    )
    gateway.when().hang()
    # The API server alone sets an object's creation time, so it has to grow old for real.
    wait_for(lambda: objects.ago(5) >= old["metadata"]["creationTimestamp"])
    operator = start_operator(stuck={"startup": "4s"})

    wait_for(lambda: operator.serving("old"), 60, equals="down")
    assert "RouteTimeout" in operator.reasons("old")
    assert {line["subject"]["name"] for line in operator.logs(serving="starting")} == {"new"}
    assert (operator.serving("new"), operator.reasons("new")) == ("starting", [])


def test_probes_that_hang_delay_no_other(cluster, namespace, gateway, start_operator):
    # More than the 100 connections to which an HTTP client's pool is commonly limited.
    hung = {f"hung-{number}" for number in range(110)}
    for name in hung:
        service = objects.llm_service(namespace, name, annotations={"llm-health/timeout": "5m"})
        cluster.apply(service, objects.http_route(service))
    cluster.apply(*objects.llm_stack(namespace, "healthy"))
    gateway.when(route="hung-*").hang()
    operator = start_operator(probe={"timeout": "10s"})
    wait_for(
        lambda: hung - {request.route.partition("/")[2] for request in gateway.requests}, 60, equals=set()
    )

    before = operator.metrics().probes("healthy", outcome="success")
    wait_for(lambda: operator.metrics().probes("healthy", outcome="success") >= before + 3)

    counts = operator.metrics().samples("llmhealth_probes_total")
    assert {sample.labels["name"] for sample in counts if sample.value} == {"healthy"}
    holds_for(lambda: operator.serving("healthy"), 1, equals="ok")
