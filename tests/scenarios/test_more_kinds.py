"""InferenceServices and MaaSModelRefs, on a real API server and under the chart's RBAC."""

import pytest

from tests.rig import GENERATION, Cluster, call_cli, crds, objects, wait_for
from tests.rig.must_gather import write
from tests.rig.objects import classic_route, inference_service, pod, predictor_deployment
from tests.rig.predictor import Predictor

HOUR = 3600


@pytest.fixture(scope="module")
def cluster(tools, tmp_path_factory):
    """It has upstream's own CRDs for these kinds, where there is a copy."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.install_crds(*crds.OPTIONAL, crd_set="current" if "current" in crds.SETS else "own")
        cluster.apply(objects.classic_gateway())
        yield cluster


@pytest.fixture
def apply(cluster, namespace, cleanup):
    """Pods share their addresses, so each test takes its own away again."""

    def make(name="chat", model_format="huggingface", replicas=1, routed=False, **options):
        service = inference_service(namespace, name, model_format, age=HOUR, **options)
        deployment = predictor_deployment(service, replicas=replicas)
        pods = [pod(deployment, number + 1) for number in range(replicas)]
        cluster.apply(*pods, deployment, *[classic_route(service)] * routed, service)
        for each in pods:
            cleanup.callback(cluster.delete, each)
        return service

    return make


@pytest.fixture
def check(cli, namespace):
    def run(*flags, command="check", **settings):
        probe = {"timeout": "10s"} | settings.pop("probe", {})
        return cli(command, *flags, "-n", namespace, "-o", "json", probe=probe, **settings)

    return run


def gist(result):
    found = [(f["reason"], f["layer"]) for f in result.json["findings"]]
    return result.code, [target["serving"] for target in result.json["targets"]], found


def asked(server):
    return {(request.method, request.path) for request in server.requests}


@pytest.mark.parametrize(
    ("model_format", "model", "engine_", "path"),
    [
        ("vLLM", {}, None, "/v1/chat/completions"),
        ("huggingface", {}, None, "/openai/v1/chat/completions"),
        (
            "huggingface",
            {"args": ["--model_name", "qwen"]},
            Predictor("qwen", "/openai"),
            "/openai/v1/chat/completions",
        ),
        ("huggingface", {}, Predictor("named-by-its-runtime", ""), "/v1/chat/completions"),
        (
            "huggingface",
            {"env": [{"name": "KSERVE_OPENAI_ROUTE_PREFIX", "value": "api"}]},
            Predictor("chat", "/api"),
            "/api/v1/chat/completions",
        ),
    ],
)
def test_each_runtime_generates_under_its_own_prefix(
    apply, check, gateway, model_format, model, engine_, path
):
    apply(model_format=model_format, model=model)
    gateway.engines["chat"] = engine_
    assert gist(check()) == (0, ["ok"], [])
    assert ("POST", path) in asked(gateway)
    assert not [request for request in gateway.requests if "example.com" in request.host]


@pytest.mark.parametrize(
    ("model_format", "engine_", "expected"),
    [
        ("sklearn", None, (0, ["unknown"], [])),
        ("sklearn", Predictor("chat", ready=False), (1, ["down"], [("RouteError", "engine")])),
        ("sklearn", Predictor("another"), (1, ["down"], [("ModelNotServed", "engine")])),
        ("onnx", Predictor("named-by-its-files"), (0, ["unknown"], [])),
        ("custom", Predictor("chat", is_kserves=False), (3, ["unknown"], [])),
    ],
)
def test_a_predictive_model_is_asked_only_for_its_readiness(
    apply, check, gateway, model_format, engine_, expected
):
    apply(model_format=model_format, routed=True)
    gateway.engines["chat"] = engine_
    assert gist(check()) == expected
    assert {method for method, _ in asked(gateway)} == {"GET"}


def test_a_hugging_face_model_that_does_not_generate_is_predictive(apply, check, gateway):
    apply()
    gateway.engines["chat"] = Predictor("chat")
    assert gist(check("--wait", "1m")) == (0, ["unknown"], [])


def test_a_runtime_that_only_sounds_like_vllm_is_not_down(apply, check, gateway):
    apply(model_format="triton", model={"runtime": "triton-vllm"})
    gateway.when(prefix=("/v1", "/openai")).reply(400, "Not Found")
    assert gist(check()) == (0, ["unknown"], [])


def test_a_bare_name_means_every_kind_of_that_name(cluster, namespace, check):
    cluster.apply(*objects.llm_stack(namespace, "chat"), objects.model_ref(namespace, "chat", "ungoverned"))
    assert gist(check("chat", stuck={"after": "1h", "startup": "1h"})) == (3, ["starting", "ok"], [])
    assert gist(check("llmisvc/chat")) == (0, ["ok"], [])
    assert check("maasmodelref/chat").code != 0


def test_a_broken_gateway_beside_a_working_service_is_degraded(apply, check, gateway, namespace):
    apply(routed=True)
    gateway.when(host=f"chat-{namespace}.example.com").reply(502)
    assert gist(check()) == (1, ["degraded"], [("RouteError", "gateway")])
    marks = {step["layer"]: step["state"] for step in check("isvc/chat", command="explain").json["path"]}
    assert (marks["route"], marks["gateway"], marks["engine"]) == ("ok", "broken", "ok")


def test_the_operator_finds_a_hang_and_a_failing_replica(cluster, apply, gateway, start_operator):
    service = apply(replicas=2, routed=True)
    operator = start_operator()
    wait_for(lambda: operator.serving("chat"), equals="ok")

    gateway.when(host="192.0.2.2:8080", suffix=GENERATION).reply(500)
    [event] = wait_for(lambda: cluster.events(service, "ReplicaFailing"))
    assert "chat-predictor-2 -c kserve-container" in event["note"]

    gateway.when(suffix=GENERATION).hang()
    wait_for(lambda: operator.serving("chat"), 60, equals="down")
    gateway.mend()
    wait_for(lambda: cluster.events(service, "Recovered"), 60)


def test_a_predictive_model_goes_down_recovers_and_is_never_unverified(
    cluster, apply, gateway, start_operator
):
    service = apply(model_format="sklearn")
    gateway.engines["chat"] = Predictor("chat", ready=False)
    operator = start_operator()
    wait_for(lambda: cluster.events(service, "RouteError"))

    gateway.engines["chat"] = Predictor("chat")

    [event] = wait_for(lambda: cluster.events(service, "Recovered"))
    assert (event["note"].partition(",")[0], operator.serving("chat")) == (
        "It says that it is ready again",
        "unknown",
    )
    assert [sample.value for sample in operator.metrics().samples("llmhealth_unverified_targets")] == [0]


def test_the_sidecar_gets_the_tenants_own_token_and_the_pod_none(
    cluster, namespace, apply, check, start_gateway, authority, gateway
):
    apply(model_format="vLLM", auth=True)
    host = f"chat-predictor.{namespace}.svc.cluster.local"
    sidecar = start_gateway(certificate=authority.issue(host))
    sidecar.when(headers={"Authorization": None}).reply(401, "Unauthorized")
    probe = {"caFile": authority.ca_file, "connectTo": [{"from": f"{host}:8443", "to": sidecar.address}]}

    result = check(probe=probe)
    assert gist(result) == (3, ["unknown"], [("ProbeUnauthorized", "auth")])
    assert "The model server works" in result.json["findings"][0]["message"]
    assert "get inferenceservices" in result.json["findings"][0]["message"]
    engine = check("isvc/chat", command="explain", probe=probe).json["path"][-1]
    assert (engine["state"], engine["seen"][0]) == ("ok", "Asked directly, pod chat-predictor-1 generated")

    cluster.apply(objects.service_account(namespace))
    refusal = sidecar.when().reply(401, "Unauthorized")
    assert "token was refused. Check" in check(probe=probe).json["findings"][0]["message"]
    refusal.mend()
    assert gist(check(probe=probe)) == (0, ["ok"], [])
    assert {(r.host, "Authorization" in r.headers) for r in gateway.requests} == {("192.0.2.1:8080", False)}

    sidecar.when().reply(502)
    assert gist(check(probe=probe)) == (1, ["down"], [("RouteError", "auth")])
    # As from a laptop, or behind a NetworkPolicy.
    sidecar.stop_listening()
    assert gist(check(probe=probe)) == (3, ["unknown"], [])
    gateway.when(suffix=GENERATION).reply(500)
    assert gist(check(probe=probe)) == (1, ["down"], [("RouteError", "engine")])


def test_an_openshift_route_is_asked_too(apply, check, gateway, namespace):
    apply(labels={"networking.kserve.io/visibility": "exposed"})
    gateway.when(host=f"chat-{namespace}.example.com").reply(503)
    result = check()
    assert gist(result) == (1, ["degraded"], [("RouteError", "gateway")])
    assert "kubectl describe routes.route.openshift.io" in result.json["findings"][0]["message"]


def test_a_route_that_shuts_us_out_does_not_hide_a_hang(apply, check, gateway, namespace):
    apply(routed=True)
    gateway.when(suffix=GENERATION).hang()
    gateway.when(host=f"chat-{namespace}.example.com").reply(401)
    assert gist(check(probe={"timeout": "1s"})) == (1, ["down"], [("RouteTimeout", "engine")])


def test_a_service_at_zero_gets_no_request(apply, check, gateway):
    apply("asleep", mode="Knative", min_replicas=0, replicas=0)
    apply("awake", mode="Knative", min_replicas=0)
    assert (gist(check()), gateway.requests) == ((3, ["unknown", "idle"], []), [])


def test_the_operator_and_the_command_line_look_at_them_unasked(
    cluster, namespace, check, gateway, start_operator, tmp_path
):
    invalid = ("InvalidSpec", "NoSupportingRuntime", "No runtime")
    cluster.apply(inference_service(namespace, "old", state="untouched", failure=invalid, age=HOUR))
    cluster.apply(
        *objects.llm_stack(namespace, "chat"),
        objects.model_ref(namespace, "front", "elsewhere", backend="chat", age=HOUR),
    )
    operator = start_operator()
    wait_for(lambda: operator.serving("chat"), equals="ok")
    wait_for(lambda: operator.reasons().count("ReconcileFailing"), equals=2)

    def stuck(result):
        return sorted(f["name"] for f in result.json["findings"] if f["reason"] == "ReconcileFailing")

    wait_for(lambda: stuck(check()), equals=["front", "old"])
    assert stuck(check(kinds=["llmisvc"])) == []
    kinds = "llmisvc,inferenceservices,maasmodelrefs"
    saved = write(tmp_path / "a.yaml", cluster.kubectl("get", kinds, "-n", namespace, "-o", "yaml"))
    assert stuck(call_cli("check", "--from", saved, "-o", "json", "--at", objects.ago(-HOUR))) == [
        "front",
        "old",
    ]


def test_a_model_ref_follows_its_subscription(cluster, namespace, platform, start_operator):
    ref = objects.model_ref(namespace, "front", backend="chat")
    cluster.apply(*objects.llm_stack(namespace, "chat"), ref, objects.subscription(platform, ref))
    operator = start_operator()
    wait_for(lambda: operator.serving("front"), equals="ok")

    cluster.apply(
        objects.subscription(platform, ref, "Degraded", unlimited="front"), objects.auth_policy(platform, ref)
    )
    [event] = wait_for(lambda: cluster.events(ref, "ReconcileFailing"))
    assert f"describe maassubscription.maas.opendatahub.io -n {platform} free" in event["note"]

    cluster.apply(objects.subscription(platform, ref))
    wait_for(lambda: cluster.events(ref, "Recovered"))


def test_an_unknown_kind_stops_the_start(cli):
    result = cli("run", kinds=["inferencegraph"])
    assert (result.code, 'kinds: no kind is named "inferencegraph"' in result.stderr) == (2, True)
