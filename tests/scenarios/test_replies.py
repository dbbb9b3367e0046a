"""What the operator makes of each kind of reply: one service for each, all before one operator."""

import itertools
from datetime import timedelta

import pytest
from aiohttp import web

from tests.rig import GENERATION, Authority, Engine, Gateway, objects, wait_for
from tests.rig.scene import Scene

CHAT, COMPLETION = "/chat/completions", "/v1/completions"
NULL_CONTENT = {
    "choices": [{"message": {"content": None}, "finish_reason": "length"}],
    "usage": {"completion_tokens": 1},
}
HEADER = "X-Gateway-Model-Name"
DAY = timedelta(days=1)


def error(message):
    return {"error": {"message": message}}


def in_turn(statuses):
    """None is a healthy answer, as is every one after the last."""
    coming = iter(statuses)

    async def handler(_):
        return (status := next(coming, None)) and web.Response(status=status)

    return handler


# name: what its route does. `when` is the server's, narrowed to that service's generations.
FAULTS = {
    "html": lambda when: when().reply(200, "<html>Sign in</html>"),
    "error-object": lambda when: when().reply(200, error("EngineCore died")),
    "error-event": lambda when: when().stream(error("EngineCore died")),
    "headers-only": lambda when: when().hang_after_headers(),
    "reasoning": lambda when: when().reply(200, NULL_CONTENT),
    "floor": lambda when: when(where=lambda r: r.json["max_tokens"] < 16).reply(
        400, error("Invalid 'max_tokens': integer below minimum value. Expected a value >= 16")
    ),
    "renamed-limit": lambda when: when(where=lambda r: "max_tokens" in r.json).reply(
        400, error("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead")
    ),
    "no-template": lambda when: when(suffix=CHAT).reply(400, error("you must provide a chat template")),
    "lost-adapter": lambda when: when(model="sql").reply(404, error("The model `sql` does not exist.")),
    "plain-404": lambda when: when().reply(404, "route not found"),
    "one-failure": lambda when: when().handle(in_turn([None, None, 500])),
    "flaky": lambda when: when().handle(in_turn(itertools.cycle([None, 500, 500]))),
    "no-token": lambda when: when().reply(401),
    "forbidden": lambda when: when().reply(403),
    "throttled": lambda when: when().reply(429, "slow down"),
    "slow": lambda when: when().delay(5),
}
OPTIONS = {
    "headers-only": {"annotations": {"llm-health/timeout": "2s"}},
    "lost-adapter": {"adapters": ["sql"]},
    "not-ready": {"ready": False, "annotations": {"llm-health/startup": "1s"}},
    "header-policy": {},
    "annotated": {"annotations": {"llm-health/model": "granite", "llm-health/task": "rerank"}},
}
# Those that serve something else than their spec shows.
ENGINES = {
    "embedding": Engine(["embedding"], endpoints=["/v1/embeddings"]),
    "speech": Engine(["speech"], endpoints=["/v1/audio/transcriptions"]),
    "annotated": Engine(["granite"], endpoints=["/v1/rerank"]),
}
CERTIFICATES = {
    "untrusted": {},
    "expired": {"age": 90 * DAY, "left": -DAY},
    "expiring": {"age": 88 * DAY, "left": 2 * DAY},
}
# name: the state, the reason, and words of its one Event
FINDINGS = {
    "html": ("down", "RouteBadResponse", "HTML"),
    "error-object": ("down", "RouteBadResponse", "EngineCore died"),
    "error-event": ("down", "RouteBadResponse", "EngineCore died"),
    "headers-only": ("down", "RouteTimeout", "answered 200, then gave no output"),
    "lost-adapter": ("degraded", "ModelNotServed", "for adapter sql"),
    "plain-404": ("down", "RouteError", "route not found"),
    "flaky": ("degraded", "RouteFlaky", "For example, POST"),
    "no-token": ("unknown", "ProbeUnauthorized", "ServiceAccount llm-health-probe"),
    "forbidden": ("unknown", "ProbeUnauthorized", "ServiceAccount llm-health-probe"),
    "throttled": ("unknown", "ProbeThrottled", "backing off"),
    "slow": ("degraded", "RouteSlow", "longer than 4s"),
    "untrusted": ("unknown", "ProbeUntrusted", "extraCA"),
    "speech": ("unknown", "ProbeUnsupported", "llm-health/task"),
    "expired": ("down", "TLSInvalid", "has expired"),
    "not-ready": ("ok", "StartupStalled", "MinimumReplicasUnavailable"),
}
HEALTHY = [
    *("reasoning", "floor", "renamed-limit", "no-template", "embedding", "one-failure"),
    *("header-policy", "annotated", "expiring"),
]


