"""When each target is probed. Each runs on its own, so one that hangs delays no other."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Collection

from llm_health.app.admission import Admission
from llm_health.app.examiner import Examiner
from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.case import Case
from llm_health.detectors.evaluator import Evaluator
from llm_health.model.findings import Reason, Subject
from llm_health.model.probing import Attempt, Outcome, Plan, Round
from llm_health.probes.client import Tools
from llm_health.probes.prober import Prober

# Probes that fall in the same fiftieth of the interval start together, which saves most of the wake-ups.
_SLOTS = 50
_FIRST_PROBES_PER_SECOND = 400
MAX_BACKOFF_INTERVALS = 10
_MISHAP = Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_IMPAIRED, "could not be probed: llm-health met an error")

log = logging.getLogger(__name__)


class _Job:
    __slots__ = ("billed", "due", "examiner", "pending", "rounds", "throttled")

    def __init__(self, examiner: Examiner, billed: bool) -> None:
        self.examiner, self.billed = examiner, billed
        self.pending: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self.due = 0.0
        self.rounds = self.throttled = 0


class Scheduler:
    def __init__(
        self, tools: Tools, evaluator: Evaluator, gatherer: Gatherer, may_spend: Callable[[], bool]
    ) -> None:
        self._tools, self._evaluator, self._gatherer, self._may_spend = tools, evaluator, gatherer, may_spend
        self._loop = asyncio.get_running_loop()
        self._jobs: dict[Subject, list[_Job]] = {}
        # These count what was spent, and so outlive a pause in probing or in leading.
        self._spenders: dict[Subject, Prober] = {}
        self._admission = Admission()
        self.last_probe = 0.0

    def __len__(self) -> int:
        return len(self._jobs)

    def follow(self, cases: Collection[Case]) -> None:
        """Starts probing those that have a plan, and stops probing those that have none."""
        settings, new = self._tools.settings, []
        for case in cases:
            jobs = self._jobs.get(case.target.subject)
            if jobs and (case.plan is None or jobs[0].examiner.record is not case.probes):
                self._stop(case.target.subject)
            if case.plan and case.target.subject not in self._jobs:
                new.append((case, case.plan))
        window = min(settings.interval / 2, len(new) / _FIRST_PROBES_PER_SECOND)
        for case, plan in new:
            jobs = self._jobs[case.target.subject] = []
            for record in filter(None, (case.probes, case.billed)):
                prober = self._spender(case, plan) if record is case.billed else None
                examiner = Examiner(
                    self._tools, self._evaluator, self._gatherer, self._admission, case, plan, record, prober
                )
                jobs.append(_Job(examiner, billed=record is case.billed))
                # The first billed request waits, so that a crash loop of ours spends nothing.
                wait = (
                    settings.external.interval * random.uniform(0.1, 1)
                    if jobs[-1].billed
                    else window * random.random()
                )
                self._schedule(jobs[-1], self._loop.time() + wait)

    def _spender(self, case: Case, plan: Plan) -> Prober:
        fresh = Prober(self._tools, case.target, plan, billed=True)
        return self._spenders.setdefault(case.target.subject, fresh)

    def forget(self, subject: Subject) -> None:
        self._stop(subject)
        self._spenders.pop(subject, None)

    def _stop(self, subject: Subject) -> None:
        for job in self._jobs.pop(subject, ()):
            job.examiner.stop()
            if job.pending:
                job.pending.cancel()
            # A cancelled task keeps its frames, and they keep the job: a cycle that holds the whole target.
            job.pending = None

    def forget_all(self) -> None:
        for subject in list(self._jobs):
            self._stop(subject)

    def _schedule(self, job: _Job, due: float, exactly: bool = False) -> None:
        slot = self._tools.settings.interval / _SLOTS
        job.due = due
        job.pending = self._loop.call_at(due if exactly else math.floor(due / slot) * slot, self._start, job)

    def _start(self, job: _Job) -> None:
        job.pending = self._loop.create_task(self._run(job))

    async def _run(self, job: _Job) -> None:
        examiner, settings = job.examiner, self._tools.settings
        try:
            # While the free probe fails, a billed one could only fail with it.
            if not job.billed or (self._may_spend() and not examiner.case.probes.broken.open):
                await examiner.step()
                self.last_probe = time.time()
        except Exception:
            log.exception(
                "a probe failed on our side", extra={"subject": examiner.case.target.subject._asdict()}
            )
            # Or its last verdict would stand for as long as this goes on.
            self._evaluator.note_round(examiner.case, examiner.record, Round(time.time(), (_MISHAP,)))
        interval = settings.external.interval if job.billed else settings.interval
        doubt, now = examiner.record.doubt, self._loop.time()
        job.rounds += 1
        job.throttled = job.throttled + 1 if doubt and doubt.reason is Reason.PROBE_THROTTLED else 0
        if doubt and job.throttled:
            wait = max(doubt.retry_after, interval * 2 ** min(job.throttled, 4))
            self._schedule(job, now + min(wait, MAX_BACKOFF_INTERVALS * interval))
        elif examiner.record.confirming and not doubt:
            self._schedule(job, now + interval / 10, exactly=True)
        elif job.rounds == 1 and not job.billed:
            # The first round came as soon as it could, and the second takes a random place in the interval.
            self._schedule(job, now + interval * random.random())
        else:
            self._schedule(job, max(job.due + interval, now + interval / 10))
