"""Sends one target the requests that its record calls for, and writes down what came back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.serving.slowness import slow_limit, worth_timing
from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Endpoint, Outcome, Round
from llm_health.model.target import Task
from llm_health.probes.client import ModelClient, Tools
from llm_health.probes.replicas import FIRM, ask_engine, ask_firmly
from llm_health.schedule import choices, pace
from llm_health.schedule.choices import Engine
from llm_health.schedule.counting import read_engines_counters
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.pace import Job
from llm_health.schedule.rounds import round_beside_sleepers, send_round, with_comparison
from llm_health.schedule.workload import MAX_REPLICAS_AT_ONCE, WorkloadReader
from llm_health.state.case import Case
from llm_health.state.output_record import ROUTE
from llm_health.state.route_record import RouteRecord

MAX_REPLICAS_PER_ROUND = 16


async def _save_nothing() -> None:
    """The CLI keeps nothing from one run to the next."""


class Services(NamedTuple):
    """What all probers share."""

    tools: Tools
    evaluator: Evaluator
    gatherer: Gatherer
    limiter: ProbeLimiter
    save_state: Callable[[], Awaitable[None]] = _save_nothing


class Prober:
    def __init__(self, services: Services, case: Case) -> None:
        self._services, self.case = services, case
        self._context, self._namespace = services.evaluator.context, case.target.subject.namespace
        self._workload = WorkloadReader(case, services.evaluator, services.gatherer)
        self._diagnosis: asyncio.Task[None] | None = None
        # The endpoint whose diagnosis began before its request had failed.
        self._diagnosed: Endpoint | None = None
        self._last_round: asyncio.Event | None = None

    def stop(self) -> None:
        self._cancel_diagnosis()
        self._services.limiter.sample.leave(self)
        self._services.limiter.hurried.leave(self)

    def hurries(self) -> bool:
        """Whether the next round is to come soon. It takes one of the few places for that, or gives it up."""
        limiter = self._services.limiter
        if pace.may_hurry(self.case, self._context) and limiter.may_hurry(self, self._namespace):
            return True
        limiter.hurried.leave(self)
        return False

    def overlaps(self) -> bool:
        """Whether to start a round beside one that is late. The diagnosis then starts too."""
        case, limiter, route = self.case, self._services.limiter, self.case.record.free
        has_room = (join(self, self._namespace) for join in (limiter.sample.join, limiter.may_hurry))
        if not (pace.may_overlap(case, self._context) and all(has_room)):
            return False
        late = min(route.unanswered, key=lambda each: bool(each.task or each.model), default=None)
        if late and case.plan and case.plan.in_cluster and not (route.confirming or self._is_diagnosing):
            self._diagnosed = late
            self._start_diagnosis(Attempt(Outcome.FAILED, Reason.ROUTE_TIMEOUT, endpoint=late), brief=False)
        return True

    @property
    def _is_diagnosing(self) -> bool:
        return self._diagnosis is not None and not self._diagnosis.done()

    async def finish(self) -> None:
        """Waits for a diagnosis that is under way."""
        if self._diagnosis:
            await self._diagnosis

    async def run(self, job: Job) -> None:
        if job is Job.REPLICAS:
            await self._probe_replicas()
            return
        if job is Job.COUNTERS:
            await self._read_counters()
            return
        earlier, noted = None, asyncio.Event()
        if job is Job.ROUTE:
            earlier, self._last_round = self._last_round, noted
        try:
            await self._probe_route(job, earlier, lambda: self._last_round is not noted)
        finally:
            noted.set()
            if self._last_round is noted:
                self._last_round = None
            if not (self._is_diagnosing or self._last_round):
                self._leave_sample()

    def _leave_sample(self) -> None:
        """It keeps its place until its failure is confirmed and diagnosed. Then another gets a turn."""
        if not self.case.record.free.confirming:
            self._services.limiter.sample.leave(self)

    async def _probe_replicas(self) -> None:
        record = self.case.record
        # Then the route's own rounds ask them.
        if record.free.all_fail.open and not self._context.once and not record.confirming_replica:
            return
        await self._services.limiter.wait_turn()
        began = time.time()
        await self._workload.read_pods(record.confirming_replica or bool(record.failing_replicas))
        await self._ask_replicas(began, or_service=False, successes=1)

    async def _read_counters(self) -> None:
        await self._services.limiter.wait_turn()
        await self._workload.read_pods()
        if client := self.client():
            await read_engines_counters(client, self.case)
            self._services.evaluator.note_traffic(self.case)

    def _with_questions(self, client: ModelClient, source: str) -> ModelClient:
        questions = choices.take_questions(self.case, source, self._context)
        return client._replace(questions=questions) if questions else client

    def client(self, billed: bool = False) -> ModelClient | None:
        case, tools, pay = self.case, self._services.tools, self._pay if billed else None
        return case.plan and ModelClient(
            tools,
            case.target,
            case.plan,
            case.record.hints,
            pay,
            find_service=self._workload.find_service,
            own_requests=case.record.traffic.own,
        )

    async def _pay(self) -> bool:
        """The count is saved before the request is sent, so that no kill can lose it."""
        record, limit = self.case.record, self._services.tools.settings.external.daily_limit
        if spent := record.budget.spend(time.time(), limit):
            record.budget = spent
            await self._services.save_state()
        return spent is not None

    async def _probe_route(
        self, job: Job, earlier: asyncio.Event | None, overtaken: Callable[[], bool]
    ) -> None:
        case, record, evaluator = self.case, self.case.record, self._services.evaluator
        async with self._services.limiter.round(self, self._namespace) as brief:
            if not (client := self.client(billed=job is Job.BILLED)):
                return
            if client.plan.in_cluster:
                await self._workload.read_pods()
            await self._workload.find_sleepers(client)
            if record.asleep:
                return
            # One that has woken starts a new record.
            route = pace.route_of(case, job)
            if record.sleepers:
                round_ = await round_beside_sleepers(client, record)
            else:
                retry = route.confirming or route.losses.in_doubt
                sending = send_round(self._with_questions(client, ROUTE), case, route, retry, brief)
                compares = client.plan.in_cluster and route.losses.is_partial and not brief and self.hurries()
                round_ = await (with_comparison(sending, client, record) if compares else sending)
            spared = client.plan.billed or case.target.auth_enabled is False
            if endpoint := not spared and choices.auth_check(round_, record):
                round_ = round_._replace(anonymous=await client._replace(anonymous=True).ask(endpoint))
        # A success comes back sooner than a time-out, and must not be taken for the older news.
        if earlier:
            await earlier.wait()
        # If each of the rounds that overlap were timed, their results would pile up.
        outdated = overtaken() and not round_.failures
        if client.plan.in_cluster and not (outdated or evaluator.ignores(case, round_)):
            await self._look_into(route, round_)
        evaluator.note_round(case, route, round_)

    async def _look_into(self, route: RouteRecord, round_: Round) -> None:
        """The diagnosis runs beside the retries, so that naming the layer adds no time to a finding."""
        case, services = self.case, self._services
        settings, diagnosed, self._diagnosed = services.tools.settings, self._diagnosed, None
        if not (suspect := next(iter(round_.failures), None) or worth_timing(case.target, round_, settings)):
            return
        brief = not services.limiter.sample.join(self, self._namespace)
        began_early = bool(diagnosed and suspect.endpoint and diagnosed.model == suspect.endpoint.model)
        if pace.starts_diagnosis(route, round_, began_early, not (brief or self._is_diagnosing)):
            self._start_diagnosis(suspect, brief)
        if self._diagnosis and (wait := pace.wait_for_diagnosis(route, round_, self._context)) != 0:
            await asyncio.wait([self._diagnosis], timeout=wait)

    def _start_diagnosis(self, suspect: Attempt, brief: bool) -> None:
        self._cancel_diagnosis()
        self._diagnosis = asyncio.create_task(self._diagnose(suspect, brief))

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
        # Those that follow the first only have to show that it still holds.
        is_news = suspect.failed and not self.case.record.free.some_fail.open
        successes = 0 if brief else FIRM if is_news else 1
        lists = not (brief or endpoint.direct or barred)
        listing = (self._list_models(endpoint, began, successes),) if lists else ()
        await asyncio.gather(self._ask_replicas(began, suspect, successes=successes), *listing)
        self._leave_sample()

    async def _list_models(self, endpoint: Endpoint, began: float, successes: int) -> None:
        if client := self.client():
            attempt = await ask_firmly(client, endpoint._replace(task=Task.MODELS), successes)
            self._services.evaluator.note_listing(self.case, self.case.record.interpret(attempt), began)

    async def _ask_replicas(
        self, began: float, suspect: Attempt | None = None, or_service: bool = True, successes: int = 0
    ) -> None:
        if not (client := self.client()):
            return
        await self._workload.find_sleepers(client)
        record = self.case.record
        most = MAX_REPLICAS_AT_ONCE if self._context.once else MAX_REPLICAS_PER_ROUND
        if (pods := choices.choose_replicas(record, most)) or (or_service and not record.sleepers):
            engines = choices.engines(pods, client.plan)
            await asyncio.gather(*(self._ask_replica(client, e, began, suspect, successes) for e in engines))

    async def _ask_replica(
        self, client: ModelClient, engine: Engine, began: float, suspect: Attempt | None, successes: int
    ) -> None:
        case, (endpoint, pod) = self.case, engine
        if like := suspect and suspect.endpoint:
            task = None if like.task is Task.MODELS else like.task
            endpoint = endpoint._replace(model=like.model, task=task)
        elif pod and pod.role == "engine":
            client = self._with_questions(client, pod.name)
        attempt, load = await ask_engine(
            client,
            endpoint,
            slow_limit(case.target, client.tools.settings),
            successes=successes,
            shedding=suspect is not None and suspect.shed,
            limit=client.plan.concurrency if suspect and suspect.timed_out else 0,
        )
        check = engine.check(attempt, began, load, time.time())
        if pod and pod.node and attempt.failed:
            self._workload.expect_node(pod)
        # Our own stall must not wipe out what we know of it.
        if attempt.reason is Reason.PROBE_IMPAIRED and not load and check.pod in case.record.replicas:
            return
        # It may have been replaced while we waited.
        if not pod or any(each.name == pod.name and each.created == pod.created for each in case.record.pods):
            self._services.evaluator.note_replica(case, check)
