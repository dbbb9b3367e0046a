"""Rounds over several endpoints, of which some are closed to us."""

import pytest

from llm_health.detectors.probe_record import is_outage
from llm_health.model.probing import EndpointClass, Plan
from tests.probes.client import HOST, SERVICE_HOST, route
from tests.rig import GENERATION

INSIDE = "inside.example.com"
BOTH = Plan((route(), route(host=INSIDE, internal=True)), model="chat", service_host=SERVICE_HOST)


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
    assert [is_outage(client.round(BOTH)) for _ in range(4)] == [True, *[not engine_works] * 3]


def test_one_look_asks_every_adapter_until_one_fails(gateway, client):
    adapters = (
        route()._replace(endpoint_class=EndpointClass.ADAPTER, model=name) for name in ("a", "b", "c", "d")
    )
    plan = Plan((route(), *adapters), model="chat", every_adapter=True)
    gateway.when(model="c").reply(404, {"error": {"message": "The model `c` does not exist."}})
    seen = {attempt.model: attempt.generated for attempt in client.round(plan).attempts}
    assert seen == {"chat": True, "a": True, "b": True, "c": False}


BY_HEADER = route()._replace(
    endpoint_class=EndpointClass.HEADER, url=f"http://{HOST}", headers=(("X-Model", "chat"),)
)
THREE_WAYS = Plan((route(), route(host=INSIDE, internal=True), BY_HEADER), model="chat")


@pytest.mark.parametrize(
    ("works", "outages"),
    [
        (lambda request: False, [True] * 5),
        (lambda request: "X-Model" in request.headers, [True, *[False] * 4]),
        (lambda request: request.host == INSIDE, [True, True, *[False] * 3]),
        (lambda request: "X-Model" not in request.headers, [False] * 5),
    ],
    ids=["nothing", "the header", "one address", "the paths"],
)
def test_brief_rounds_find_the_way_that_works_before_an_outage_is_confirmed(gateway, client, works, outages):
    gateway.when(where=lambda request: not works(request)).reply(500)
    rounds = [client.round(THREE_WAYS, brief=True) for _ in outages]

    assert list(map(is_outage, rounds)) == outages
    assert [len(each.attempts) == 1 for each in rounds] == outages
    assert all(any(attempt.failed for attempt in each.attempts) for each in rounds)
