"""`check --wait`: looks again and again, until all have been seen to serve or more waiting is pointless."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from llm_health.app.live_scan import LiveScan
from llm_health.cluster.api import ApiError
from llm_health.detectors.gate import Passage, Standing, standing
from llm_health.detectors.waiting import WaitResult, wait_result
from llm_health.errors import CouldNotLook
from llm_health.probes.stalls import Deadline, StallDetector, Stalled
from llm_health.schedule.sampling import open_addresses
from llm_health.state.case import Case
from llm_health.state.samples import Samples
from llm_health.text import span

_LOOKS_PER_INTERVAL = 6
# By default, half a second apart.
_SAMPLES_PER_INTERVAL = 60
_MODELS_SAMPLED_AT_ONCE = 64
# Lists that have taken this long when the time is up were held up by the API server.
_SLOW_READ = 2


class Terms(NamedTuple):
    limit: float
    samples: int
    soak: float


class Gate:
    def __init__(
        self, scan: LiveScan, stalls: StallDetector, terms: Terms, tell: Callable[[str, str], None]
    ) -> None:
        """`tell` takes a subject and what is new about it."""
        self._scan, self._stalls, self._terms, self._tell = scan, stalls, terms, tell
        self._context, self._began = scan.evaluator.context, self._clock()
        self._passages: dict[Case, Passage] = defaultdict(lambda: Passage(Samples(terms.samples), terms.soak))
        self._room = asyncio.Semaphore(_MODELS_SAMPLED_AT_ONCE)
        self._failure: ApiError | None = None
        self._pause = self._context.settings.probe.interval / _LOOKS_PER_INTERVAL
        self.gave_up = False

    def _clock(self) -> float:
        """It stands still while we do."""
        return time.monotonic() - self._stalls.lost

    @property
    def left(self) -> float:
        return self._began + self._terms.limit - self._clock()

    def standings(self) -> dict[Case, Standing]:
        cases = dict.fromkeys((*self._scan.cases, *self._scan.probed))
        return {case: standing(case, self._passages[case], self._context) for case in cases}

    async def wait(self) -> None:
        try:
            async with Deadline(self._stalls, self._terms.limit):
                await self._look_until_settled()
        except Stalled:
            raise CouldNotLook("llm-health itself was paused for longer than --wait") from None
        except TimeoutError:
            self.gave_up = True
            self._require_api_server()
            self._scan.judge_at_once()

    def _require_api_server(self) -> None:
        """What we saw before it went away is no verdict on the model."""
        since = self._scan.reading_since
        if since and self._failure:
            raise self._failure
        if since and (time.monotonic() - since >= _SLOW_READ or not self._pending()):
            raise ApiError(
                0, f"the API server did not answer before --wait {span(self._terms.limit)} ran out"
            )

    def _pending(self) -> bool:
        return any(each.result is WaitResult.PENDING for each in self.standings().values())

    async def _look_until_settled(self) -> None:
        self._tell("llm-health", f"Waiting for up to {span(self._terms.limit)}.")
        await self._scan.take()
        if not self._scan.cases:
            return
        while True:
            try:
                if await self._look_again():
                    return
            # An API server that is away for a moment must not fail a pipeline.
            except ApiError as error:
                self._tell("The cluster", f"Still trying, since {error}.")
                self._failure = error
                await asyncio.sleep(max(self._pause, error.retry_after))

    async def _look_again(self) -> bool:
        """Gives whether it is settled."""
        if not self._failure:
            await asyncio.gather(*map(self._test, self._scan.probed))
        standings = self.standings()
        if any(each.result is WaitResult.HOPELESS for each in standings.values()):
            return True
        if not self._pending():
            # Lists are not taken at one moment, so a rollout may have begun between two of them.
            await self._scan.read()
            return not self._pending()
        for case, each in standings.items():
            if each.result is WaitResult.PENDING:
                self._tell(case.target.subject.path, each.brief)
        await asyncio.sleep(self._pause)
        await self._scan.take(again=bool(self._terms.soak))
        self._failure = None
        return False

    async def _test(self, case: Case) -> None:
        """One that serves gets its samples, and then its soak."""
        workloads = self._context.facts.workloads.of(case.target.subject)
        revision = (case.target.generation, {each.subject: each.rollout for each in workloads})
        if self._passages[case].revision != revision:
            self._passages[case] = Passage(Samples(self._terms.samples), self._terms.soak, revision)
        passage = self._passages[case]
        serves = wait_result(case, self._context) is WaitResult.SERVES
        if serves and passage.soak_began is None and not case.record.billed:
            passage.samples.follow(case.history.workloads_changed)
            await self._sample(case, passage.samples)
        if self._terms.soak and (passage.soak_began is not None or (serves and passage.is_sampled(case))):
            pods = await self._scan.pods_of(case) if case.plan and case.plan.in_cluster else []
            passage.note_soak(case, pods, self._clock())
        passage.unserved = set(open_addresses(case)) - passage.samples.served

    async def _sample(self, case: Case, samples: Samples) -> None:
        if samples.done:
            return
        async with self._room:
            if not samples.sent:
                self._tell(
                    case.target.subject.path, f"Sending {samples.needed} requests, which must all succeed."
                )
            usual = self._context.settings.probe.interval / _SAMPLES_PER_INTERVAL
            await self._scan.sample(
                case, samples, min(usual, (self.left - self._terms.soak) / 2 / samples.needed)
            )
