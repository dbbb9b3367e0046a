"""Every way in which clients reach a service is probed, and the one that fails is named."""

import pytest

from tests.rig import GENERATION, Authority, Engine, Gateway, crds, objects, wait_for
from tests.rig.scene import Scene
from tests.scenarios.verdicts import history, probed, reaches

HEADER = "X-Gateway-Model-Name"
HANGS = {"annotations": {"llm-health/timeout": "3s"}}
EVERY_WAY = {"adapters": ["sql", "law"]}
HEALTHY = [
    "every-way",
    "tls",
    "with-token",
    "header-denied",
    "shuffled",
    "section",
    "wildcard",
    "old-release",
    "no-router",
    "prefill",
    "multi-node",
]


def by_header(scene, model):
    return {HEADER: f"publishers/{scene.namespace}/models/{model}"}


def without_addresses(service):
    del service["status"]["addresses"], service["status"]["url"]


def healthy_shapes(scene):
    namespace, stacks = scene.namespace, {}
    secure = objects.gateway(namespace, "secure", host="secure.example.com", scheme="https")
    plain = objects.gateway(host="secure.example.com")["spec"]["listeners"][0]
    secure["spec"]["listeners"] += [plain, plain | {"name": "wild", "hostname": "*.apps.example.com"}]

    def stack(name, **options):
        stacks[name] = objects.llm_stack(namespace, name, **options)
        return stacks[name]

    stack("every-way", scheduler=True, **EVERY_WAY)

    addresses = stack("tls", via=secure)[0]["status"]["addresses"]
    addresses.insert(0, addresses[0] | {"url": addresses[0]["url"].replace("https", "http")})

    stack("with-token", via=secure)
    scene.tls.when(route="with-token", headers={"Authorization": None}).reply(401)

    stack("header-denied")
    scene.gateway.when(headers=by_header(scene, "header-denied")).reply(403)

    status = stack("shuffled")[0]["status"]
    status["addresses"] = status["addresses"][::-1] + status["addresses"]

    for name, section in (("section", "http"), ("wildcard", "wild")):
        service, _, route = stack(name, via=secure)
        without_addresses(service)
        route["spec"]["parentRefs"][0]["sectionName"] = section

    service = stack("old-release")[0]
    service["status"]["addresses"] = [{"url": service["status"]["url"]}]
    scene.gateway.engines["old-release"] = Engine(["from-a-preset"])

    stack("no-router", routed=False)

    stack("prefill", scheduler=True)[0]["spec"]["prefill"] = {"replicas": 1}
    stacks["prefill"].append(objects.workload_deployment(namespace, "prefill", component="workload-prefill"))

    stack("multi-node")[0]["spec"]["worker"] = {"containers": [{"name": "main"}]}
    del stacks["multi-node"][1]

    scene.cluster.apply(secure, objects.service_account(namespace))
    for name in HEALTHY:
        scene.cluster.apply(*stacks[name])


def broken_shapes(scene):
    namespace, apply, when = scene.namespace, scene.cluster.apply, scene.gateway.when

    apply(*objects.llm_stack(namespace, "path", **HANGS))
    when(route="path").hang()

    apply(*objects.llm_stack(namespace, "lora", adapters=["fine", "stuck"], **HANGS))
    when(headers=by_header(scene, "stuck")).hang()

    apply(*objects.llm_stack(namespace, "listing", **HANGS))
    when(headers=by_header(scene, "listing"), suffix="/v1/models").hang()

    service, deployment, route = objects.llm_stack(namespace, "custom", **HANGS)
    service["spec"]["router"]["route"] = {"http": {"refs": [{"name": "teams"}]}}
    without_addresses(service)
    route["metadata"] |= {"name": "teams", "labels": {}}
    match, backend = objects.route_match("/team-a/v1/completions"), {"name": "custom-kserve-workload-svc"}
    route["spec"]["rules"] = [
        objects.route_rule(match, backend=backend | {"port": 8000}, rewrite="/v1/completions")
    ]
    apply(service, deployment, route)
    when(route="custom").hang()

    apply(*objects.llm_stack(namespace, "upgraded", **HANGS))

    apply(*objects.llm_stack(namespace, "lost-adapter", adapters=["kept", "lost", "other"]))
    when(model="lost").reply(404, {"error": {"message": "The model `lost` does not exist."}})

    for name in ("refused", "refused-behind-auth"):
        apply(*objects.llm_stack(namespace, name))
    when(where=lambda request: "refused-behind-auth" in f"{request.path} {request.headers}").reply(401)


