"""Sends one target the requests that its record calls for, and writes down what came back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from llm_health.app.admission import Admission
from llm_health.app.rounds import round_beside_sleepers, send_round
from llm_health.app.workload import MAX_REPLICAS_AT_ONCE, WorkloadReader
from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors import next_probe
from llm_health.detectors.case import Case
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.route_record import RouteRecord, failures, is_outage
from llm_health.detectors.slowness import slow_limit, worth_timing
from llm_health.model.objects import Pod
from llm_health.model.probing import Attempt, Endpoint, ReplicaCheck, Round
from llm_health.model.target import Task
from llm_health.probes.client import ModelClient, Tools
from llm_health.probes.replicas import ask_engine

MAX_REPLICAS_PER_ROUND = 16
# How long a hard error waits for its diagnosis. A later one still corrects the layer.
_DIAGNOSIS_GRACE = 1


async def _save_nothing() -> None:
    """The CLI keeps nothing from one run to the next."""


class Services(NamedTuple):
    """What all probers share."""

    tools: Tools
    evaluator: Evaluator
    gatherer: Gatherer
    admission: Admission
    save_state: Callable[[], Awaitable[None]] = _save_nothing


class Prober:
    __slots__ = ("_diagnosis", "_services", "_workload", "case")

    def __init__(self, services: Services, case: Case) -> None:
        self._services, self.case = services, case
        self._workload = WorkloadReader(case, services.evaluator, services.gatherer)
        self._diagnosis: asyncio.Task[None] | None = None

    def stop(self) -> None:
        self._cancel_diagnosis()
        self._services.admission.leave_sample(self)

    async def finish(self) -> None:
        """Waits for a diagnosis that is under way."""
        if self._diagnosis:
            await self._diagnosis

    async def probe_route(self, route: RouteRecord) -> None:
        try:
            await self._probe_route(route)
        finally:
            if not self._diagnosis or self._diagnosis.done():
                self._leave_sample()

    def _leave_sample(self) -> None:
        """It keeps its place until its failure is confirmed and diagnosed. Then another gets a turn."""
        if not self.case.record.free.confirming:
            self._services.admission.leave_sample(self)

    async def probe_replicas(self) -> None:
        record, once = self.case.record, self._services.evaluator.context.once
        # Then the route's own rounds ask them.
        if record.free.dead.open and not once and not record.confirming_replica:
            return
        await self._services.admission.wait_turn()
        began = time.time()
        await self._workload.read_pods(record.confirming_replica or bool(record.failing_replicas))
        await self._ask_replicas(began, or_service=False)

    def _client(self, billed: bool = False) -> ModelClient | None:
        case, tools, pay = self.case, self._services.tools, self._pay if billed else None
        return case.plan and ModelClient(
            tools, case.target, case.plan, case.record.hints, pay, find_service=self._workload.find_service
        )

    async def _pay(self) -> bool:
        """The count is saved before the request is sent, so that no kill can lose it."""
        record, limit = self.case.record, self._services.tools.settings.external.daily_limit
        if spent := record.budget.spend(time.time(), limit):
            record.budget = spent
            await self._services.save_state()
        return spent is not None

    async def _probe_route(self, route: RouteRecord) -> None:
        case, record, evaluator = self.case, self.case.record, self._services.evaluator
        async with self._services.admission.round(self, case.target.subject.namespace) as brief:
            if not (client := self._client(billed=route is record.billed)):
                return
            if client.plan.in_cluster and not client.plan.service:
                await self._workload.read_pods()
            await self._workload.find_sleepers(client)
            if record.asleep:
                return
            # One that has woken starts a new record.
            route = route if route is record.billed else record.free
            if record.sleepers:
                round_ = await round_beside_sleepers(client, record)
            else:
                round_ = await send_round(client, record, route, route.confirming, brief)
            spared = client.plan.billed or case.target.auth_enabled is False
            if endpoint := not spared and next_probe.auth_check(round_, record):
                round_ = round_._replace(anonymous=await client._replace(anonymous=True).ask(endpoint))
        if client.plan.in_cluster and not evaluator.excuses(case, round_):
            await self._look_into(route, round_)
        evaluator.note_round(case, route, round_)

    async def _look_into(self, route: RouteRecord, round_: Round) -> None:
        """The diagnosis runs beside the retries, so that naming the layer adds no time to a finding."""
        settings, failure = self._services.tools.settings, next(iter(failures(round_)), None)
        if not (suspect := failure or worth_timing(self.case.target, round_, settings)):
            return
        brief = not self._services.admission.join_sample(self, self.case.target.subject.namespace)
        latch = route.dead if is_outage(round_) else route.broken
        # One diagnosis serves a whole confirmation. An open finding gets a new one with each full round.
        is_first = not (failure and (latch.open or latch.streak))
        if is_first or (latch.open and not brief and (not self._diagnosis or self._diagnosis.done())):
            self._cancel_diagnosis()
            self._diagnosis = asyncio.create_task(self._diagnose(suspect, brief))
        confirms = latch.streak + 1 >= settings.failure_threshold or route.nearly_flaky
        if self._diagnosis and (not failure or (confirms and not latch.open)):
            patient = (
                not failure or failure.timed_out or failure.shed or self._services.evaluator.context.once
            )
            await asyncio.wait([self._diagnosis], timeout=None if patient else _DIAGNOSIS_GRACE)

    def _cancel_diagnosis(self) -> None:
        if self._diagnosis:
            self._diagnosis.cancel()
        self._diagnosis = None

    async def _diagnose(self, suspect: Attempt, brief: bool) -> None:
        """A brief diagnosis sends nothing through the route."""
        if not (endpoint := suspect.endpoint):
            return
        began = time.time()
        await self._workload.read_pods(suspect.failed)
        barred = endpoint.published and not (self.case.plan and self.case.plan.lists_by_header)
        listing = () if brief or endpoint.direct or barred else (self._list_models(endpoint, began),)
        await asyncio.gather(self._ask_replicas(began, suspect), *listing)
        self._leave_sample()

    async def _list_models(self, endpoint: Endpoint, began: float) -> None:
        if client := self._client():
            attempt = await client.ask(endpoint._replace(task=Task.MODELS), fresh=True)
            self._services.evaluator.note_listing(self.case, self.case.record.interpret(attempt), began)

    async def _ask_replicas(
        self, began: float, suspect: Attempt | None = None, or_service: bool = True
    ) -> None:
        if not (client := self._client()):
            return
        await self._workload.find_sleepers(client)
        record = self.case.record
        most = MAX_REPLICAS_AT_ONCE if self._services.evaluator.context.once else MAX_REPLICAS_PER_ROUND
        pods: list[Pod | None] = [*next_probe.choose_replicas(record, most)]
        pods = pods or [None] * (or_service and not record.sleepers)
        await asyncio.gather(*(self._ask_replica(client, pod, began, suspect) for pod in pods))

    async def _ask_replica(
        self, client: ModelClient, pod: Pod | None, began: float, suspect: Attempt | None
    ) -> None:
        case, name = self.case, pod.name if pod else ""
        if not (endpoint := Endpoint.to_pod(pod) if pod else client.plan.service):
            return
        if like := suspect and suspect.endpoint:
            endpoint = endpoint._replace(
                model=like.model, task=None if like.task is Task.MODELS else like.task
            )
        attempt, load = await ask_engine(
            client,
            endpoint,
            slow_limit(case.target, client.tools.settings),
            shedding=suspect is not None and suspect.shed,
            limit=client.plan.concurrency if suspect and suspect.timed_out else 0,
        )
        # It may have been replaced while we waited.
        if not pod or any(each.name == name and each.created == pod.created for each in case.record.pods):
            check = ReplicaCheck(name, attempt, load, bool(pod and pod.role == "prefill"), began, time.time())
            self._services.evaluator.note_replica(case, check)
