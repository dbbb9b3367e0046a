"""Events, metrics, the log, and the end of the process."""

import json
import signal

import pytest

from tests.rig import GENERATION, holds_for, objects, wait_for

PATIENT = {"timeout": "10s"}

FRESH = "there is no saved state, so we start afresh"


def wait_for_more_probes(operator, name):
    before = operator.metrics().probes(name)
    wait_for(lambda: operator.metrics().probes(name) >= before + 3)


def story(cluster, service):
    return [(event["type"], event["reason"]) for event in cluster.events(service)]


def test_each_episode_has_one_event_on_the_real_object(cluster, namespace, gateway, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator(probe=PATIENT)
    episode = [("Warning", "RouteError"), ("Normal", "Recovered")]

    for count in (1, 2):
        gateway.when().reply(500)
        wait_for(lambda: operator.serving("chat"), equals="down")
        wait_for_more_probes(operator, "chat")
        gateway.mend()
        wait_for(lambda: story(cluster, service), equals=episode * count)

    subject = {"kind": "LLMInferenceService", "namespace": namespace, "name": "chat"}
    subject |= {"apiVersion": service["apiVersion"], "uid": service["metadata"]["uid"]}
    for event in cluster.events(service):
        assert event["regarding"] == subject
        assert event["metadata"]["namespace"] == namespace


def test_an_engine_that_recovers_under_diagnosis_does_not_put_the_blame_on_the_gateway(
    cluster, namespace, gateway, engine, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    for server in (gateway, engine):
        server.when().reply(500)
    operator = start_operator(probe=PATIENT)
    wait_for(lambda: operator.findings("chat", layer="engine"))

    async def recover(_):
        gateway.mend()
        engine.mend()

    engine.when(suffix=GENERATION).handle(recover)

    wait_for(lambda: cluster.events(service, "Recovered"))
    assert [event["note"] for event in cluster.events(service) if "[gateway]" in event["note"]] == []


def test_a_fault_that_really_moves_gets_an_event_for_its_new_layer(
    cluster, namespace, gateway, engine, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    for server in (gateway, engine):
        server.when().reply(500)
    operator = start_operator(probe=PATIENT)
    wait_for(lambda: operator.findings("chat", layer="engine"))

    engine.mend()

    wait_for(
        lambda: [event["note"].split()[0] for event in cluster.events(service)][-2:],
        equals=["[engine]", "[gateway]"],
    )


def test_what_we_cannot_tell_is_a_normal_event_with_no_recovery(cluster, namespace, gateway, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when().reply(403)
    operator = start_operator(probe=PATIENT)

    wait_for(lambda: story(cluster, service), equals=[("Normal", "ProbeUnauthorized")])
    assert operator.serving("chat") == "unknown"

    gateway.mend()

    wait_for(lambda: operator.serving("chat"), equals="ok")
    holds_for(lambda: story(cluster, service), 2, equals=[("Normal", "ProbeUnauthorized")])


def test_a_restart_carries_on_the_episode(cluster, namespace, gateway, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when().reply(500)
    first = start_operator(probe=PATIENT)
    wait_for(lambda: cluster.events(service))
    first.stop()

    start_operator(probe=PATIENT)

    wait_for(lambda: [event.get("series", {}).get("count") for event in cluster.events(service)], equals=[2])
    gateway.mend()
    wait_for(lambda: story(cluster, service), equals=[("Warning", "RouteError"), ("Normal", "Recovered")])


def test_a_deleted_object_leaves_no_series_no_probe_and_no_recovery(
    cluster, namespace, gateway, start_operator
):
    doomed = cluster.apply(*objects.llm_stack(namespace, "doomed"))
    cluster.apply(*objects.llm_stack(namespace, "kept"))
    gateway.when(model="doomed").reply(500)
    operator = start_operator(probe=PATIENT)
    wait_for(lambda: cluster.events(doomed))
    assert operator.reasons("doomed") == ["RouteError"]

    cluster.delete(doomed)

    wait_for(lambda: operator.serving("doomed"), equals=None)
    assert "doomed" not in operator.metrics().text
    wait_for_more_probes(operator, "kept")
    requests = len(gateway.seen(model="doomed"))
    wait_for_more_probes(operator, "kept")
    assert len(gateway.seen(model="doomed")) == requests
    assert story(cluster, doomed) == [("Warning", "RouteError")]


def test_the_log_has_one_json_line_for_each_change_of_verdict(cluster, namespace, gateway, start_operator):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    # A fork would hide whatever its imports print.
    operator = start_operator(probe=PATIENT, forked=False)

    for change, state in (
        (gateway.mend, "ok"),
        (lambda: gateway.when().reply(500), "down"),
        (gateway.mend, "ok"),
    ):
        change()
        wait_for(lambda: operator.serving("chat"), equals=state)
        wait_for_more_probes(operator, "chat")
    operator.stop()

    lines = [json.loads(line) for line in operator.output().splitlines()]
    assert [(line["level"], line["message"], line.get("serving")) for line in lines] == [
        ("INFO", "started", None),
        ("INFO", FRESH, None),
        ("INFO", "verdict", "ok"),
        ("WARNING", "verdict", "down"),
        ("INFO", "verdict", "ok"),
        ("INFO", "stopped", None),
    ]
    assert all(line["time"] for line in lines)
    assert (lines[3]["subject"]["namespace"], lines[3]["subject"]["name"]) == (namespace, "chat")
    assert [finding["reason"] for finding in lines[3]["findings"]] == ["RouteError"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_ends_it_cleanly_while_a_probe_hangs(cluster, namespace, gateway, start_operator, number):
    cluster.apply(*objects.llm_stack(namespace, "chat", annotations={"llm-health/timeout": "5m"}))
    hang = gateway.when().hang()
    operator = start_operator(forked=False)
    wait_for(lambda: hang.hits)

    operator.signal(number)

    assert operator.wait(5) == 0
    said = [json.loads(line)["message"] for line in operator.output().splitlines()]
    assert said == ["started", FRESH, "stopped"]
