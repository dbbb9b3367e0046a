"""Installs as upstream ships them, behind a gateway that refuses what Envoy refuses."""

import copy

import pytest

from tests.rig import GENERATION, Authority, Engine, Gateway, crds, objects, wait_for
from tests.rig.objects.routing import MODEL_HEADER
from tests.rig.scene import Scene
from tests.scenarios.verdicts import history, probed, reaches

HANGS = {"annotations": {"llm-health/timeout": "2s"}}
# Its listener takes only its public name, as that of Models as a Service does.
NAMED = objects.gateway(name="named", host="named.example.com", scheme="https")
# Its listener takes any name, and its certificate has only the public one.
NAMELESS = objects.gateway(name="nameless", host=None, scheme="https", address="nameless.example.com")
# It has no address outside the cluster, and an OpenShift Route stands before it.
INNER = objects.gateway(name="inner", host=None, scheme="https", address="inner.example.com")
ROUTER = "router.example.com"
HEALTHY = ["named", "nameless", "behind-router", "body-routed", "short-name", "twin-a", "renamed"]


def behind_router(namespace):
    service, *children = objects.llm_stack(namespace, "behind-router", via=INNER)
    origin = {"group": "route.openshift.io", "kind": "Route", "namespace": "ingress", "name": "inner"}
    for address in service["status"]["addresses"]:
        if "inner.example.com" in address["url"]:
            address |= {"url": address["url"].replace("inner.example.com", ROUTER), "origin": origin}
    return [service, *children]


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    cluster, directory = shared_cluster("own"), tmp_path_factory.mktemp("installs")
    authority, rules = Authority(directory), []
    probe = {"timeout": "10s", "caFile": authority.ca_file, "connectTo": rules}
    with Scene(cluster, directory, probe=probe, stuck={"startup": "1h"}) as scene:
        namespace = scene.namespace
        router = scene.enter_context(Gateway(cluster, certificate=authority.issue(ROUTER)))
        scene.tls = scene.enter_context(Gateway(cluster, authority=authority))
        rules += [{"from": ROUTER, "to": router.address}, {"from": "*:443", "to": scene.tls.address}]
        for gateway in (NAMED, NAMELESS, INNER):
            scene.callback(cluster.delete, cluster.apply(gateway))
        for via in (NAMED, NAMELESS):
            name = via["metadata"]["name"]
            cluster.apply(*objects.llm_stack(namespace, name, via=via))
            for suffix in ("locked", "hangs"):
                cluster.apply(*objects.llm_stack(namespace, f"{name}-{suffix}", via=via, **HANGS))
        scene.tls.when(route="*-locked").reply(401)

        cluster.apply(*behind_router(namespace))
        for name in ("body-routed", "short-name", "renamed", "no-pool"):
            cluster.apply(*objects.llm_stack(namespace, name, scheduler=True))
        scene.gateway.engines["short-name"] = Engine(["short-name"])
        # This gateway copies the body's model over the header, and then no route matches a short name.
        scene.gateway.when(
            route="body-routed",
            method="POST",
            where=lambda r: r.headers.get(MODEL_HEADER, r.model) != r.model,
        ).reply(404)
        for name in ("twin-b", "twin-a"):
            cluster.apply(*objects.llm_stack(namespace, name, model="twin"))
        scene.start_operator()
        yield scene


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_service_raises_nothing(scene, name):
    probed(scene, name, 8, outcome="success")
    assert history(scene, name) == [("ok",)]
    assert scene.operator.metrics().probes(name, outcome="failure") == 0


@pytest.mark.parametrize("via", ["named", "nameless"])
def test_auth_with_no_token_is_no_outage_of_the_service_or_its_gateway(scene, via):
    probed(scene, f"{via}-locked", 8)
    assert history(scene, f"{via}-locked") == [("unknown", "ProbeUnauthorized", "auth")]
    assert history(scene, via, kind="Gateway") == []


