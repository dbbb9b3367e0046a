"""What a probe must never do to the things on its path."""

import pytest

from tests.detectors.world import DAY
from tests.probes.test_names_and_tasks import (
    LONG,
    by_header,
    failing_by_header,
    healthy,
    only_to_be_listed,
    renamed,
    speaking,
    stack,
)
from tests.rig import objects

PICKER_REFUSES = (400, "inference error: BadRequest - invalid request body")


def external(gateway):
    model = objects.external_model("llm", "chat", age=DAY)
    return [model, objects.http_route(model)]


def predictive(gateway):
    service = objects.inference_service("llm", "chat", "sklearn", age=DAY)
    return [objects.classic_gateway(), service, objects.classic_route(service)]


@pytest.mark.parametrize(
    "build", [healthy, failing_by_header, only_to_be_listed, speaking, renamed, external, predictive]
)
def test_every_request_through_a_gateway_has_a_body(watch, gateway, engine, build):
    gateway.models = ["chat", LONG]
    watch(build(gateway), {"*.svc*": engine, "*": gateway}).rounds()
    assert gateway.seen(method="GET")
    assert [request.path for request in gateway.requests if request.json is None] == []


@pytest.mark.parametrize(("build", "serving"), [(healthy, "ok"), (only_to_be_listed, "unknown")])
def test_a_proxy_that_takes_no_get_with_a_body_is_no_fault(watch, gateway, build, serving):
    gateway.when(method="GET").reply(*PICKER_REFUSES)
    assert watch(build(gateway), {"*": gateway}).rounds() == (serving,)


def api_route(namespace):
    route = objects.http_route(objects.llm_service(namespace, "other"))
    route["metadata"] = {"namespace": namespace, "name": "maas-api-route"}
    return route


def api_deployment():
    deployment = objects.controller_deployment("opendatahub", "maas-api")
    env = {"GATEWAY_NAME": "llm", "GATEWAY_NAMESPACE": objects.GATEWAY_NAMESPACE}
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": name, "value": value} for name, value in env.items()]
    return deployment


def on_the_default_gateway():
    via = objects.gateway(name="maas-default-gateway")
    return [via, *stack(via=via)]


@pytest.mark.parametrize(
    ("bodies", "listed"),
    [
        pytest.param(on_the_default_gateway, False, id="its default name"),
        pytest.param(lambda: [api_route("opendatahub"), *stack()], False, id="the route of maas-api"),
        pytest.param(lambda: [api_deployment(), *stack()], False, id="maas-api names it"),
        pytest.param(lambda: [objects.model_ref("llm", "ref", backend="chat"), *stack()], False, id="a ref"),
        pytest.param(lambda: [api_route("tenant"), *stack()], True, id="a tenant's route"),
    ],
)
def test_models_as_a_service_is_never_asked_for_its_model_list(watch, gateway, bodies, listed):
    gateway.when(method="POST", where=by_header).reply(500)
    assert watch(bodies(), {"*": gateway}).rounds()[0] == "degraded"
    assert bool(gateway.seen(prefix="/v1/models")) == listed
