"""The URL, name and format in which an external model is asked."""

import pytest

from tests.rig import objects


def planned(world, model, **route):
    world.apply(model, objects.http_route(model, **route))
    plan = world.case("gpt").plan
    return [(endpoint.url, endpoint.task) for endpoint in plan.endpoints], plan.model


@pytest.mark.parametrize(
    ("refs", "task"),
    [
        ([("openai-chat", 1)], "chat"),
        ([("messages", 1)], "messages"),
        ([("openai-responses", 1)], "responses"),
        ([("messages", 1), ("openai-chat", 1)], "chat"),
        ([("messages", 1), ("openai-chat", 0)], "messages"),
    ],
)
def test_the_format_is_that_of_the_providers_in_use(world, refs, task):
    model = objects.external_model("llm", "gpt", providers=["a", "b"][: len(refs)], target_model="small-1")
    for ref, (api_format, weight) in zip(model["spec"]["externalProviderRefs"], refs, strict=True):
        ref.update(apiFormat=api_format, weight=weight)
    assert planned(world, model) == ([("http://llm.example.com/llm/gpt", task)], "gpt")


@pytest.mark.parametrize(("provider", "task"), [("openai", "chat"), ("anthropic", "messages")])
def test_a_legacy_model_is_asked_for_by_its_target_model(world, provider, task):
    model = objects.legacy_model("llm", "gpt", provider=provider, target_model="small-1")
    assert planned(world, model) == ([("http://llm.example.com/llm/gpt", task)], "small-1")


@pytest.mark.parametrize(
    ("listener", "hostnames", "origin"),
    [
        ({"scheme": "https"}, (), "https://llm.example.com"),
        ({"host": None}, (), "http://gateway.example.com"),
        ({"host": "*.example.com"}, ("maas.example.com",), "http://maas.example.com"),
    ],
)
def test_the_host_is_the_routes_the_listeners_or_the_gateways(world, listener, hostnames, origin):
    world.apply(objects.gateway(**listener))
    model = objects.external_model("llm", "gpt")
    model["spec"]["modelName"] = "friendly"
    assert planned(world, model, hostnames=hostnames) == ([(f"{origin}/llm/gpt", "chat")], "friendly")


@pytest.mark.parametrize(("other_backends", "endpoints"), [([], 0), ([{"name": "spare", "port": 443}], 1)])
def test_a_backend_that_does_not_resolve_closes_the_route_only_if_it_is_alone(
    world, other_backends, endpoints
):
    model = objects.external_model("llm", "gpt")
    route = objects.http_route(model, unresolved="BackendNotFound")
    route["spec"]["rules"][0]["backendRefs"] += other_backends
    world.apply(model, route)
    assert len(world.case("gpt").plan.endpoints) == endpoints
