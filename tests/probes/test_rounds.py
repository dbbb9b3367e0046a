"""Rounds over several endpoints, of which some are closed to us."""

import itertools
from collections import defaultdict

import pytest
from aiohttp import web

from llm_health.model.probing import Endpoint, EndpointClass, Plan
from llm_health.model.target import Task
from tests.detectors.world import DAY
from tests.probes.client import HOST, SERVICE_HOST, route
from tests.rig import GENERATION, objects
from tests.rig.rules import Match

INSIDE = "inside.example.com"
BOTH = Plan(
    (route(), route(host=INSIDE, internal=True)),
    model="chat",
    in_cluster=True,
    service=Endpoint.to_service(SERVICE_HOST, 8000),
)


def test_once_one_address_is_found_open_the_others_refusal_hides_nothing(gateway, client):
    gateway.when(headers={"Host": HOST}).reply(401)
    assert [client.round(BOTH).attempts[0].generated for _ in range(4)] == [False, True, True, True]


@pytest.mark.parametrize("engine_works", [True, False])
def test_a_public_address_that_we_cannot_reach_is_no_outage_behind_auth(
    connect, gateway, engine, start_server, engine_works
):
    closed = start_server()
    closed.stop_listening()
    servers = {HOST: closed, SERVICE_HOST: engine, "*": gateway}
    client = connect(connectTo=[{"from": name, "to": server.address} for name, server in servers.items()])
    gateway.when().reply(401)
    if not engine_works:
        engine.when(suffix=GENERATION).reply(500)
    assert [client.round(BOTH).is_outage for _ in range(4)] == [True, *[not engine_works] * 3]


def test_one_look_asks_every_adapter_until_one_fails(gateway, client):
    adapters = (
        route()._replace(endpoint_class=EndpointClass.ADAPTER, model=name) for name in ("a", "b", "c", "d")
    )
    plan = Plan((route(), *adapters), model="chat", every_adapter=True)
    gateway.when(model="c").reply(404, {"error": {"message": "The model `c` does not exist."}})
    seen = {attempt.model: attempt.generated for attempt in client.round(plan).attempts}
    assert seen == {"chat": True, "a": True, "b": True, "c": False}


OWN, PUBLISHED = "/team/chat", "/publishers/team/models/chat"
BY_HEADER = {"endpoint_class": EndpointClass.HEADER, "headers": (("X-Model", "chat"),)}
THREE_HOSTS = Plan(
    tuple(
        route(host=host, internal=host == INSIDE)._replace(
            url=f"http://{host}{path}", **({} if path else BY_HEADER)
        )
        for host in (HOST, "second.example.com", INSIDE)
        for path in (OWN, PUBLISHED, "")
    ),
    model="chat",
)


@pytest.mark.parametrize("threshold", [1, 2, 3])
@pytest.mark.parametrize(
    "works",
    [
        {"headers": {"X-Model": "chat"}},
        {"host": INSIDE},
        {"host": "second.example.com"},
        {"prefix": OWN},
        {"prefix": PUBLISHED},
    ],
    ids=str,
)
def test_brief_rounds_find_what_works_before_they_confirm_an_outage(gateway, connect, works, threshold):
    gateway.when(where=lambda request: not Match(**works)(request)).reply(500)
    client = connect(gateway, failureThreshold=threshold)
    for _ in range(12):
        client.round(THREE_HOSTS, brief=True)
        assert not client.record.free.all_fail.open
    assert client.record.free.last_failing


def test_a_brief_round_of_an_outage_is_one_request(gateway, client):
    gateway.when().reply(500)
    assert [len(client.round(THREE_HOSTS, brief=True).attempts) for _ in range(6)] == [1] * 6
    assert client.record.free.all_fail.open


async def cut(request):
    request.transport.abort()
    return web.Response()


def test_a_gateway_that_cuts_half_its_connections_is_not_cleared_by_second_tries(watch, gateway, engine):
    # For each endpoint, so that the order in which requests arrive changes nothing.
    fates = defaultdict(lambda: itertools.cycle("xx..x.x..xx."))
    gateway.when(where=lambda r: next(fates[r.method, r.host, r.path]) == "x").handle(cut)
    bodies = objects.llm_stack("llm", "chat", scheduler=True, age=DAY)
    watched = watch(bodies, {"*.llm.svc": engine, "*": gateway})
    watched.rounds(30)
    share = watched.world.case("chat").record.free.losses.share
    assert (watched.finding.layer, share.rate) == ("gateway", pytest.approx(0.5, abs=0.15))


def test_a_model_list_that_is_cut_off_on_a_new_connection_is_not_sent_again(gateway, client):
    gateway.when().handle(cut)
    assert client.probe(route()._replace(task=Task.MODELS), retry=True).failed
    assert len(gateway.requests) == 1
