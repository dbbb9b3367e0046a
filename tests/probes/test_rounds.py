"""Rounds over several ways in, of which some are closed to us."""

import pytest

from llm_health.detectors.probe_record import is_outage
from llm_health.model.probing import Plan, WayClass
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
    adapters = (route()._replace(way_class=WayClass.ADAPTER, model=name) for name in ("a", "b", "c", "d"))
    plan = Plan((route(), *adapters), model="chat", every_adapter=True)
    gateway.when(model="c").reply(404, {"error": {"message": "The model `c` does not exist."}})
    seen = {attempt.model: attempt.generated for attempt in client.round(plan).attempts}
    assert seen == {"chat": True, "a": True, "b": True, "c": False}
