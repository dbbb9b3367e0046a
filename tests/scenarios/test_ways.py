"""Every way in which clients reach a service is probed, and the one that fails is named."""

import pytest

from tests.rig import GENERATION, Authority, Server, crds, objects, wait_for
from tests.rig.scene import Scene
from tests.scenarios.verdicts import history, probed, reaches

HEADER = "X-Gateway-Model-Name"
HANGS = {"annotations": {"llm-health/timeout": "3s"}}
EVERY_WAY = {"model_routing": True, "adapters": ["sql", "law"]}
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
    scene.tls.when(prefix=f"/{namespace}/with-token/", headers={"Authorization": None}).reply(401)

    stack("header-denied", model_routing=True)
    scene.gateway.when(headers=by_header(scene, "header-denied")).reply(403)

    status = stack("shuffled", model_routing=True)[0]["status"]
    status["addresses"] = status["addresses"][::-1] + status["addresses"]

    for name, section in (("section", "http"), ("wildcard", "wild")):
        service, _, route = stack(name, via=secure)
        without_addresses(service)
        route["spec"]["parentRefs"][0]["sectionName"] = section

    service = stack("old-release")[0]
    service["status"]["addresses"] = [{"url": service["status"]["url"]}]
    listing = {"data": [{"id": "from-a-preset"}]}
    scene.gateway.when(prefix=f"/{namespace}/old-release/", suffix="/v1/models").reply(200, listing)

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
    when(prefix=f"/{namespace}/path/").hang()

    apply(*objects.llm_stack(namespace, "lora", model_routing=True, adapters=["fine", "stuck"], **HANGS))
    when(headers=by_header(scene, "stuck")).hang()

    apply(*objects.llm_stack(namespace, "listing", model_routing=True, **HANGS))
    when(headers=by_header(scene, "listing"), suffix="/v1/models").hang()

    service, deployment, route = objects.llm_stack(namespace, "custom", **HANGS)
    service["spec"]["router"]["route"] = {"http": {"refs": [{"name": "teams"}]}}
    without_addresses(service)
    route["metadata"] |= {"name": "teams", "labels": {}}
    route["spec"]["rules"][0]["matches"][0]["path"]["value"] = "/team-a/v1/completions"
    apply(service, deployment, route)
    when(prefix="/team-a/").hang()

    apply(*objects.llm_stack(namespace, "upgraded", **HANGS))

    apply(*objects.llm_stack(namespace, "lost-adapter", adapters=["kept", "lost", "other"]))
    when(model="lost").reply(404, {"error": {"message": "The model `lost` does not exist."}})

    not_ready = {"HTTPRoutesReady": ("HTTPRoutesNotReady", "The route is not ready")}
    for name, status in (("refused", 404), ("refused-behind-auth", 401), ("never-routed", 404)):
        service, deployment, _ = objects.llm_stack(namespace, name, failing=not_ready)
        if name == "never-routed":
            without_addresses(service)
        service["metadata"]["annotations"] = {"llm-health/startup": "1s"}
        apply(service, deployment, objects.http_route(service, rejected="NotAllowedByListeners"))
        when(prefix=f"/{namespace}/{name}/").reply(status)


