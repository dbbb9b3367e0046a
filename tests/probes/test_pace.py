"""When the scheduler probes, at the default settings and on a clock that the test moves."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from llm_health.model.evidence import WorkloadPods
from llm_health.probes.client import Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.stalls import StallDetector
from llm_health.probes.transport import Transport
from llm_health.schedule import prober, rounds, scheduler, workload
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.prober import Services
from llm_health.schedule.scheduler import Scheduler
from tests.probes.client import NoAccounts
from tests.rig import objects
from tests.rig.clock import Clock, move, now

ROUTE = {"method": "POST", "host": "llm.example.com"}


class NoPods:
    async def fresh(self, query, _):
        return {} if isinstance(query, WorkloadPods) else None


@pytest.fixture
def pauses(new_world, gateway, monkeypatch):
    """The seconds between the probes of one model, over twenty minutes or more."""
    world = new_world(probe={"connectTo": [{"from": "*", "to": gateway.address}]})
    settings, times = world.settings.probe, []
    for module in (prober, rounds, scheduler, workload):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=now))

    async def probe(method, seconds):
        clock = asyncio.get_running_loop()
        # It never applies, and so is asked about every request.
        gateway.when(**ROUTE | {"method": method}, where=lambda _: times.append(clock.time())).reply()
        transport = Transport(settings, StallDetector())
        tools = Tools(settings, transport, Credentials(settings, NoAccounts()))
        probing = Scheduler(
            Services(tools, world.evaluator, NoPods(), ProbeLimiter()), may_spend=lambda: False
        )
        probing.follow([world.case("chat")])
        await move(seconds)
        probing.forget_all()
        await transport.close()
        return [later - earlier for earlier, later in pairwise(times)]

    def run(external=False):
        model = objects.external_model("llm", "chat", age=3600)
        in_cluster = objects.one_way(objects.llm_stack("llm", "chat", age=3600))
        world.apply(*[model, objects.http_route(model)] if external else in_cluster)
        return Clock.run(probe("GET", 1400) if external else probe("POST", 1200))

    return run


def about(*seconds):
    """A probe may start early by a fiftieth of the interval."""
    return pytest.approx(list(seconds), abs=0.8)


def test_a_healthy_service_takes_a_random_place_and_keeps_it(pauses):
    first, *rest = pauses()
    assert first <= 30.1
    assert rest[1:39] == about(*[30] * 38)


def test_a_failure_is_confirmed_at_a_tenth_of_the_interval(pauses, gateway):
    gateway.when(**ROUTE).reply(500)
    # It goes on for twelve rounds, in case some requests get through.
    assert pauses()[:14] == about(*[3] * 11, 30, 30, 30)


def test_one_failure_is_looked_into_for_fifty_requests(pauses, gateway):
    gateway.when(**ROUTE, times=1).reply(500)
    quick = [pause for pause in pauses() if pause < 4]
    assert 49 <= len(quick) <= 51


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({}, [60, 120, 240, 300, 300]), ({"Retry-After": "200"}, [200, 200, 240, 300])],
)
def test_a_429_doubles_the_pause_up_to_ten_intervals(pauses, gateway, headers, expected):
    gateway.when(**ROUTE).reply(429, "slow down", headers)
    assert pauses() == about(*expected)


@pytest.mark.parametrize(
    ("reply", "least", "most"),
    [
        ((401, {"error": {"message": "You didn't provide an API key."}}), 600, 631),
        ((404, "<html>", {"x-envoy-upstream-service-time": "9"}), 600, 631),
        ((401, "", {"x-ext-auth-reason": "credential not found"}), 29, 31),
    ],
    ids=["the provider's JSON", "a page that Envoy passed on", "the gateway's auth"],
)
def test_a_provider_is_asked_no_more_often_for_free_than_for_money(pauses, gateway, reply, least, most):
    gateway.when(method="GET").reply(*reply)
    seen = pauses(external=True)
    assert least <= min(seen[1:]) and max(seen) <= most