def when_for(scene, name):
    return lambda suffix=GENERATION, **match: scene.gateway.when(route=name, suffix=suffix, **match)


def requests(scene, name, **match):
    return scene.gateway.seen(route=name, **match)


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    cluster, directory = shared_cluster("own"), tmp_path_factory.mktemp("replies")
    trusted, stranger = Authority(directory / "trusted"), Authority(directory / "stranger")
    rules = []
    probe = {"timeout": "20s", "slow": "4s", "caFile": trusted.ca_file, "tokensOverHTTP": True}
    with Scene(cluster, directory, probe=probe | {"connectTo": rules}) as scene:
        for name, life in CERTIFICATES.items():
            host, authority = f"{name}.example.com", stranger if name == "untrusted" else trusted
            server = scene.enter_context(Gateway(cluster, certificate=authority.issue(host, **life)))
            rules.append({"from": host, "to": server.address})
            via = objects.gateway(scene.namespace, f"{name}-gateway", host=host, scheme="https")
            cluster.apply(via, *objects.llm_stack(scene.namespace, name, via=via))
        scene.gateway.engines |= ENGINES
        for name in FAULTS | OPTIONS | ENGINES:
            stack = objects.llm_stack(scene.namespace, name, age=600, **OPTIONS.get(name, {}))
            cluster.apply(*(objects.one_way(stack) if name == "flaky" else stack))
        for name, arrange in FAULTS.items():
            arrange(when_for(scene, name))
        scene.gateway.when(route="header-policy", where=lambda request: HEADER in request.headers).reply(403)
        scene.start_operator()
        yield scene


def verdict(scene, name):
    metrics = scene.operator.metrics()
    return metrics.serving(name), metrics.reasons(name)


def assert_never_had_a_finding(scene, name):
    verdicts = [line for line in scene.operator.logs(message="verdict") if line["subject"]["name"] == name]
    assert verdicts
    assert [line for line in verdicts if line["findings"]] == []
    assert scene.events(name) == []


