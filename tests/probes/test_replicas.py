"""Every replica is asked, and busy, hung and asleep are told apart for each pod and each rank."""

import itertools

import pytest
from aiohttp import web
from hypothesis import given, seed
from hypothesis import strategies as st

from llm_health.detectors.serving.replicas import count_replicas
from llm_health.probes.load import compare, read_ranks
from llm_health.schedule.prober import MAX_REPLICAS_PER_ROUND
from tests.detectors.world import DAY
from tests.rig import GENERATION, objects

OK, FAILING = ("ok",), ("degraded", "warning ReplicaFailing")
SATURATED, HUNG = ("degraded", "warning EngineSaturated"), ("down", "critical RouteTimeout")
QUEUE_CAP = (503, {"error": {"message": "The engine is currently busy. Please try again."}})


def vllm(rank=0, steps=0, running=0, waiting=0, cache=0, awake=1):
    labels = f'engine="{rank}",model_name="chat"'
    return (
        f"vllm:iteration_tokens_total_count{{{labels}}} {steps}.0\n"
        f"vllm:generation_tokens_total{{{labels}}} 0.0\n"
        f"vllm:num_requests_running{{{labels}}} {running}.0\n"
        f"vllm:num_requests_waiting{{{labels}}} {waiting}.0\n"
        f'vllm:num_requests_waiting_by_reason{{{labels},reason="capacity"}} {waiting}.0\n'
        f"vllm:kv_cache_usage_perc{{{labels}}} {cache}\n"
        f'vllm:engine_sleep_state{{{labels},sleep_state="awake"}} {awake}.0\n'
        f'vllm:engine_sleep_state{{{labels},sleep_state="weights_offloaded"}} {1 - awake}.0\n'
    )


def sglang(tokens):
    labels = 'engine_type="unified",model_name="chat",tp_rank="0"'
    queue = f"sglang:num_queue_reqs{{{labels}}} 9.0\n"
    return f'sglang:realtime_tokens_total{{mode="decode",{labels}}} {tokens}.0\n{queue}'


def busy(read):
    return vllm(steps=read, running=2, waiting=7)


HISTOGRAMS = 'vllm:time_to_first_token_seconds_bucket{engine="0",le="0.01",model_name="chat"} 1.0\n' * 30000


def show_metrics(server, page, **match):
    """`page` is given the number of the reading."""
    reads = itertools.count(1)

    async def handler(_):
        return web.Response(text=page(next(reads)))

    return server.when(suffix="/metrics", **match).handle(handler)


def stack(pods=2, **options):
    bodies = objects.llm_stack("llm", "chat", replicas=pods, age=DAY, **options)
    bodies = objects.one_way(bodies) if options.get("routed", True) else bodies
    return [*bodies, *(objects.pod(bodies[1], number) for number in range(1, pods + 1))]


@pytest.fixture
def start(watch, gateway, engine):
    return lambda bodies, **probe: watch(
        bodies, {"*:8000": engine, "*": gateway}, **{"timeout": "1s"} | probe
    )


@pytest.mark.parametrize(
    ("page", "direct", "routed", "expected"),
    [
        pytest.param(busy, None, None, SATURATED, id="an embedding model"),
        pytest.param(sglang, None, None, SATURATED, id="SGLang"),
        pytest.param(busy, (401, {"error": "Unauthorized"}), None, SATURATED, id="--api-key"),
        pytest.param(lambda n: vllm(steps=n, running=2), QUEUE_CAP, QUEUE_CAP, SATURATED, id="a queue cap"),
        pytest.param(lambda n: HISTOGRAMS + busy(n), None, None, SATURATED, id="a page over 1 MiB"),
        pytest.param(lambda n: vllm(running=1, cache=n / 100), None, None, SATURATED, id="a long prompt"),
        pytest.param(
            busy, None, (429, "inference error: ResourceExhausted"), SATURATED, id="the picker sheds"
        ),
        pytest.param(lambda n: vllm(), None, None, HUNG, id="frozen while idle"),
        pytest.param(lambda n: busy(1), None, None, HUNG, id="frozen with work"),
        pytest.param(lambda n: busy(1), (401, ""), None, HUNG, id="frozen behind --api-key"),
        pytest.param(lambda n: busy(n) + vllm(1, running=1), None, None, HUNG, id="one rank frozen"),
        pytest.param(
            lambda n: busy(1), QUEUE_CAP, QUEUE_CAP, ("down", "critical RouteError"), id="a hung queue"
        ),
    ],
)
def test_busy_or_hung(start, gateway, engine, page, direct, routed, expected):
    for server, reply in ((engine, direct), (gateway, routed)):
        rule = server.when(suffix=GENERATION)
        rule.reply(*reply) if reply else rule.hang()
    show_metrics(engine, page)
    watched = start(stack(1), failureThreshold=2)
    assert (watched.rounds(2), watched.finding.layer) == (expected, "engine")


def test_one_busy_survivor_hides_no_hung_pod(start, gateway, engine):
    for server in (gateway, engine):
        server.when(suffix=GENERATION).hang()
    show_metrics(engine, lambda _: vllm())
    show_metrics(engine, busy, host="192.0.2.2")
    watched = start(stack(3), failureThreshold=2)
    assert watched.rounds(2) == FAILING
    assert "pod chat-kserve-1, pod chat-kserve-3 gave no answer" in watched.finding.message


