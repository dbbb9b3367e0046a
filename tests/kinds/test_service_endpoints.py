"""The ways into an LLMInferenceService, as planned from its status, HTTPRoutes and Gateways."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from llm_health.model.probing import MODEL
from tests.rig import objects

HOST = "http://llm.example.com"
INSIDE = "http://llm-istio.ingress.svc.cluster.local"
HEADER = "X-Gateway-Model-Name"
PUBLISHED = "publishers/llm/models/"


def endpoints(world, name="chat"):
    def line(endpoint):
        headers = (f"{key}={value.replace(MODEL, '<model>')}" for key, value in endpoint.headers)
        return " ".join(
            filter(
                None,
                [f"{endpoint.endpoint_class.name}", endpoint.url, endpoint.model, endpoint.task, *headers],
            )
        )

    return [line(endpoint) for endpoint in world.case(name).plan.endpoints]


def match(path=None, kind="PathPrefix", headers=None, **more):
    more |= {"path": {"type": kind, "value": path}} if path else {}
    return more | {"headers": [{"name": key, "value": value} for key, value in (headers or {}).items()]}


def rule(*matches, backend="chat-kserve-workload-svc"):
    return {"matches": list(matches), "backendRefs": [{"name": backend}] if backend else []}


def without_addresses(service):
    del service["status"]["addresses"], service["status"]["url"]
    return service


def gateway_for_any_host():
    gateway = objects.gateway(host=None)
    gateway["spec"]["listeners"] += objects.gateway(host=None, scheme="https")["spec"]["listeners"]
    return gateway


def custom(service, *rules):
    route = objects.http_route(service)
    route["metadata"] |= {"name": "own", "labels": {}}
    route["spec"]["rules"] = list(rules)
    service["spec"]["router"]["route"] = {"http": {"refs": [{"name": "own"}]}}
    return route


def test_every_way_that_the_status_offers(world):
    world.apply(*objects.llm_stack("llm", "chat", model="qwen", adapters=["sql"], model_routing=True))
    assert sorted(endpoints(world)) == [
        f"ADAPTER {HOST} sql {HEADER}={PUBLISHED}<model>",
        f"ADAPTER {HOST}/llm/chat sql",
        f"HEADER {HOST} {HEADER}={PUBLISHED}<model>",
        f"LISTING {HOST} models {HEADER}={PUBLISHED}<model>",
        f"PATH {HOST}/llm/chat",
        f"PATH {HOST}/{PUBLISHED}qwen",
    ]
    assert (world.case("chat").plan.model, world.case("chat").plan.model_is_certain) == ("qwen", True)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.permutations([*range(6), *range(6)]))
def test_the_order_and_repeats_of_addresses_change_nothing(new_world, order):
    def planned(order):
        world = new_world()
        service, *children = objects.llm_stack("llm", "chat", adapters=["sql"], model_routing=True)
        service["status"]["addresses"] = [service["status"]["addresses"][index] for index in order]
        world.apply(gateway_for_any_host(), service, *children)
        return world.case("chat").plan

    assert planned(order) == planned(range(6))


@pytest.mark.parametrize(
    ("urls", "expected"),
    [
        ([HOST, "https://llm.example.com"], [("https://llm.example.com", False)]),
        ([INSIDE, "https://llm.example.com"], [("https://llm.example.com", False), (INSIDE, True)]),
        ([INSIDE, HOST], [(HOST, False), (INSIDE, True)]),
        (["ftp://llm.example.com", "http://[", "http://user:secret@llm.example.com"], [(HOST, False)]),
    ],
)
def test_the_bare_addresses_of_an_old_release(world, urls, expected):
    service, *children = objects.llm_stack("llm", "chat", model="qwen")
    service["status"]["addresses"] = [{"url": f"{url}/llm/chat"} for url in urls]
    world.apply(gateway_for_any_host(), service, *children)

    plan = world.case("chat").plan
    assert [
        (endpoint.url.removesuffix("/llm/chat"), endpoint.internal) for endpoint in plan.endpoints
    ] == expected
    assert {endpoint.gateway.path for endpoint in plan.endpoints} == {"ingress/llm"}
    assert (plan.model, plan.model_is_certain) == ("qwen", False)


LISTENERS = [
    {"name": "plain", "protocol": "HTTP", "port": 80, "hostname": "llm.example.com"},
    {"name": "secure", "protocol": "HTTPS", "port": 443, "hostname": "llm.example.com"},
    {"name": "wild", "protocol": "HTTP", "port": 8080, "hostname": "*.apps.example.com"},
    {"name": "any", "protocol": "HTTP", "port": 81},
    {"name": "tcp", "protocol": "TCP", "port": 5432},
]
ADDRESS = "gateway.example.com"


@pytest.mark.parametrize(
    ("parent", "hostnames", "expected"),
    [
        ({}, (), [("https://llm.example.com", "llm.example.com")]),
        ({"sectionName": "plain"}, (), [(HOST, "llm.example.com")]),
        ({"port": 81}, (), [(f"http://{ADDRESS}:81", ADDRESS)]),
        ({"sectionName": "wild"}, (), [("http://inference.apps.example.com:8080", ADDRESS)]),
        ({"sectionName": "wild"}, ("a.apps.example.com",), [("http://a.apps.example.com:8080", ADDRESS)]),
        ({"sectionName": "wild"}, ("apps.example.com",), []),
        ({"sectionName": "plain"}, ("*.example.com",), [(HOST, "llm.example.com")]),
        ({"sectionName": "any"}, ("mine.example.com",), [("http://mine.example.com:81", ADDRESS)]),
        ({"sectionName": "tcp"}, (), []),
    ],
)
def test_a_url_is_derived_where_the_status_has_none(world, parent, hostnames, expected):
    gateway = objects.gateway()
    gateway["spec"]["listeners"] = LISTENERS
    service = without_addresses(objects.llm_service("llm", "chat"))
    route = objects.http_route(service, hostnames=hostnames)
    route["spec"]["parentRefs"][0].update(parent)
    world.apply(gateway, service, route)

    planned = world.case("chat").plan.endpoints
    assert {(endpoint.origin, endpoint.dial) for endpoint in planned} == set(expected)
    assert [endpoint.url for endpoint in planned[:1]] == [f"{origin}/llm/chat" for origin, _ in expected]


@pytest.mark.parametrize("header", [HEADER, "X-Renamed"])
@pytest.mark.parametrize("addresses", [True, False])
def test_kserves_own_route_gives_the_same_ways_as_its_status(world, header, addresses):
    service = objects.llm_service("llm", "chat", adapters=["sql"], model_routing=True)
    route = objects.http_route(service)
    paths = ["/v1/completions", "/v1/chat/completions", "/v1/responses", "/v1/messages"]
    bases, named = ["/llm/chat", f"/{PUBLISHED}chat"], [{header: PUBLISHED + m} for m in ("chat", "sql")]
    route["spec"]["rules"] = [
        rule(*(match(base + end) for base in bases for end in paths), backend="chat-inference-pool"),
        rule(*(match(end, "Exact", h) for h in named for end in paths), backend="chat-inference-pool"),
        rule(*map(match, bases), *(match(headers=h) for h in named)),
    ]
    world.apply(service if addresses else without_addresses(service), route)

    assert sorted(endpoints(world)) == [
        f"ADAPTER {HOST} sql {header}={PUBLISHED}<model>",
        f"ADAPTER {HOST}/llm/chat sql",
        f"HEADER {HOST} {header}={PUBLISHED}<model>",
        f"LISTING {HOST} models {header}={PUBLISHED}<model>",
        f"PATH {HOST}/llm/chat",
        f"PATH {HOST}/{PUBLISHED}chat",
    ]


TEAM = rule(match("/team"))
CUSTOM_ROUTES = {
    "a prefix": ([TEAM], "/team"),
    "a prefix with the version": ([rule(match("/team/v1/"))], "/team"),
    "one endpoint": ([rule(match("/team/v1/completions", "Exact"))], "/team completion"),
    "embeddings alone": ([rule(match("/team/v1/embeddings"))], "/team embedding"),
    "a header": ([rule(match("/team", headers={"X-Team": "a"}))], "/team X-Team=a"),
    "beside another service": ([TEAM, rule(match("/web"), backend="web")], "/team"),
    "beside a longer name": ([TEAM, rule(match("/xl"), backend="chat-xl-kserve-workload-svc")], "/team"),
    "beside a redirect": ([rule(match("/team"), backend="pool"), rule(match("/old"), backend="")], "/team"),
    "beside a health check": ([TEAM, rule(match("/health"), match("/team/metrics"))], "/team"),
    "beside an exact page": ([TEAM, rule(match("/about", "Exact"))], "/team"),
    "beside a GET": ([TEAM, rule(match("/read", method="GET"))], "/team"),
    "beside a pattern": ([TEAM, rule(match("/t.*", "RegularExpression"))], "/team"),
}


@pytest.mark.parametrize("name", CUSTOM_ROUTES)
def test_a_custom_route_is_asked_only_what_it_passes_to_this_model(world, name):
    rules, expected = CUSTOM_ROUTES[name]
    service = without_addresses(objects.llm_service("llm", "chat"))
    route = custom(service, *rules)
    world.apply(service, route)
    assert endpoints(world) == [f"CUSTOM {HOST}{expected}"]


@pytest.mark.parametrize("inline", [True, False])
def test_each_address_of_a_custom_route_gets_the_headers_that_the_status_omits(world, inline):
    service = objects.llm_service("llm", "chat")
    service["status"]["addresses"] = [{"url": f"{origin}/team"} for origin in (HOST, INSIDE)]
    only = rule(match("/team", headers={"X-Team": "a"}))
    route = objects.http_route(service) if inline else custom(service)
    route["spec"]["rules"] = [only]
    world.apply(objects.gateway(host=None, address="llm.example.com"), service, route)
    assert endpoints(world) == [f"CUSTOM {origin}/team X-Team=a" for origin in (HOST, INSIDE)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({}, ""),
        ({"rejected": "NoMatchingParent"}, "says Accepted=False, NoMatchingParent"),
        ({"unresolved": "BackendNotFound"}, "says ResolvedRefs=False, BackendNotFound"),
    ],
)
def test_a_policy_controllers_entry_hides_no_verdict_of_the_gateway(world, fault, words):
    service = objects.llm_service("llm", "chat")
    route = objects.http_route(service, **fault)
    [entry] = route["status"]["parents"]
    policy = entry | {"conditions": [{"type": "kuadrant.io/AuthPolicyAffected", "status": "True"}]}
    route["status"]["parents"] = [policy, entry, policy]
    world.apply(service, route)
    assert world.case("chat").plan.no_route.partition("Gateway ingress/llm ")[2] == words


def test_with_no_router_the_way_is_the_workload_service(world):
    world.apply(*objects.llm_stack("llm", "chat", routed=False, adapters=["sql"]))
    url = "http://chat-kserve-workload-svc.llm.svc:8000"
    assert endpoints(world) == [f"SERVICE {url}", f"ADAPTER {url} sql"]
    assert world.case("chat").plan.no_route == ""


@pytest.mark.parametrize(("adapters", "addresses"), [(100, 2), (520, 2), (2048, 1)])
def test_every_adapter_has_a_way_however_many_there_are(world, adapters, addresses):
    names = [f"lora-{number}" for number in range(adapters)]
    service = objects.llm_service("llm", "chat", adapters=names)
    world.apply(service, objects.http_route(objects.llm_service("llm", "chat")))
    asked = [endpoint.model for endpoint in world.case("chat").plan.endpoints if endpoint.model]
    assert (sorted(asked), world.reasons()) == (sorted(names * addresses), [])
