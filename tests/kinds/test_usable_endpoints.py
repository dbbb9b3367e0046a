"""Ways that an object lists but that say nothing of it, and ways that only its neighbours show."""

import pytest

from tests.detectors.world import HOUR, MINUTE, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import llm_config, llm_stack, route_match, route_rule

PUBLIC, INSIDE = "https://llm.example.com", "https://llm-istio.ingress.svc.cluster.local"
OWN_PATH = "http://llm.example.com/llm/chat"


def urls(world, name="chat"):
    return [endpoint.url for endpoint in world.case(name).plan.endpoints]


def origins(world):
    """Each with whether it may fail only after it has worked."""
    return {endpoint.origin: endpoint.optional for endpoint in world.case("chat").plan.endpoints}


@pytest.mark.parametrize(
    ("listener", "hostnames", "expected"),
    [
        ("llm.example.com", (), {PUBLIC: False}),
        ("*.example.com", (), {PUBLIC: False}),
        (None, ("llm.example.com",), {PUBLIC: False}),
        (None, (), {PUBLIC: False, INSIDE: True}),
    ],
)
def test_the_gateways_service_is_a_way_only_if_it_is_admitted(world, listener, hostnames, expected):
    service = objects.llm_service("llm", "chat", via=objects.gateway(scheme="https"))
    gateway = objects.gateway(scheme="https", host=listener)
    world.apply(gateway, service, objects.http_route(service, hostnames=hostnames))
    assert origins(world) == expected


def inside_only(world):
    gateway = objects.gateway(scheme="https", host=None)
    service, *children = llm_stack("llm", "chat", via=gateway)
    status = service["status"]
    status["addresses"] = [each for each in status["addresses"] if each["url"].startswith(INSIDE)]
    world.apply(gateway, *children)
    return service


def test_an_internal_address_that_is_the_only_one_must_work(world):
    world.apply(inside_only(world))
    assert origins(world) == {INSIDE: False}


@pytest.mark.parametrize(
    ("home", "dial", "expected"),
    [
        ("ingress", "llm.example.com", {PUBLIC: False, INSIDE: True}),
        ("llm", "", {PUBLIC: True, INSIDE: False}),
    ],
    ids=["the platform's", "the tenant's"],
)
def test_an_openshift_route_is_dialled_by_its_own_name_unless_a_tenant_chose_it(world, home, dial, expected):
    service = inside_only(world)
    source = {"group": "route.openshift.io", "kind": "Route", "namespace": home, "name": "llm"}
    service["status"]["addresses"].append(
        {"name": "gateway-external", "url": f"{PUBLIC}/llm/chat", "origin": source}
    )
    world.apply(service)
    assert [
        endpoint.dial for endpoint in world.case("chat").plan.endpoints if endpoint.url.startswith(PUBLIC)
    ] == [dial]
    assert origins(world) == expected


@pytest.mark.parametrize(
    ("routes_ready", "expected", "no_route"),
    [("True", ["http://chat-kserve-workload-svc.llm.svc:8000"], ""), ("False", [], "It has no HTTPRoute")],
)
def test_an_old_release_calls_routes_ready_where_there_are_none(world, routes_ready, expected, no_route):
    service, deployment = llm_stack("llm", "chat", routed=False)
    service["spec"]["baseRefs"] = [{"name": "preset"}]
    service["status"]["conditions"].append({"type": "HTTPRoutesReady", "status": routes_ready})
    world.apply(service, deployment, llm_config("llm", "preset"))
    assert (urls(world), world.case("chat").plan.no_route) == (expected, no_route)


def test_services_that_share_a_model_name_are_asked_only_by_their_own_paths(world):
    world.apply(*llm_stack("llm", "chat", model="qwen"))
    alone = urls(world)
    sibling = llm_stack("llm", "canary", model="qwen")
    world.apply(*sibling)
    assert (urls(world), urls(world, "canary")) == ([OWN_PATH], ["http://llm.example.com/llm/canary"])

    world.delete(*sibling)
    assert urls(world) == alone != [OWN_PATH]


def test_a_name_in_another_namespace_is_not_shared(world):
    world.apply(*llm_stack("llm", "chat", model="qwen"))
    alone = urls(world)
    world.apply(*llm_stack("other", "canary", model="qwen"))
    assert urls(world) == alone


def test_an_adapter_of_its_own_is_still_asked_by_header(world):
    world.apply(*llm_stack("llm", "chat", model="qwen", adapters=["sql", "law"]))
    world.apply(*llm_stack("llm", "canary", model="qwen", adapters=["sql"]))
    assert [endpoint.model for endpoint in world.case("chat").plan.endpoints if endpoint.headers] == ["law"]


@pytest.mark.parametrize(("exists", "reason"), [(True, "RouteError"), (False, "RouteMissing")])
def test_a_route_that_a_config_names_is_found_through_the_status(world, exists, reason):
    service, deployment, route = llm_stack("llm", "chat", age=HOUR)
    del service["spec"]["router"]
    service["spec"]["baseRefs"] = [{"name": "routing"}]
    service["status"]["router"]["gateways"][0]["httpRoutes"][0]["name"] = "own"
    route["metadata"] |= {"name": "own", "labels": {}}
    world.apply(service, deployment, llm_config("llm", "routing"), *[route] * exists)
    world.probe("chat", *[UNAVAILABLE._replace(status=500)] * 3)
    assert world.pages() == [reason]


def idling(replicas):
    return {} if replicas is None else {"scaling": {"keda": {"idleReplicaCount": replicas}}}


@pytest.mark.parametrize(
    ("own", "configs", "home", "may_sleep"),
    [
        (None, [0], "llm", True),
        (None, [0], "kserve", True),
        (None, [0, None], "llm", True),
        (None, [0, 1], "llm", False),
        (None, [None], "llm", False),
        (1, [0], "llm", False),
        # A config that we cannot see may say anything, and a probe must not keep a GPU awake.
        (None, [1], "unseen", True),
    ],
)
def test_a_config_may_let_it_scale_to_zero(world, own, configs, home, may_sleep):
    service, *children = llm_stack("llm", "chat")
    service["spec"] |= idling(own) | {"baseRefs": [{"name": f"config-{n}"} for n in range(len(configs))]}
    service["status"]["conditions"].append({"type": "ScalingReady", "status": "True"})
    world.apply(objects.controller_deployment("kserve"), service, *children)
    world.apply(*(llm_config(home, f"config-{n}", idling(count)) for n, count in enumerate(configs)))
    world.wait(MINUTE)
    assert world.case("chat").plan.may_sleep == may_sleep


@pytest.mark.parametrize(
    ("paths", "expected"),
    [(["/llm/friendly"], "/llm/friendly"), (["/gpt"], "/gpt"), (["/other", "/llm/gpt"], "/llm/gpt")],
)
def test_an_external_models_path_is_its_routes(world, paths, expected):
    model = objects.external_model("llm", "gpt")
    route = objects.http_route(model)
    by_header = route_match("/", headers={"X-Gateway-Model-Name": "friendly"})
    route["spec"]["rules"] = [route_rule(by_header, *map(route_match, paths), backend={"name": "gpt"})]
    world.apply(model, route)
    assert urls(world, "gpt") == [f"http://llm.example.com{expected}"]
