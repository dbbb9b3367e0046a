"""Annotations and settings that make the operator say less."""

from tests.rig import holds_for, objects, wait_for

PATIENT = {"timeout": "10s"}


def test_a_silenced_outage_is_in_the_metrics_and_gets_its_event_when_the_silence_ends(
    cluster, namespace, gateway, start_operator
):
    silence = {"llm-health/silence-until": objects.ago(-3600)}
    service = cluster.apply(*objects.llm_stack(namespace, "chat", annotations=silence))
    gateway.when().reply(500)
    operator = start_operator(probe=PATIENT)

    wait_for(lambda: operator.serving("chat"), equals="down")
    assert operator.metrics().value("llmhealth_silenced", name="chat") == 1
    holds_for(lambda: cluster.events(service), 1, equals=[])

    cluster.patch(service, {"metadata": {"annotations": {"llm-health/silence-until": objects.ago(-1)}}})
    wait_for(lambda: cluster.events(service, "RouteError"))
    assert operator.metrics().value("llmhealth_silenced", name="chat") is None


def test_a_malformed_annotation_is_reported_and_ignored(cluster, namespace, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat", annotations={"llm-health/probe": "nope"}))
    operator = start_operator(probe=PATIENT)

    [event] = wait_for(lambda: cluster.events(service, "AnnotationInvalid"))
    assert "llm-health/probe" in event["note"]
    wait_for(lambda: operator.serving("chat"), equals="ok")


def test_with_events_off_an_outage_writes_nothing(cluster, namespace, gateway, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when().reply(500)
    operator = start_operator(probe=PATIENT, events={"enabled": False})

    wait_for(lambda: operator.serving("chat"), equals="down")
    holds_for(lambda: cluster.events(service), 1, equals=[])
