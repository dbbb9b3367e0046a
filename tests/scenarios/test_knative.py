"""Requests to an InferenceService behind Knative's gateway."""

import pytest

from tests.rig import GENERATION, Cluster, crds, wait_for
from tests.rig.objects import knative_service, pod, revision_deployment
from tests.rig.predictor import Predictor

HOUR = 3600


@pytest.fixture(scope="module")
def cluster(tools, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.install_crds(*crds.OPTIONAL, crd_set="current" if "current" in crds.SETS else "own")
        yield cluster


@pytest.fixture
def apply(cluster, namespace, cleanup):
    """Revision N has the pod 192.0.2.N."""

    def make(revisions=(1,), **options):
        service = knative_service(namespace, "chat", age=HOUR, **options)
        for number in revisions:
            deployment = revision_deployment(service, number)
            cleanup.callback(cluster.delete, cluster.apply(pod(deployment, number)))
            cluster.apply(deployment)
        return cluster.apply(service)

    return make


@pytest.fixture
def knative(start_gateway):
    return start_gateway()


@pytest.fixture
def settings(knative):
    probe = {"timeout": "2s", "connectTo": [{"from": "*.svc.cluster.local", "to": knative.address}]}
    return {"kinds": ["isvc"], "probe": probe}


@pytest.fixture
def check(cli, namespace, settings):
    def run():
        result = cli("check", "-n", namespace, "-o", "json", **settings).json
        return [target["serving"] for target in result["targets"]] + [
            word for finding in result["findings"] for word in (finding["reason"], finding["layer"])
        ]

    return run


def test_the_gateway_is_told_from_the_engine(apply, check, cli, knative, namespace, settings):
    def marks():
        path = cli("explain", "isvc/chat", "-n", namespace, "-o", "json", **settings).json["path"]
        return [step["state"] for step in path if step["layer"] in ("gateway", "engine")]

    apply()
    assert marks() == ["ok", "ok"]
    knative.when().reply(503)
    assert (check(), marks()) == (["down", "RouteError", "gateway"], ["broken", "ok"])
    result = cli("check", "-n", namespace, "-o", "json", **settings)
    assert result.code == 1
    assert "describe services.serving.knative.dev" in result.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("concurrency", "running", "expected"),
    [
        (4, 4, ["degraded", "EngineSaturated", "engine"]),
        (4, 1, ["down", "RouteTimeout", "gateway"]),
        (None, 4, ["down", "RouteTimeout", "gateway"]),
    ],
)
def test_requests_that_wait_for_a_busy_engine_are_no_outage(
    apply, check, knative, gateway, concurrency, running, expected
):
    apply(concurrency=concurrency)
    knative.when().hang()
    for tokens in range(20, 0, -1):
        page = f"vllm:generation_tokens_total {tokens}\nvllm:num_requests_running {running}\n"
        gateway.when(suffix="/metrics", times=1).reply(200, page)
    assert check() == expected


def test_a_full_queue_is_no_outage(apply, check, knative):
    apply(concurrency=4)
    knative.when().reply(503, "pending request queue full\n")
    assert check() == ["degraded", "EngineSaturated", "engine"]


def test_a_gateway_that_takes_no_connection_is_down_only_if_it_once_did(
    cluster, apply, knative, settings, start_operator
):
    service = apply()
    knative.stop_listening()
    operator = start_operator(**settings)
    wait_for(lambda: operator.metrics().probes("chat") >= 4)
    assert (operator.serving("chat"), operator.reasons()) == ("unknown", [])
    knative.listen()
    wait_for(lambda: operator.serving("chat"), equals="ok")

    knative.stop_listening()

    [event] = wait_for(lambda: cluster.events(service, "RouteUnreachable"))
    assert "Knative's gateway is at fault" in event["note"]
    assert operator.serving("chat") == "down"


def test_a_revision_that_renames_the_model_raises_nothing(
    cluster, apply, knative, gateway, settings, start_operator
):
    apply(revisions=(1, 2), traffic={1: 100, 2: 0})
    operator = start_operator(**settings)
    wait_for(lambda: operator.serving("chat"), equals="ok")

    gateway.when(host="192.0.2.1:8080", suffix=GENERATION).reply(404)
    knative.engines["chat"] = gateway.engines["chat"] = Predictor("renamed", "/openai")
    apply(revisions=(), traffic={2: 100})

    wait_for(lambda: len(knative.seen(model="renamed")) >= 4)
    assert (operator.serving("chat"), operator.reasons()) == ("ok", [])
