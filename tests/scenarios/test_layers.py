"""Which layer is at fault, told by real requests around the one that fails."""

import itertools
from contextlib import ExitStack

import pytest

from tests.probes.test_replicas import show_metrics, vllm
from tests.rig import GENERATION, Authority, Gateway, objects, wait_for
from tests.rig.scene import Scene
from tests.scenarios.verdicts import history, probed, reaches

HANGS = {"annotations": {"llm-health/timeout": "2s"}}
SATURATED = ("degraded", "EngineSaturated", "engine")
# name: whether it has a scheduler, what hangs on the route, and what hangs on the workload
OUTAGES = {
    "engine": (True, GENERATION, GENERATION),
    "picker": (True, GENERATION, None),
    "gateway": (True, "", None),
    "no-picker": (False, GENERATION, None),
    "far-engine": (False, GENERATION, None),
    "far-picker": (True, GENERATION, None),
    "far-silent": (False, "", None),
    "busy": (True, GENERATION, None),
    "busy-fitful": (True, GENERATION, None),
}
BEHIND_THE_DEAD_GATEWAY = ["dead-1", "dead-2", "dead-3"]


def hang_on_the_route(scene, name, **match):
    return scene.gateway.when(route=name, **match).hang()


def with_pods(scene, name, indexes, **options):
    stack = objects.llm_stack(scene.namespace, name, replicas=len(indexes), **options, **HANGS)
    stack = objects.one_way(stack) if len(indexes) > 1 else stack
    scene.cluster.apply(*stack, *(objects.pod(stack[1], index) for index in indexes))


def outages(scene):
    for name, (scheduler, route, workload) in OUTAGES.items():
        scene.cluster.apply(*objects.llm_stack(scene.namespace, name, scheduler=scheduler, **HANGS))
        hang_on_the_route(scene, name, suffix=route)
        if workload:
            scene.engine.when(model=name, suffix=workload).hang()
    scene.busy.queue = 40
    scene.busy.when(suffix=GENERATION).hang()
    # In some diagnoses after the first, this engine's queue happens to be empty.
    show_metrics(
        scene.busy,
        lambda read: vllm(steps=read, waiting=40 * (1 <= read % 6 <= 3)),
        where=lambda request: request.host.startswith("busy-fitful"),
    )


def replicas(scene):
    # The gateway's choices of the hung replica: now and then, three times running, and never.
    for name, first, pattern in (
        ("one-of-four", 1, "..x."),
        ("unlucky", 11, "..xxx" + "." * 1000),
        ("avoided", 41, "."),
    ):
        with_pods(scene, name, range(first, first + 4), scheduler=True)
        scene.engine.when(host=f"192.0.2.{first + 2}", suffix=GENERATION).hang()
        picks = itertools.cycle(pattern)
        hang_on_the_route(scene, name, suffix=GENERATION, where=lambda _, picks=picks: next(picks) == "x")

    with_pods(scene, "split", [21], scheduler=True)
    prefill = objects.workload_deployment(scene.namespace, "split", component="workload-prefill")
    scene.cluster.apply(prefill, objects.pod(prefill, 22))
    hang_on_the_route(scene, "split", suffix=GENERATION)
    scene.engine.when(host="192.0.2.22", suffix=GENERATION).hang()

    with_pods(scene, "no-router", [31], routed=False)
    scene.engine.when(host=f"no-router-kserve-workload-svc.{scene.namespace}.svc", suffix=GENERATION).hang()


def gateways(scene):
    namespace, apply = scene.namespace, scene.cluster.apply
    dead = apply(objects.gateway(namespace, "dead", host="dead.example.com"))
    for name in BEHIND_THE_DEAD_GATEWAY:
        apply(*objects.llm_stack(namespace, name, via=dead))

    for gateway, names in (("public", ["public-1", "public-2"]), ("misrouted", ["misrouted"])):
        via = objects.gateway(name=gateway, host=f"{gateway}.example.com")
        # One with no hostname admits the internal address too.
        via["spec"]["listeners"].append(objects.gateway(host=None)["spec"]["listeners"][0] | {"name": "any"})
        scene.callback(scene.cluster.delete, apply(via))
        for name in names:
            apply(*objects.llm_stack(namespace, name, via=via))
    scene.gateway.when(host="misrouted.example.com").reply(404)

    locked = apply(objects.gateway(namespace, "locked", host="locked.example.com", scheme="https"))
    scene.locked.when().reply(401)
    for name in ("locked-fine", "locked-hung", "busy-locked"):
        apply(*objects.llm_stack(namespace, name, via=locked, **({} if name == "locked-fine" else HANGS)))
    scene.locked_hang = scene.engine.when(model="locked-hung").hang()


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("layers")
    cluster, authority = shared_cluster("own"), Authority(directory)
    with ExitStack() as stack:
        engine, busy, dead, closed = (stack.enter_context(Gateway(cluster)) for _ in range(4))
        locked = stack.enter_context(Gateway(cluster, authority=authority))
        dead.stop_listening()
        closed.stop_listening()
        hosts = {"busy*": busy, "far-*": closed, "public.*": closed, "dead.*": dead, "locked.*": locked}
        probe = {"timeout": "10s", "caFile": authority.ca_file}
        probe["connectTo"] = [{"from": host, "to": server.address} for host, server in hosts.items()]
        scene = stack.enter_context(Scene(cluster, directory, engine=engine, probe=probe))
        scene.engine, scene.busy, scene.dead, scene.locked = engine, busy, dead, locked
        for arrange in (outages, replicas, gateways):
            arrange(scene)
        scene.start_operator()
        yield scene