@pytest.mark.parametrize("name", FINDINGS)
def test_a_reply_gets_its_verdict_and_one_event(scene, name):
    state, reason, words = FINDINGS[name]
    wait_for(lambda: verdict(scene, name), 90, equals=(state, [reason]))
    events = sorted(wait_for(lambda: scene.events(name)), key=lambda event: event["eventTime"])
    # All start at once, so a diagnosis may be late. Its layer then gets an Event of its own.
    *before, event = events
    assert [(each["reason"], each["note"].split()[0]) for each in before] in ([], [(reason, "[unknown]")])
    is_ours = state == "unknown"
    assert (event["reason"], event["type"]) == (
        reason,
        "Normal" if is_ours and name != "untrusted" else "Warning",
    )
    assert words in event["note"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_shape_raises_no_alarm(scene, name):
    wait_for(lambda: scene.operator.metrics().probes(name, outcome="success") >= 6, 60)
    assert verdict(scene, name) == ("ok", [])
    assert_never_had_a_finding(scene, name)


def test_the_shapes_that_pass_were_really_met(scene):
    wait_for(lambda: scene.operator.metrics().probes("one-failure", outcome="failure"), equals=1)
    assert scene.gateway.seen(
        method="POST", headers={HEADER: f"publishers/{scene.namespace}/models/header-policy"}
    )
    assert {(r.path.rpartition("/")[2], r.model) for r in requests(scene, "annotated", method="POST")} == {
        ("rerank", "granite")
    }


def test_outages_that_keep_coming_back_stay_one_event(scene):
    wait_for(lambda: verdict(scene, "flaky"), 60, equals=("degraded", ["RouteFlaky"]))
    before = scene.operator.metrics().probes("flaky")
    wait_for(lambda: scene.operator.metrics().probes("flaky") >= before + 9, 60)
    # A layer that is found later gets an Event of its own.
    events = sorted((event["reason"], event["note"].split()[0]) for event in scene.events("flaky"))
    assert [each for each in events if each != ("RouteFlaky", "[unknown]")] in (
        [],
        [("RouteFlaky", "[gateway]")],
    )
    assert 0 < len(events) == len(set(events))


def test_a_certificate_near_its_end_is_the_gateways_finding(scene):
    wait_for(lambda: scene.operator.reasons("expiring-gateway"), equals=["CertificateExpiring"])


def test_the_task_and_the_name_are_kept_until_the_spec_changes(scene):
    service, *children = objects.llm_stack(scene.namespace, "kept")
    service["status"]["addresses"] = [{"url": service["status"]["url"]}]
    scene.gateway.engines["kept"] = Engine(["first"])
    scene.cluster.apply(service, *children)
    wait_for(lambda: verdict(scene, "kept"), equals=("ok", []))
    # Its workload may reach us later, and what we learnt before that is dropped.
    wait_for(lambda: scene.operator.metrics().probes("kept", outcome="success") >= 4, 60)

    scene.gateway.engines["kept"] = Engine(["second", "first"])
    # It is the engine that refuses, whether a request came by the route or not.
    at_its_engine = scene.gateway.when(suffix=CHAT, where=lambda r: r.forward and "kept" in r.forward.backend)
    at_its_engine.reply(400, error("you must provide a chat template"))
    wait_for(lambda: verdict(scene, "kept"), 60, equals=("down", ["RouteError"]))
    assert {request.model for request in requests(scene, "kept", method="POST")} == {"first"}

    service["spec"]["replicas"] = 2
    scene.cluster.apply(service)
    wait_for(lambda: verdict(scene, "kept"), 60, equals=("ok", []))
    assert requests(scene, "kept", suffix=COMPLETION, model="second")


def test_a_service_that_may_scale_to_zero_is_only_asked_for_its_models(scene):
    service, *children = objects.llm_stack(scene.namespace, "sleepy")
    del service["spec"]["replicas"]
    service["spec"]["scaling"] = {"maxReplicas": 2, "keda": {"idleReplicaCount": 0}}
    scene.cluster.apply(service, *children)
    wait_for(lambda: scene.operator.metrics().probes("sleepy") >= 3)
    assert verdict(scene, "sleepy") == ("unknown", [])
    assert requests(scene, "sleepy", method="GET")
    assert scene.gateway.seen(model="sleepy") == []


def test_503s_just_after_it_turns_ready_are_no_finding(cluster, namespace, gateway, start_operator):
    # With a threshold of 1, the first 503 that counted would open a finding.
    operator = start_operator(probe={"interval": "10m", "timeout": "20s", "failureThreshold": 1})
    gateway.when(suffix=GENERATION).reply(503, "no healthy upstream")
    for name, age in (("just-ready", 0), ("long-ready", 3600)):
        # Or its one probe could come before its status does.
        stack = objects.llm_stack(namespace, name, age=age, annotations={"llm-health/probe": "false"})
        cluster.apply(*reversed(stack))
        cluster.patch(stack[0], {"metadata": {"annotations": None}})
    wait_for(lambda: operator.reasons("long-ready"), equals=["RouteError"])
    wait_for(lambda: operator.metrics().probes("just-ready"))
    assert operator.reasons("just-ready") == []
