"""How many rounds run at once while all of them hang."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from llm_health.schedule.limiter import CROWD, MAX_BRIEF_ROUNDS, MAX_SAMPLE, SAMPLE, ProbeLimiter


def started(namespaces):
    """By namespace and by whether it is brief, for one round in each of these that never ends."""
    limiter, counts = ProbeLimiter(), Counter()

    async def hang(namespace):
        async with limiter.round(object(), namespace) as brief:
            counts[namespace, brief] += 1
            await asyncio.Event().wait()

    async def run():
        tasks = [asyncio.create_task(hang(namespace)) for namespace in namespaces]
        for _ in range(3 * len(tasks)):
            await asyncio.sleep(0)

    asyncio.run(run())
    return counts


def test_one_namespace_leaves_room_for_its_neighbour():
    counts = started(["noisy"] * 5000 + ["quiet"])
    assert counts == {("noisy", False): SAMPLE, ("noisy", True): MAX_BRIEF_ROUNDS, ("quiet", False): 1}


def test_many_namespaces_are_bounded_too():
    counts = started([f"team-{number}" for number in range(5000)])
    assert Counter(brief for _, brief in counts) == {False: MAX_SAMPLE, True: MAX_BRIEF_ROUNDS}


def test_nobody_hurries_in_a_crowd():
    async def may_hurry(hanging):
        limiter = ProbeLimiter()
        async with AsyncExitStack() as rounds:
            for _ in range(SAMPLE + hanging):
                await rounds.enter_async_context(limiter.round(object(), "noisy"))
            during = limiter.may_hurry(object(), "quiet")
        return during, limiter.may_hurry(object(), "quiet")

    assert [asyncio.run(may_hurry(CROWD + more)) for more in (0, 1)] == [(True, True), (False, True)]