def test_an_engine_whose_proxy_hides_its_sleep_is_left_alone_after_one_round(start, gateway, engine):
    hangs = [server.when(suffix=GENERATION).hang() for server in (gateway, engine)]
    sleep = show_metrics(engine, lambda _: vllm(awake=0))
    watched = start(stack(1))
    assert {watched.rounds(1) for _ in range(5)} == {("idle",)}
    assert [rule.hits for rule in hangs] == [1, 1]

    for rule in (*hangs, sleep):
        rule.mend()
    assert watched.rounds(2) == OK


# A pod that has lost a third of the requests needs many successes to be cleared.
@pytest.mark.parametrize(("end", "rounds"), [("it generates", 25), ("it is gone", 2)])
def test_a_failing_replica_is_reported_until(start, gateway, engine, end, rounds):
    bodies = stack()
    fault = engine.when(host="192.0.2.2").reply(500)
    # Every third request meets it.
    turns = itertools.cycle([False, False, True])
    unlucky = gateway.when(where=lambda _: next(turns)).reply(500)
    watched = start(bodies, timeout="10s")
    assert watched.rounds(3) == FAILING
    assert {watched.rounds(1) for _ in range(12)} == {FAILING}

    # It is taken out of its Service, and refuses connections. That is no recovery.
    unlucky.mend()
    watched.world.apply(objects.pod(bodies[1], 2, ready=False), bodies[1])
    fault.reply(401)
    assert watched.rounds(2) == FAILING

    fault.mend() if end == "it generates" else watched.world.delete(bodies[-1])
    assert watched.rounds(rounds) == OK


@pytest.mark.parametrize("fault", ["all refuse", "all are out of reach", "one is out of reach", "turned off"])
def test_what_proves_nothing_beside_a_route_that_works(watch, gateway, engine, start_server, fault):
    closed = start_server()
    closed.stop_listening()
    if fault in ("all refuse", "turned off"):
        engine.when(host="192.0.2.2" if fault == "turned off" else None).reply(503)
    servers = {"192.0.2.2": closed} if fault == "one is out of reach" else {}
    servers |= {"*:8000": closed if fault == "all are out of reach" else engine, "*": gateway}
    watched = watch(stack(), servers, replicas=fault != "turned off")
    assert {watched.rounds(1) for _ in range(5)} == {OK}
    assert bool(engine.seen(method="POST")) == (fault in ("all refuse", "one is out of reach"))


def test_replicas_that_recover_one_by_one_are_no_new_fault(start, gateway, engine):
    faults = [gateway.when().reply(500), engine.when().reply(500)]
    watched = start(stack(), timeout="10s")
    assert watched.rounds() == ("down", "critical RouteError")
    for fault in faults:
        fault.mend()
    assert [watched.rounds(1) for _ in range(3)] == [("down", "critical RouteError"), OK, OK]


def test_past_the_limit_they_take_turns_and_the_pods_are_read_once(start, engine):
    bodies = stack(MAX_REPLICAS_PER_ROUND + 4)
    watched = start(bodies, timeout="10s")
    assert (watched.rounds(1), len(engine.seen(method="POST"))) == (OK, MAX_REPLICAS_PER_ROUND)
    watched.rounds(1)
    assert count_replicas(watched.world.case("chat")) == {"ok": MAX_REPLICAS_PER_ROUND + 4}
    assert watched.pod_reads == 1

    watched.world.apply(bodies[1])
    watched.rounds(2)
    assert watched.pod_reads == 2


def test_a_single_pod_is_asked_only_through_its_route(start, engine):
    watched = start(stack(1), timeout="10s")
    assert (watched.rounds(), watched.pod_reads) == (OK, 1)
    assert [request.path for request in engine.requests] == ["/is_sleeping"]


def test_a_new_pod_is_not_blamed_for_the_old_ones_refused_connection(watch, engine):
    service, deployment = objects.llm_stack("llm", "chat", routed=False, age=DAY)
    watched = watch([service, deployment], {"*": engine})
    assert watched.rounds(1) == OK
    engine.stop_listening()
    watched.world.apply(objects.workload_deployment("llm", "chat", ready=0))
    assert (watched.rounds(), watched.finding.layer) == (("down", "critical RouteUnreachable"), "workload")

    engine.listen()
    watched.world.wait(1)
    watched.world.apply(objects.pod(deployment, 2), deployment)
    assert watched.finding.layer == "workload"
    assert (watched.rounds(1), watched.finding.layer) == (("down", "critical RouteUnreachable"), "workload")
    assert watched.rounds(1) == OK


PAGES = st.lists(st.sampled_from(busy(3).splitlines(True)) | st.text(max_size=20) | st.just(" 1e999\n")).map(
    "".join
)


@seed(1)
@given(PAGES, PAGES)
def test_any_page_can_be_read_and_a_frozen_one_is_never_busy(first, second):
    before, after = (read_ranks(page.encode(errors="replace")) for page in (first, second))
    load = compare(before, after, shed=True)
    assert load is None or load.detail.isprintable()
    assert (frozen := compare(before, before, shed=True)) is None or frozen.state == "failing"