def findings(scene, name):
    """Every verdict so far that had a finding."""
    return {verdict for verdict in history(scene, name) if len(verdict) > 1}


@pytest.mark.parametrize(
    ("name", "layer", "words"),
    [
        ("engine", "engine", "asked directly, the workload Service gave no answer within 2s"),
        ("picker", "endpoint-picker", "/v1/models, which bypasses the picker, answers"),
        ("gateway", "gateway", "the engine answers when asked directly"),
        ("no-picker", "gateway", "the engine answers when asked directly"),
        ("far-engine", "engine", "/v1/models answers through the same route"),
        ("far-picker", "unknown", "It is the endpoint picker or the engine"),
        ("far-silent", "unknown", "the workload cannot be reached from here"),
        ("no-router", "workload", "Its Service is at fault: the engine answers when asked directly"),
    ],
)
def test_the_first_finding_names_the_layer(scene, name, layer, words):
    assert words in reaches(scene, name, "down", "RouteTimeout", layer)
    assert findings(scene, name) == {("down", "RouteTimeout", layer)}


def test_a_hung_prefill_pod_is_not_the_picker(scene):
    message = reaches(scene, "split", "down", "RouteTimeout", "engine")
    assert message.endswith(f"kubectl logs -n {scene.namespace} split-kserve-prefill-22 -c main --tail 50")
    assert "endpoint-picker" not in {layer for *_, layer in findings(scene, "split")}


def test_a_dead_gateway_is_one_finding_until_it_is_back(scene):
    message = reaches(scene, "dead", None, "GatewayDown", "gateway")
    assert "3 of the 3 models behind it fail before they reach the model server" in message
    assert [finding["name"] for finding in scene.operator.findings(reason="GatewayDown")] == ["dead"]

    for name in BEHIND_THE_DEAD_GATEWAY:
        assert findings(scene, name) == {("down", "RouteUnreachable", "gateway")}

    scene.dead.listen()
    for name in BEHIND_THE_DEAD_GATEWAY:
        reaches(scene, name, "ok")
    wait_for(lambda: sorted(e["reason"] for e in scene.events("dead")), equals=["GatewayDown", "Recovered"])


@pytest.mark.parametrize("name", ["public-1", "public-2"])
def test_a_public_address_that_fails_alone_may_be_our_own_network(scene, name):
    assert "own DNS or egress" in reaches(scene, name, "degraded", "RouteUnreachable", "unknown")
    assert findings(scene, name) == {("degraded", "RouteUnreachable", "unknown")}
    assert history(scene, "public") == []


def test_a_public_address_that_answers_is_not_put_down_to_our_network(scene):
    assert "DNS" not in reaches(scene, "misrouted", "degraded", "RouteError", "gateway")


def test_without_a_token_a_working_engine_is_unknown(scene):
    message = reaches(scene, "locked-fine", "unknown", "ProbeUnauthorized", "auth")
    assert "The model server works. The route could not be tested" in message
    assert f"create the ServiceAccount llm-health-probe in {scene.namespace}" in message


def test_without_a_token_a_hung_engine_is_down_until_it_generates(scene):
    reaches(scene, "locked-hung", "down", "RouteTimeout", "engine")
    scene.locked_hang.mend()
    reaches(scene, "locked-hung", "unknown", "ProbeUnauthorized", "auth")
    assert {v for v in history(scene, "locked-hung") if v[0] == "down"} == {
        ("down", "RouteTimeout", "engine")
    }


@pytest.mark.parametrize(("name", "pod"), [("unlucky", 13), ("one-of-four", 3), ("avoided", 43)])
def test_one_hung_replica_among_four_is_named_and_is_no_outage(scene, name, pod):
    [event] = wait_for(lambda: [e for e in scene.events(name) if e["type"] == "Warning"], 90)
    assert f"Asked directly, pod {name}-kserve-{pod} gave no answer within 2s, while pod" in event["note"]
    assert event["note"].endswith(f" {name}-kserve-{pod} -c main --tail 50")
    assert findings(scene, name) == {("degraded", "ReplicaFailing", "engine")}

    def counts():
        samples = scene.operator.metrics().samples("llmhealth_replicas", name=name)
        return {sample.labels["state"]: sample.value for sample in samples if sample.value}

    wait_for(counts, equals={"ok": 3, "failing": 1})


@pytest.mark.parametrize("name", ["busy", "busy-fitful", "busy-locked"])
def test_a_busy_engine_is_never_down(scene, name):
    probed(scene, name, 10)
    assert "with 40 requests waiting" in reaches(scene, name, *SATURATED)
    assert {verdict for verdict in history(scene, name) if verdict[0] != "unknown"} == {SATURATED}


def test_a_busy_engine_is_not_down_on_its_way_into_or_out_of_the_rush(
    cluster, namespace, gateway, engine, start_operator
):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator(probe={"timeout": "3s", "slow": "1s"})

    def load(queue, engine_delay, route_delay, outcome, rounds):
        engine.queue = queue
        engine.when(suffix=GENERATION).delay(engine_delay)
        gateway.when(suffix=GENERATION).delay(route_delay)
        goal = operator.metrics().probes("chat", outcome=outcome) + rounds
        wait_for(lambda: operator.metrics().probes("chat", outcome=outcome) >= goal, 60)

    load(40, 1.1, 1.1, "success", 4)
    load(40, 60, 60, "failure", 3)
    said = {finding["reason"] for line in operator.logs(message="verdict") for finding in line["findings"]}
    assert said == {"EngineSaturated"}
    load(0, 0, 1.1, "success", 1)
    load(0, 0, 0, "success", 3)

    wait_for(lambda: operator.serving("chat"), equals="ok")
    assert operator.logs(serving="down") == []