@pytest.mark.parametrize("via", ["named", "nameless"])
def test_an_internal_address_that_never_worked_hides_no_hang(scene, via):
    name = f"{via}-hangs"
    reaches(scene, name, "ok")
    for server in (scene.tls, scene.gateway):
        server.when(model=name, suffix=GENERATION).hang()

    assert f"https://{via}.example.com/" in reaches(scene, name, "down", "RouteTimeout", "engine")
    assert history(scene, name) == [("ok",), ("down", "RouteTimeout", "engine")]
    [finding] = scene.cli("check", name, "-n", scene.namespace, "-o", "json").json["findings"]
    assert (finding["reason"], finding["layer"]) == ("RouteTimeout", "engine")


def test_services_that_share_a_model_name_are_each_judged_by_their_own_path(scene):
    reaches(scene, "twin-b", "ok")
    scene.gateway.when(where=lambda r: r.forward and r.forward.backend.startswith("twin-b")).reply(500)

    reaches(scene, "twin-b", "down", "RouteError", "engine")
    probed(scene, "twin-a", scene.operator.metrics().probes("twin-a") + 4)
    assert history(scene, "twin-a") == [("ok",)]


def test_the_old_pods_of_a_renamed_model_still_count(scene):
    reaches(scene, "renamed", "ok")
    old = objects.llm_service(scene.namespace, "renamed")
    scene.gateway.engines["renamed"] = Engine.of(old)
    service, deployment, route = objects.llm_stack(scene.namespace, "renamed", model="new", scheduler=True)
    deployment["status"] |= {"replicas": 2}
    scene.cluster.apply(deployment, route, service)

    wait_for(lambda: scene.gateway.seen(route="renamed", model="new"))
    probed(
        scene, "renamed", scene.operator.metrics().probes("renamed", outcome="success") + 4, outcome="success"
    )
    assert set(history(scene, "renamed")) == {("ok",)}


def test_a_page_carries_the_missing_pool_that_the_status_names(scene):
    reaches(scene, "no-pool", "ok")
    gone = {
        "InferencePoolReady": ("InferencePoolFetchError", f"Inference Pool {scene.namespace}/gone not found")
    }
    service = objects.llm_service(scene.namespace, "no-pool", scheduler=True, failing=gone)
    scene.cluster.apply(objects.http_route(service, unresolved="BackendNotFound"), service)

    verdict = ("down", "RouteMissing", "gateway", "ReferenceMissing", "endpoint-picker")
    reaches(scene, "no-pool", *verdict)
    [page] = wait_for(lambda: [e for e in scene.events("no-pool") if e["reason"] == "RouteMissing"])
    assert f"Inference Pool {scene.namespace}/gone not found" in page["note"]


def test_a_crd_that_only_a_condition_names_is_missing_until_it_is_installed(scene):
    group = f"{scene.namespace}.example.com"
    error = f'failed to get rule: no matches for kind "TrafficRule" in version "{group}/v1"'
    failing = {"RouterReady": ("PlatformNetworkingReconcileError", error)}
    scene.cluster.apply(*objects.llm_stack(scene.namespace, "needy", failing=failing))
    crd = crds.reference(f"trafficrules.{group}")

    [event] = wait_for(lambda: scene.cluster.events(crd))
    assert (event["reason"], f"needed by {scene.namespace}/needy" in event["note"]) == ("CRDMissing", True)
    reaches(scene, "needy", "ok", "ReconcileFailing", "crd")

    definition = copy.deepcopy(crds.load("own")[crds.GATEWAYS]) | {"metadata": crd["metadata"]}
    definition["spec"] |= {"group": group, "names": {"plural": "trafficrules", "kind": "TrafficRule"}}
    scene.callback(scene.cluster.delete, scene.cluster.apply(definition))

    wait_for(lambda: [e["reason"] for e in scene.cluster.events(crd)], equals=["CRDMissing", "Recovered"])
