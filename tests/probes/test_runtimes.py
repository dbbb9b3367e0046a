"""Model servers that are not a current vLLM, and a mesh between us and them."""

import pytest
from aiohttp import web

from tests.detectors.world import DAY
from tests.probes.test_replicas import stack
from tests.rig import GENERATION, objects, recorded, replies

OK, READY, DOWN = ("ok",), ("unknown",), ("down", "critical RouteError")
UNSUPPORTED = ("unknown", "info ProbeUnsupported")
NOT_FOUND = (404, {"detail": "Not Found"})


def predictor(model_format, runtime="", cluster_ip="203.0.113.7", **options):
    options = {"model": {"runtime": runtime}} | options
    service = objects.inference_service("llm", "chat", model_format, age=DAY, **options)
    deployment = objects.predictor_deployment(service, age=DAY)
    front = objects.service_of(deployment, "chat-predictor", clusterIP=cluster_ip)
    return [service, deployment, objects.pod(deployment, age=DAY), front]


def test_a_reasoning_model_whose_one_token_is_swallowed(watch, gateway):
    role, *_, done = replies.chat("chat")[1]
    swallowed = gateway.when(suffix=GENERATION, where=lambda request: request.json["max_tokens"] == 1)
    swallowed.stream(role, done)
    watched = watch(objects.llm_stack("llm", "chat", age=DAY), {"*": gateway})
    assert watched.rounds(6) == OK
    assert 0 < swallowed.hits <= 2, "it is asked for one token only until that is known"

    gateway.when(suffix=GENERATION).stream(role, done)
    assert watched.rounds() == ("down", "critical RouteBadResponse")


@pytest.mark.parametrize(
    ("runtime", "path", "state"),
    [("kserve-ovms", "/v3", OK), ("own", "/v3", OK), ("own", "/api", UNSUPPORTED)],
)
def test_a_server_that_generates_at_a_path_of_its_own(watch, engine, runtime, path, state):
    async def generate(request):
        if request.method == "GET":
            return replies.model_list(["chat"])
        return replies.generate(request.path.replace(path, "/v1"), await request.json())

    engine.when().reply(*recorded.OPENVINO_NO_SUCH_PATH)
    engine.when(prefix=path).handle(generate)
    bodies = predictor("onnx", runtime, annotations={"llm-health/task": "chat"})
    assert watch(bodies, {"*": engine}).rounds() == state


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ((422, {"detail": [{"msg": "Field required"}]}), UNSUPPORTED),
        ((400, "The plain HTTP request was sent to a TLS port"), DOWN),
        (NOT_FOUND, DOWN),
    ],
)
def test_only_a_servers_own_refusal_of_the_form_is_no_outage(watch, gateway, engine, reply, state):
    gateway.when().reply(*reply)
    watched = watch(objects.llm_stack("llm", "chat", age=DAY), {"*.svc": engine, "*": gateway})
    assert watched.rounds() == state


@pytest.mark.parametrize(
    ("model", "server", "state"), [(400, 400, DOWN), (200, 400, READY), (400, 200, READY)]
)
def test_mlserver_and_triton_say_not_ready_with_400(watch, engine, model, server, state):
    engine.when().reply(*NOT_FOUND)
    engine.when(prefix="/v2/models/chat").reply(model)
    engine.when(prefix="/v2/health").reply(server)
    watched = watch(predictor("onnx"), {"*": engine})
    assert (watched.rounds(), watched.world.verdict("chat").says_ready) == (state, state == READY)


@pytest.mark.parametrize(
    ("states", "state"), [(["END"], DOWN), (["LOADING"], DOWN), (["END", "AVAILABLE"], READY)]
)
def test_tensorflow_serving_gives_the_state_in_a_200(watch, engine, states, state):
    engine.when().reply(*recorded.tensorflow_status(*states))
    assert watch(predictor("tensorflow"), {"*": engine}).rounds() == state


def test_a_headless_predictor_is_asked_at_its_pods_port(watch, engine, start_server):
    (closed := start_server()).stop_listening()
    watched = watch(predictor("vLLM", cluster_ip="None"), {"*:8080": engine, "*": closed}, timeout="500ms")
    assert watched.rounds() == OK
    engine.when(suffix=GENERATION).hang()
    assert watched.rounds(3) == ("down", "critical RouteTimeout")


@pytest.mark.parametrize("reply", [recorded.UNREACHED, recorded.RBAC_DENIED, (502, "", {"server": "envoy"})])
def test_a_sidecars_reply_is_not_the_engines(watch, gateway, engine, reply):
    gateway.when().reply(401)
    engine.when().reply(*reply)
    watched = watch(stack(2), {"llm.example.com": gateway, "*": engine})
    assert watched.rounds() == ("unknown", "info ProbeUnauthorized")
    assert "neither its route nor its model server is checked" in watched.finding.message
    assert "NetworkPolicy" in watched.finding.message


def test_an_engines_error_counts_though_a_sidecar_passed_it_on(watch, gateway, engine):
    async def crashed(_):
        headers = {"server": "envoy", "x-envoy-upstream-service-time": "3"}
        return web.Response(status=500, text="Internal Server Error", headers=headers)

    gateway.when().reply(401)
    engine.when(suffix=GENERATION).handle(crashed)
    watched = watch(stack(1), {"llm.example.com": gateway, "*": engine})
    assert (watched.rounds(), watched.finding.layer) == (DOWN, "engine")


@pytest.mark.parametrize(
    ("reply", "state"),
    [(recorded.UNREACHED, ("unknown", "info ProbeBlocked")), ((504, "upstream request timeout"), DOWN)],
)
def test_a_sidecar_before_a_predictor_is_never_silent(watch, engine, reply, state):
    engine.when().reply(*reply)
    assert watch(predictor("vLLM"), {"*": engine}).rounds() == state


def test_a_new_spec_that_refuses_every_form_is_a_warning(watch, gateway):
    bodies = objects.llm_stack("llm", "chat", age=DAY)
    watched = watch(bodies, {"*": gateway})
    assert watched.rounds() == OK
    gateway.when(method="POST").reply(400, {"error": {"message": "The template is broken"}})
    watched.world.apply(bodies[0], generation=2)
    assert watched.rounds() == ("unknown", "warning ProbeUnsupported")


def test_a_model_whose_name_looks_like_a_key_is_asked_and_reported_by_it(watch, engine):
    name = "sk-learn-iris-v2"
    engine.when().reply(503)
    watched = watch(predictor("sklearn", model={"args": [f"--model_name={name}"]}), {"*": engine})
    assert watched.rounds() == DOWN
    assert f"/v1/models/{name} answered" in watched.finding.message
