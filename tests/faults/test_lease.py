"""The election at its real timings, on a real Lease and a clock that the test moves."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection
from llm_health.cluster.lease import Election
from llm_health.settings import LeaderElection
from tests.rig.clock import Clock, move


@pytest.fixture
def with_two_replicas(cluster, namespace):
    """Plays a story, which is given the leader and the standby."""

    async def join(stack, identity):
        api = Api(await Connection.open(cluster.kubeconfig, None))
        stack.push_async_callback(api.close)
        election = Election(api, LeaderElection(enabled=True, namespace=namespace))
        election.identity, election.task = identity, asyncio.create_task(election.run())
        stack.callback(election.task.cancel)
        await move(1)
        return election

    async def play(story):
        async with AsyncExitStack() as stack:
            await story(await join(stack, "first"), await join(stack, "second"))

    return lambda story: Clock.run(play(story))


def test_a_leader_that_renews_keeps_the_lease(with_two_replicas):
    async def story(leader, standby):
        for _ in range(60):
            await move(1)
            assert (leader.certain, standby.leading) == (True, False)

    with_two_replicas(story)


def test_a_dead_leader_stops_being_certain_before_the_standby_takes_over(with_two_replicas):
    async def story(leader, standby):
        leader.task.cancel()

        await move(10)
        assert (leader.certain, standby.leading) == (False, False)
        await move(3)
        assert not standby.leading
        await move(7)
        assert standby.certain

    with_two_replicas(story)


def test_a_leader_that_resigns_is_followed_at_the_next_try(with_two_replicas):
    async def story(leader, standby):
        leader.task.cancel()
        await leader.resign()

        await move(2.5)
        assert standby.certain

    with_two_replicas(story)
