"""When the scheduler probes, at the default settings and on a clock that the test moves."""

import asyncio
from itertools import pairwise

import pytest

from llm_health.app.admission import Admission
from llm_health.app.prober import Services
from llm_health.app.scheduler import Scheduler
from llm_health.probes.client import Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.pulse import Pulse
from llm_health.probes.transport import Transport
from tests.probes.client import NoAccounts
from tests.rig import objects
from tests.rig.clock import Clock, move

ROUTE = {"method": "POST", "host": "llm.example.com"}


class NoPods:
    async def fresh(self, *_):
        return {}


@pytest.fixture
def pauses(new_world, gateway):
    """The seconds between the probes of one service, over twenty minutes."""
    world = new_world(probe={"connectTo": [{"from": "*", "to": gateway.address}]})
    world.apply(*objects.one_way(objects.llm_stack("llm", "chat", age=3600)))
    settings, times = world.settings.probe, []

    async def probe():
        clock = asyncio.get_running_loop()
        # It never applies, and so is asked about every request.
        gateway.when(**ROUTE, where=lambda _: times.append(clock.time())).reply()
        transport = Transport(settings, Pulse())
        tools = Tools(settings, transport, Credentials(settings, NoAccounts()))
        scheduler = Scheduler(
            Services(tools, world.evaluator, NoPods(), Admission()), may_spend=lambda: False
        )
        scheduler.follow([world.case("chat")])
        await move(1200)
        scheduler.forget_all()
        await transport.close()
        return [later - earlier for earlier, later in pairwise(times)]

    return lambda: Clock.run(probe())


def about(*seconds):
    """A probe may start early by a fiftieth of the interval."""
    return pytest.approx(list(seconds), abs=0.8)


def test_a_healthy_service_takes_a_random_place_and_keeps_it(pauses):
    first, *rest = pauses()
    assert first <= 30.1
    assert rest[1:39] == about(*[30] * 38)


def test_a_failure_is_confirmed_at_a_tenth_of_the_interval(pauses, gateway):
    gateway.when(**ROUTE).reply(500)
    assert pauses()[:5] == about(3, 3, 30, 30, 30)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({}, [60, 120, 240, 300, 300]), ({"Retry-After": "200"}, [200, 200, 240, 300])],
)
def test_a_429_doubles_the_pause_up_to_ten_intervals(pauses, gateway, headers, expected):
    gateway.when(**ROUTE).reply(429, "slow down", headers)
    assert pauses() == about(*expected)