@pytest.fixture(scope="module", params=crds.EVERY_SET)
def scene(request, shared_cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ways")
    authority = Authority(directory)
    with Server(certificate=authority.issue()) as tls, Server() as engine:
        probe = {"timeout": "10s", "caFile": authority.ca_file}
        probe["connectTo"] = [{"from": "*:443", "to": tls.address}]
        settings = {"engine": engine, "probe": probe, "stuck": {"after": "10m", "startup": "20m"}}
        with Scene(shared_cluster(request.param), directory, **settings) as scene:
            scene.tls, scene.engine = tls, engine
            healthy_shapes(scene)
            broken_shapes(scene)
            scene.start_operator()
            yield scene


def test_a_hang_just_after_a_rolling_upgrade(scene):
    reaches(scene, "upgraded", "ok")
    scene.gateway.when(prefix=f"/{scene.namespace}/upgraded/", suffix=GENERATION).hang()
    scene.engine.when(model="upgraded").hang()
    scene.cluster.apply(*objects.llm_stack(scene.namespace, "upgraded", replicas=2, **HANGS))

    assert "/upgraded/v1/chat/completions" in reaches(scene, "upgraded", "down", "RouteTimeout", "engine")


@pytest.mark.parametrize(
    ("name", "serving", "way"),
    [
        ("path", "down", "POST http://llm.example.com/{ns}/path/v1/chat/completions"),
        ("lora", "degraded", f"for adapter stuck with {HEADER}: publishers/{{ns}}/models/stuck"),
        ("listing", "degraded", f"/v1/models with {HEADER}: publishers/{{ns}}/models/listing"),
        ("custom", "down", "POST http://llm.example.com/team-a/v1/completions"),
    ],
)
def test_a_way_that_hangs_is_named(scene, name, serving, way):
    message = reaches(scene, name, serving, "RouteTimeout", "gateway")
    assert f"{way.format(ns=scene.namespace)} gave no answer within 3s" in message
    assert set(history(scene, name)) - {("ok",)} == {(serving, "RouteTimeout", "gateway")}


def test_an_adapter_that_fails_is_asked_each_time_and_the_others_in_turn(scene):
    assert "for adapter lost" in reaches(scene, "lost-adapter", "degraded", "ModelNotServed", "engine")
    probed(scene, "lost-adapter", 12)

    asked = [r.model for r in scene.gateway.seen(method="POST", prefix=f"/{scene.namespace}/lost-adapter/")]
    assert asked.count("lost") >= asked.count("lost-adapter") - 2
    assert min(asked.count("kept"), asked.count("other")) >= 4


@pytest.mark.parametrize("name", ["refused", "refused-behind-auth", "never-routed"])
def test_a_route_that_no_gateway_accepts_passes_on_the_reason(scene, name):
    message = reaches(scene, name, "down", "RouteMissing", "gateway")
    assert "Gateway ingress/llm says Accepted=False, NotAllowedByListeners" in message


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_shape_raises_nothing(scene, name):
    probed(scene, name, 8)
    assert history(scene, name) == [("ok",)]
    assert scene.events(name) == []


def test_each_interval_tries_one_way_of_each_class_and_takes_the_rest_in_turn(scene):
    probed(scene, "every-way", 8)
    models = ["every-way", *EVERY_WAY["adapters"]]
    listing = by_header(scene, "every-way")
    seen = scene.gateway.seen(where=lambda r: r.model in models or r.headers.get(HEADER) == listing[HEADER])
    ways = [(r.path.partition("/v1/")[0], r.model) for r in seen[: 4 * 4]]

    path, publisher = f"/{scene.namespace}/every-way", f"/{listing[HEADER]}"
    assert {way: ways.count(way) for way in ways} == {
        (path, "every-way"): 2,
        (publisher, "every-way"): 2,
        ("", "every-way"): 4,
        ("", None): 4,
        **{(base, adapter): 1 for base in ("", path) for adapter in EVERY_WAY["adapters"]},
    }


@pytest.mark.parametrize(
    ("name", "server", "host", "model"),
    [
        ("tls", "tls", "secure.example.com", "tls"),
        ("section", "gateway", "secure.example.com", "section"),
        ("wildcard", "gateway", "inference.apps.example.com", "wildcard"),
        ("old-release", "gateway", "llm.example.com", "from-a-preset"),
        ("no-router", "engine", "no-router-kserve-workload-svc.{ns}.svc:8000", "model"),
    ],
)
def test_where_the_requests_go(scene, name, server, host, model):
    def seen():
        return {
            (label, request.host, request.model)
            for label in ("tls", "gateway", "engine")
            for request in getattr(scene, label).seen(method="POST")
            if f"/{name}/" in request.path or request.host.startswith(name)
        }

    probed(scene, name, 4)
    wait_for(seen, equals={(server, host.format(ns=scene.namespace), model)})
