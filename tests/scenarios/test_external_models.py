"""External models: free probes by default, and billed ones within a limit when they are allowed."""

import pytest

from tests.rig import Server, holds_for, objects, wait_for
from tests.rig.objects.external import PATHS
from tests.rig.scene import Scene
from tests.scenarios.verdicts import history, probed, reaches

MODEL = {"group": "inference.opendatahub.io", "kind": "ExternalModel"}
PROVIDER = {"kind": "ExternalProvider"}
LEGACY = {"group": "maas.opendatahub.io"}
KEY = "sk-oai-0123456789abcdef"
LIMIT = 8
NO_CREDIT = {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}}


def add(scene, name, providers=(), **options):
    """A model, its route and its providers. Returns a way to make rules for its requests."""
    model = objects.external_model(scene.namespace, name, providers=providers, **options)
    used = (objects.external_provider(scene.namespace, each) for each in providers or [name])
    scene.cluster.apply(*used, model, objects.http_route(model))
    return lambda **match: scene.gateway.when(route=name, **match)


def add_migrated(scene, name):
    legacy = scene.cluster.apply(objects.legacy_model(scene.namespace, name, target_model="small-1"))
    provider, model = objects.migrated(legacy)
    scene.cluster.apply(provider, model, objects.http_route(legacy), objects.http_route(model))


def requests(scene, name, **match):
    return scene.gateway.seen(route=name, **match)


def start(cluster, directory, **probe):
    (directory / "key").write_text(KEY)
    credentials = [{"hosts": ["llm.example.com"], "namespaces": ["*"], "tokenFile": directory / "key"}]
    probe |= {"timeout": "10s", "credentials": credentials, "tokensOverHTTP": True}
    return Scene(cluster, directory, probe=probe, stuck={"after": "10m"})


# name: the reply to the keyless request
INCONCLUSIVE = {
    "open": (200, {"data": []}),
    "locked": (401, ""),
    "no-list": (404, ""),
    "throttled": (429, "Too Many Requests"),
    "providers-error": (500, {"error": {"message": "no such endpoint"}}),
}


@pytest.fixture(scope="module")
def free(shared_cluster, tmp_path_factory):
    with Server() as closed:
        closed.stop_listening()
        rule = {"from": "closed.example.com", "to": closed.address}
        probe = {"connectTo": [rule], "external": {"interval": "1s"}}
        with start(shared_cluster("own"), tmp_path_factory.mktemp("free"), **probe) as scene:
            for name, reply in INCONCLUSIVE.items():
                add(scene, name)().reply(*reply)
            for api_format in PATHS:
                add(scene, api_format, api_format=api_format)
            add(scene, "annotated", annotations={"llm-health/task": "chat"})
            add(scene, "hung", annotations={"llm-health/timeout": "1s"})().hang()
            scene.outage = add(scene, "gateway-error")().reply(503, "no healthy upstream")
            model = objects.external_model(scene.namespace, "unreachable", providers=["open"])
            scene.cluster.apply(model)
            anywhere = scene.cluster.apply(objects.gateway(scene.namespace, "anywhere", host=None))
            scene.cluster.apply(objects.http_route(model, hostnames=("closed.example.com",), via=anywhere))
            scene.start_operator()
            yield scene


@pytest.mark.parametrize("name", [*INCONCLUSIVE, *PATHS, "annotated"])
def test_a_keyless_answer_proves_nothing_and_is_no_finding(free, name):
    probed(free, name, 4, **MODEL)
    assert (free.operator.serving(name, **MODEL), free.operator.serving(name, **PROVIDER)) == ("unknown",) * 2
    assert history(free, name) == []


@pytest.mark.parametrize(
    ("name", "reason", "layer"),
    [("hung", "RouteTimeout", "unknown"), ("unreachable", "RouteUnreachable", "gateway")],
)
def test_no_answer_is_down(free, name, reason, layer):
    assert f"/{free.namespace}/{name}/v1/models" in reaches(free, name, "down", reason, layer, **MODEL)
    assert history(free, name, **PROVIDER) == []


def test_the_gateways_own_error_is_down_until_it_stops(free):
    reaches(free, "gateway-error", "down", "RouteError", "gateway", **MODEL)
    free.outage.reply(401)
    reaches(free, "gateway-error", "unknown", **MODEL)


def test_by_default_nothing_billable_is_sent_and_no_key(free):
    probed(free, "annotated", 4, **MODEL)
    free.cli("check", "annotated", "-n", free.namespace)
    sent = {
        (r.method, r.path.split("/", 3)[3], r.headers.get("Authorization")) for r in free.gateway.requests
    }
    assert sent == {("GET", "v1/models", None)}


# name: the reply to the billed request, and the finding
REFUSALS = {
    "no-credit": ((429, NO_CREDIT), "ProviderQuotaExhausted"),
    "unpaid": ((402, {"error": {"message": "Payment required"}}), "ProviderQuotaExhausted"),
    "overloaded": ((529, {"error": {"type": "overloaded_error"}}), "ProviderUnavailable"),
    "bad-key": ((401, {"error": {"message": "Incorrect API key"}}), "ProviderUnavailable"),
}
RETIRED = (404, {"error": {"message": "The model small-0 does not exist", "code": "model_not_found"}})
WITHDRAWN = (404, {"type": "error", "error": {"type": "not_found_error", "message": "model: small-0"}})


