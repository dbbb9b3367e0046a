"""One step of probing a target: a round, the diagnosis that it calls for, and the entry in the record."""

import asyncio

from llm_health.app.admission import Admission
from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.case import Case
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.probe_record import ProbeRecord, failures, is_outage
from llm_health.model.evidence import Unreadable, WorkloadPods
from llm_health.model.objects import Pod
from llm_health.model.probing import Attempt, Diagnosis, Plan, Round
from llm_health.probes.client import Tools
from llm_health.probes.prober import Prober

# How long a hard error waits for its diagnosis. A later one still corrects the layer.
_DIAGNOSIS_GRACE = 1
_PODS_TIMEOUT = 1


class Examiner:
    __slots__ = (
        "_admission",
        "_diagnosis",
        "_evaluator",
        "_gatherer",
        "_prober",
        "_queue_was_gone",
        "_tools",
        "_unconfirmed",
        "case",
        "record",
    )

    def __init__(
        self,
        tools: Tools,
        evaluator: Evaluator,
        gatherer: Gatherer,
        admission: Admission,
        case: Case,
        plan: Plan,
        record: ProbeRecord,
        prober: Prober | None = None,
    ) -> None:
        self._tools, self._evaluator, self._gatherer, self.case, self.record = (
            tools,
            evaluator,
            gatherer,
            case,
            record,
        )
        self._admission = admission
        self._prober = prober or Prober(tools, case.target, plan, billed=record is case.billed)
        self._diagnosis: asyncio.Task[None] | None = None
        self._unconfirmed: Diagnosis | None = None
        self._queue_was_gone = False

    async def step(self) -> None:
        try:
            await self._step()
        finally:
            # It keeps its place until its failure is confirmed, and then another gets a turn.
            if not self.record.confirming:
                self._admission.leave_sample(self)

    async def _step(self) -> None:
        case, record = self.case, self.record
        async with self._admission.round(self, case.target.subject.namespace) as brief:
            if case.plan is None:
                return
            earlier, self._unconfirmed = self._unconfirmed, None
            round_ = await self._prober.round(case.target, case.plan, record.confirming, brief)
        suspect = self._suspect(round_)
        if suspect and not self._evaluator.excuses(case, round_):
            if earlier and (suspect.failed or not record.broken.open):
                self._adopt(earlier, suspect)
            await self._look_into(suspect, round_)
        self._evaluator.note_round(case, record, round_)

    async def diagnose(self, attempt: Attempt, brief: bool) -> None:
        self.record.diagnosis = await self._prober.diagnose(attempt, await self._pods(), brief)
        self._evaluator.note_diagnosis(self.case)

    async def _diagnose_again(self, attempt: Attempt) -> None:
        """Counts only if a later round fails too, or an engine's recovery would accuse the gateway."""
        self._unconfirmed = await self._prober.diagnose(attempt, await self._pods())

    def _adopt(self, diagnosis: Diagnosis, suspect: Attempt) -> None:
        """A busy engine's queue empties now and then, so it takes two looks to call it anything else."""
        had_queue, has_queue = (any(e.queue for e in d.engines) for d in (self.record.diagnosis, diagnosis))
        late = suspect.timed_out or not suspect.failed
        self._queue_was_gone = late and had_queue and not has_queue and not self._queue_was_gone
        if not self._queue_was_gone:
            self.record.diagnosis = diagnosis

    def stop(self) -> None:
        self._cancel_diagnosis()
        self._admission.leave_sample(self)

    def _cancel_diagnosis(self) -> None:
        if self._diagnosis:
            self._diagnosis.cancel()
        self._diagnosis = None

    def _suspect(self, round_: Round) -> Attempt | None:
        slow = (a for a in round_.attempts if (a.first_token or 0) > self._tools.settings.slow)
        return next(iter(failures(round_)), None) or next(slow, None)

    async def _look_into(self, suspect: Attempt, round_: Round) -> None:
        """The diagnosis runs beside the retries, so that naming the layer adds no time to a finding."""
        record, settings = self.record, self._tools.settings
        latch = record.dead if is_outage(round_) else record.broken if suspect.failed else record.slow
        brief = not self._admission.join_sample(self, self.case.target.subject.namespace)
        # One diagnosis serves a whole confirmation. An open finding gets a new one with each full round.
        if latch.open or (record.broken.open and not suspect.failed):
            if not brief and (not self._diagnosis or self._diagnosis.done()):
                self._diagnosis = asyncio.create_task(self._diagnose_again(suspect))
            return
        if not latch.streak:
            self._cancel_diagnosis()
            self._unconfirmed, self._queue_was_gone = None, False
            if record.calm:
                record.diagnosis = Diagnosis(round_.engines)
            self._diagnosis = asyncio.create_task(self.diagnose(suspect, brief))
        confirms = latch.streak + 1 >= settings.failure_threshold or (suspect.failed and record.nearly_flaky)
        if confirms and self._diagnosis:
            patient = suspect.timed_out or not suspect.failed or self._evaluator.context.once
            await asyncio.wait([self._diagnosis], timeout=None if patient else _DIAGNOSIS_GRACE)

    async def _pods(self) -> list[Pod]:
        subject = self.case.target.subject
        if not self.case.target.runs_pods:
            return []
        try:
            timeout = max(_PODS_TIMEOUT, self._tools.settings.timeout / 4)
            found = await asyncio.wait_for(self._gatherer.fresh(WorkloadPods(subject.namespace)), timeout)
        except TimeoutError:
            return []
        return [] if isinstance(found, Unreadable) else found.get(subject.name, [])
