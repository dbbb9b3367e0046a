"""When each target is probed. Each runs on its own, so one that hangs delays no other."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Collection
from operator import countOf

from llm_health.model.findings import Reason, Subject
from llm_health.model.probing import Attempt, Outcome, Round
from llm_health.schedule import pace
from llm_health.schedule.pace import BY_ROUTE, LEAST_GAP, Job
from llm_health.schedule.prober import Prober, Services
from llm_health.state.case import Case

# Probes that fall in the same fiftieth of the interval start together, which saves most of the wake-ups.
_SLOTS = 50
_FIRST_PROBES_PER_SECOND = 400
# Rounds count in their order, so more would only make the news old.
_MOST_OVERTAKEN = 6
_MISHAP = Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_IMPAIRED, "could not be probed: llm-health met an error")

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, services: Services, may_spend: Callable[[], bool]) -> None:
        self._services, self._settings, self._may_spend = services, services.tools.settings, may_spend
        self._loop = asyncio.get_running_loop()
        self._probers: dict[Subject, Prober] = {}
        self._pending: dict[tuple[Subject, Job], asyncio.TimerHandle | asyncio.Task[None]] = {}
        # The rounds that are still under way, though the next has begun.
        self._overtaken: dict[asyncio.Task[None], Subject] = {}
        self.last_probe = 0.0

    def __len__(self) -> int:
        return len(self._probers)

    def follow(self, cases: Collection[Case]) -> None:
        """Starts the jobs that each now needs, and stops probing those that have no plan."""
        new = []
        for case in cases:
            subject = case.target.subject
            if not case.plan:
                self.forget(subject)
                continue
            prober = self._probers.setdefault(subject, Prober(self._services, case))
            needed = (job for job in Job if pace.needs(case, job, self._settings))
            new += [(prober, job) for job in needed if (subject, job) not in self._pending]
        window = min(self._settings.interval / 2, len(new) / _FIRST_PROBES_PER_SECOND)
        for prober, job in new:
            # The first billed request waits, so that a crash loop of ours spends nothing.
            waits = job in (Job.BILLED, Job.COUNTERS)
            period = self._settings.external.interval if job is Job.BILLED else self._settings.interval
            wait = period * random.uniform(0.1, 1) if waits else window * random.random()
            self._schedule(prober, job, self._loop.time() + wait, first=job is not Job.BILLED)

    def forget(self, subject: Subject) -> None:
        if prober := self._probers.pop(subject, None):
            prober.stop()
            for job in Job:
                if pending := self._pending.pop((subject, job), None):
                    pending.cancel()
            for task in [task for task, its in self._overtaken.items() if its == subject]:
                task.cancel()

    def forget_all(self) -> None:
        for subject in list(self._probers):
            self.forget(subject)

    def _schedule(
        self, prober: Prober, job: Job, due: float, exactly: bool = False, first: bool = False
    ) -> None:
        slot = self._settings.interval / _SLOTS
        when = due if exactly else math.floor(due / slot) * slot
        self._pending[prober.case.target.subject, job] = self._loop.call_at(
            when, self._start, prober, job, due, first
        )

    def _start(self, prober: Prober, job: Job, due: float, first: bool) -> None:
        key = (prober.case.target.subject, job)
        if pace.needs(prober.case, job, self._settings):
            self._pending[key] = self._loop.create_task(self._run(prober, job, due, first))
        else:
            del self._pending[key]

    def _overtake(self, prober: Prober) -> None:
        """Waiting out each time-out before the next request would take three times as long to find a hang."""
        subject = prober.case.target.subject
        late = self._pending.get((subject, Job.ROUTE))
        under_way = countOf(self._overtaken.values(), subject)
        if isinstance(late, asyncio.Task) and under_way < _MOST_OVERTAKEN and prober.overlaps():
            self._overtaken[late] = subject
            late.add_done_callback(self._overtaken.pop)
            self._start(prober, Job.ROUTE, self._loop.time(), first=False)

    async def _run(self, prober: Prober, job: Job, due: float, first: bool) -> None:
        case, settings = prober.case, self._settings
        wait = pace.patience(case, self._services.evaluator.context) if job is Job.ROUTE else None
        overtaking = self._loop.call_later(wait, self._overtake, prober) if wait else None
        try:
            may_pay = job is not Job.BILLED or self._may_spend()
            if may_pay and pace.may_ask(case, job, time.time(), settings.external.interval):
                await prober.run(job)
                self.last_probe = time.time() if job in BY_ROUTE else self.last_probe
        except Exception:
            log.exception("a probe failed on our side", extra={"subject": case.target.subject._asdict()})
            # Or its last verdict would stand for as long as this goes on.
            if job in BY_ROUTE:
                mishap = Round(time.time(), (_MISHAP,))
                self._services.evaluator.note_round(case, pace.route_of(case, job), mishap)
        finally:
            if overtaking:
                overtaking.cancel()
        if asyncio.current_task() not in self._overtaken:
            self._schedule_next(prober, job, due, first)

    def _schedule_next(self, prober: Prober, job: Job, due: float, first: bool) -> None:
        interval = pace.period(prober.case, job, self._settings)
        now, hurries = self._loop.time(), job is Job.ROUTE and prober.hurries()
        if wait := pace.backoff_after_429(prober.case, job, interval):
            self._schedule(prober, job, now + wait)
        elif pace.needs_retry(prober.case, job):
            self._schedule(prober, job, now + interval / 10, exactly=True)
        elif hurries and interval > LEAST_GAP:
            self._schedule(prober, job, max(due + max(interval / 10, LEAST_GAP), now), exactly=True)
        elif first:
            # The first round came as soon as it could, and the second takes a random place in the interval.
            self._schedule(prober, job, now + interval * random.random())
        else:
            self._schedule(prober, job, max(due + interval, now + interval / 10))