@pytest.fixture(scope="module")
def billed(shared_cluster, tmp_path_factory):
    external = {"allowBilled": True, "interval": "1s", "dailyLimit": 1000}
    with start(shared_cluster("own"), tmp_path_factory.mktemp("billed"), external=external) as scene:
        for api_format in PATHS:
            add(scene, api_format, api_format=api_format)
        for name, (reply, _) in REFUSALS.items():
            add(scene, name)(method="POST").reply(*reply)
        add(scene, "throttled")(method="POST").reply(429, {"error": {"code": "rate_limit_exceeded"}})
        add(scene, "retired")(method="POST").reply(*RETIRED)
        add(scene, "withdrawn")(method="POST").reply(*WITHDRAWN)
        add(scene, "weighted", providers=["left", "right"])(method="POST").reply(429, NO_CREDIT)
        add(scene, "spared", providers=["no-credit", "messages"])
        add_migrated(scene, "moved")
        legacy = objects.legacy_model(
            scene.namespace, "unmoved", provider="anthropic", target_model="small-1"
        )
        scene.cluster.apply(legacy, objects.http_route(legacy))
        scene.start_operator()
        yield scene


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("openai-chat", {"max_tokens": 1}),
        ("messages", {"max_tokens": 1}),
        ("openai-responses", {"max_output_tokens": 16}),
    ],
)
def test_each_format_gets_its_smallest_request(billed, name, limit):
    reaches(billed, name, "ok", **MODEL)
    reaches(billed, name, "ok", **PROVIDER)
    for request in requests(billed, name, method="POST"):
        assert request.path == f"/{billed.namespace}/{name}{PATHS[name]}"
        assert (limit | {"model": name}).items() <= request.json.items()
        assert request.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("name", REFUSALS)
def test_a_failing_provider_shows_on_itself_and_on_its_model(billed, name):
    verdict = ("down", REFUSALS[name][1], "provider")
    reaches(billed, name, *verdict, **MODEL)
    assert f"Its models fail ({name})" in reaches(billed, name, *verdict, **PROVIDER)
    kinds = ["ExternalModel", "ExternalProvider"]
    wait_for(lambda: sorted(event["regarding"]["kind"] for event in billed.events(name)), equals=kinds)


def test_a_model_with_another_provider_does_not_inherit_the_failure(billed):
    reaches(billed, "no-credit", "down", "ProviderQuotaExhausted", "provider", **PROVIDER)
    reaches(billed, "spared", "ok")


@pytest.mark.parametrize(
    ("name", "verdict", "providers"),
    [
        ("weighted", ("down", "ProviderQuotaExhausted", "provider"), ["left", "right"]),
        ("retired", ("down", "ModelNotServed", "provider"), ["retired"]),
        ("withdrawn", ("down", "ModelNotServed", "provider"), ["withdrawn"]),
        ("throttled", ("unknown", "ProbeThrottled", "unknown"), ["throttled"]),
    ],
)
def test_no_provider_is_blamed_without_proof(billed, name, verdict, providers):
    reaches(billed, name, *verdict, **MODEL)
    holds_for(
        lambda: [history(billed, each, **PROVIDER) for each in providers], 1, equals=[[]] * len(providers)
    )


def test_a_migrated_model_is_probed_once_and_both_kinds_share_the_verdict(billed):
    reaches(billed, "moved", "ok", **LEGACY)
    probed(billed, "moved", 3, outcome="success", **MODEL)
    assert billed.operator.metrics().probes("moved", **LEGACY) == 0
    assert {request.model for request in requests(billed, "moved", method="POST")} == {"moved"}


def test_a_legacy_model_that_has_not_moved_is_probed_itself(billed):
    reaches(billed, "unmoved", "ok")
    assert requests(billed, "unmoved", suffix="/v1/messages", model="small-1")


@pytest.fixture(scope="module")
def limited(shared_cluster, tmp_path_factory):
    external = {"allowBilled": True, "interval": "500ms", "dailyLimit": LIMIT}
    with start(shared_cluster("own"), tmp_path_factory.mktemp("limited"), external=external) as scene:
        add(scene, "fine")
        add(scene, "paused")
        add(scene, "failing")(method="POST").reply(429, NO_CREDIT)
        fussy = add(scene, "fussy")(where=lambda request: "max_tokens" in (request.json or {}))
        fussy.reply(400, {"error": {"message": "Use 'max_completion_tokens' instead"}})
        scene.start_operator()
        yield scene


@pytest.mark.parametrize("name", ["fine", "fussy"])
def test_at_the_limit_a_working_model_is_unknown(limited, name):
    message = reaches(limited, name, "unknown", "ProbeBudgetExhausted", "monitor", **MODEL)
    assert f"its {LIMIT} billed probes" in message
    assert history(limited, name, **MODEL)[0] == ("ok",)
    assert len(requests(limited, name, method="POST")) == LIMIT


def test_at_the_limit_a_down_stays_down(limited):
    wait_for(lambda: len(requests(limited, "failing", method="POST")), 60, equals=LIMIT)
    probed(limited, "failing", limited.operator.metrics().probes("failing") + 6)
    for kind in (MODEL, PROVIDER):
        assert history(limited, "failing", **kind) == [("down", "ProviderQuotaExhausted", "provider")]
    assert len(requests(limited, "failing", method="POST")) == LIMIT


def test_a_pause_in_probing_does_not_renew_the_budget(limited):
    spent = ("unknown", "ProbeBudgetExhausted", "monitor")
    model = objects.external_model(limited.namespace, "paused")
    reaches(limited, "paused", *spent, **MODEL)
    for probe, verdict in (("false", ("unknown",)), (None, spent)):
        limited.cluster.patch(model, {"metadata": {"annotations": {"llm-health/probe": probe}}})
        reaches(limited, "paused", *verdict, **MODEL)
    assert len(requests(limited, "paused", method="POST")) == LIMIT