@pytest.fixture(scope="module", params=crds.EVERY_SET)
def scene(request, shared_cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ways")
    cluster, authority = shared_cluster(request.param), Authority(directory)
    with Gateway(cluster, authority=authority) as tls, Gateway(cluster) as engine:
        probe = {"timeout": "10s", "caFile": authority.ca_file}
        probe["connectTo"] = [{"from": "*:443", "to": tls.address}]
        settings = {"engine": engine, "probe": probe, "stuck": {"after": "10m", "startup": "20m"}}
        with Scene(cluster, directory, **settings) as scene:
            scene.tls, scene.engine = tls, engine
            healthy_shapes(scene)
            broken_shapes(scene)
            scene.start_operator()
            yield scene


def test_a_hang_just_after_a_rolling_upgrade(scene):
    reaches(scene, "upgraded", "ok")
    scene.gateway.when(route="upgraded", suffix=GENERATION).hang()
    scene.engine.when(model="upgraded").hang()
    scene.cluster.apply(*objects.llm_stack(scene.namespace, "upgraded", replicas=2, **HANGS))

    assert "/upgraded/v1/chat/completions" in reaches(scene, "upgraded", "down", "RouteTimeout", "engine")


@pytest.mark.parametrize(
    ("name", "serving", "endpoint"),
    [
        ("path", "down", "POST http://llm.example.com/{ns}/path/v1/chat/completions"),
        ("lora", "degraded", f"for adapter stuck with {HEADER}: publishers/{{ns}}/models/stuck"),
        ("listing", "degraded", f"/v1/models with {HEADER}: publishers/{{ns}}/models/listing"),
        ("custom", "down", "POST http://llm.example.com/team-a/v1/completions"),
    ],
)
def test_a_way_that_hangs_is_named(scene, name, serving, endpoint):
    message = reaches(scene, name, serving, "RouteTimeout", "gateway")
    assert f"{endpoint.format(ns=scene.namespace)} gave no answer within 3s" in message
    assert set(history(scene, name)) - {("ok",)} == {(serving, "RouteTimeout", "gateway")}


def test_an_adapter_that_fails_is_asked_each_time_and_the_others_in_turn(scene):
    assert "for adapter lost" in reaches(scene, "lost-adapter", "degraded", "ModelNotServed", "engine")
    probed(scene, "lost-adapter", 12)

    asked = [r.model.rpartition("/")[2] for r in scene.gateway.seen(method="POST", route="lost-adapter")]
    # The base model is asked twice in a round: by its path, and by the header.
    assert asked.count("lost") >= asked.count("lost-adapter") / 2 - 2
    assert min(asked.count("kept"), asked.count("other")) >= 4


@pytest.mark.parametrize("name", ["refused", "refused-behind-auth"])
def test_a_route_that_no_gateway_accepts_passes_on_the_reason(scene, name):
    probed(scene, name, 1)
    not_ready = {"HTTPRoutesReady": ("HTTPRoutesNotReady", "The route is not ready")}
    service = objects.llm_service(scene.namespace, name, failing=not_ready)
    scene.cluster.apply(objects.http_route(service, rejected="NotAllowedByListeners"), service)

    message = reaches(scene, name, "down", "RouteMissing", "gateway")
    assert "Gateway ingress/llm says Accepted=False, NotAllowedByListeners" in message


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_shape_raises_nothing(scene, name):
    probed(scene, name, 8)
    assert history(scene, name) == [("ok",)]
    assert scene.events(name) == []


def test_each_interval_tries_one_way_of_each_class_and_takes_the_rest_in_turn(scene):
    probed(scene, "every-way", 8)
    listing = by_header(scene, "every-way")
    seen = scene.gateway.seen(route="every-way")
    # An older status has no model names, so the first request looks them up.
    lookups = scene.cluster.crd_set == "older"
    endpoints = [(r.path.partition("/v1/")[0], r.model) for r in seen[lookups:][: 4 * 4]]

    path, publisher = f"/{scene.namespace}/every-way", f"/{listing[HEADER]}"
    assert {endpoint: endpoints.count(endpoint) for endpoint in endpoints} == {
        (path, "every-way"): 2,
        (publisher, "every-way"): 2,
        ("", listing[HEADER]): 4,
        ("", None): 4,
        **{(path, adapter): 1 for adapter in EVERY_WAY["adapters"]},
        **{("", by_header(scene, adapter)[HEADER]): 1 for adapter in EVERY_WAY["adapters"]},
    }


@pytest.mark.parametrize(
    ("name", "server", "host", "model"),
    [
        ("tls", "tls", "secure.example.com", "tls"),
        ("section", "gateway", "secure.example.com", "section"),
        ("wildcard", "gateway", "inference.apps.example.com", "wildcard"),
        ("old-release", "gateway", "llm.example.com", "from-a-preset"),
        ("no-router", "engine", "no-router-kserve-workload-svc.{ns}.svc:8000", "no-router"),
    ],
)
def test_where_the_requests_go(scene, name, server, host, model):
    def seen():
        return {
            (label, request.host, request.model.rpartition("/")[2])
            for label in ("tls", "gateway", "engine")
            for request in getattr(scene, label).seen(method="POST")
            if request.route.endswith(f"/{name}") or request.host.startswith(name)
        }

    probed(scene, name, 4)
    wait_for(seen, equals={(server, host.format(ns=scene.namespace), model)})
