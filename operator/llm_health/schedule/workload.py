"""What we must know of a target's workload before we ask it anything: where it is, and whether it sleeps."""

import asyncio
import time
from contextlib import suppress
from typing import TypeVar

from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.serving.restarts import was_drained
from llm_health.model.evidence import NodeOf, NotYet, Query, SpecOf, Unreadable, WorkloadPods
from llm_health.model.findings import Subject
from llm_health.model.objects import Pod, Service, ServiceSpec
from llm_health.model.probing import Attempt, Dial, Endpoint, Load, Outcome, ReplicaCheck, ReplicaState, Sleep
from llm_health.probes.client import ModelClient
from llm_health.probes.replicas import ask_sleep
from llm_health.schedule import choices
from llm_health.schedule.addresses import dial_for, knative_gateway
from llm_health.state.case import Case
from llm_health.state.probe_record import KnownService

T = TypeVar("T")
# The CLI has no next round in which the rest could have their turn, and any one pod may be asleep.
MAX_REPLICAS_AT_ONCE = 256
_LEAST_PATIENCE = 1
_ASLEEP = Load(ReplicaState.ASLEEP, "was put to sleep")


class WorkloadReader:
    __slots__ = ("_asking", "_case", "_evaluator", "_gatherer")

    def __init__(self, case: Case, evaluator: Evaluator, gatherer: Gatherer) -> None:
        self._case, self._evaluator, self._gatherer = case, evaluator, gatherer
        self._asking = asyncio.Lock()

    async def _read(self, query: Query[T], not_before: float) -> T | Unreadable:
        """A slow API server must not hold up the probes."""
        patience = max(_LEAST_PATIENCE, self._evaluator.context.settings.probe.timeout / 4)
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._gatherer.fresh(query, not_before), patience)
        return Unreadable(f"llm-health could not read {query} in time", passing=True)

    async def read_pods(self, in_trouble: bool = False) -> None:
        """While all is well, only a change of its workloads costs the API server a request."""
        case, changed = self._case, self._case.history.workloads_changed
        if case.record.pods_as_of == changed and not in_trouble:
            return
        found = await self._read(WorkloadPods(case.target.subject.namespace, case.target.resource), changed)
        if isinstance(found, Unreadable) and found.passing:
            return
        pods = [] if isinstance(found, Unreadable) else found.get(case.target.subject, [])
        self._evaluator.note_pods(case, pods, changed)
        for group, leader in case.record.restarts.replaced_groups(
            pods, case.plan.replicas if case.plan else 0
        ):
            nodes = {name: await self._read(NodeOf(name), changed) for name in sorted(group.nodes)}
            if not was_drained(nodes, {pod.node for pod in pods if pod.group == leader.group}):
                self._evaluator.note_replacement(case, leader)

    def expect_node(self, pod: Pod) -> None:
        """A finding about this pod would else have to wait for it."""
        with suppress(NotYet):
            self._evaluator.context.facts.evidence.ask(NodeOf(pod.node))

    async def find_service(self, endpoint: Endpoint) -> Dial:
        """A Service is read again after a change of its target, at a new failure, and while it is silent."""
        case, context = self._case, self._evaluator.context
        record, name = case.record, endpoint.service
        changed, known = case.history.workloads_changed, record.services.get(name)
        stamp: object = (changed, record.free.some_fail.since, case.target.ready)
        if not known or choices.service_is_due(known, stamp, record, context):
            spec = await self._read(SpecOf(Service(case.target.subject.namespace, name)), changed)
            if isinstance(spec, Unreadable) and spec.passing:
                # The last address stands while the API server is away. With none, the next round asks again.
                spec = known.spec if known else spec
                stamp = stamp if known and not isinstance(spec, Unreadable) else ()
            known = record.services[name] = KnownService(spec, stamp, context.now)
            if endpoint.shared:
                await self._note_gateway(knative_gateway(endpoint, spec, context))
        return dial_for(endpoint, known.spec, record.pods, context)

    async def _note_gateway(self, gateway: Subject | None) -> None:
        """The tenant chooses the name, so a finding may be about it only if there is such a Service."""
        record = self._case.record
        if gateway and gateway != record.knative_gateway:
            found = await self._read(SpecOf(Service(gateway.namespace, gateway.name)), 0)
            gateway = gateway if isinstance(found, ServiceSpec) else None
        record.knative_gateway = gateway

    async def find_sleepers(self, client: ModelClient) -> None:
        """A request for output waits in a sleeping vLLM's queue, and crashes older versions."""
        plan, record = client.plan, self._case.record
        if not (plan.in_cluster and (client.generates or record.sleepers)):
            return
        async with self._asking:
            await self.read_pods()
            pods = [pod for pod in record.pods if pod.ready][:MAX_REPLICAS_AT_ONCE]
            if due := [pod for pod in pods if self._is_due(pod.name)]:
                await asyncio.gather(*(self._ask(client, pod, [Endpoint.to_pod(pod)]) for pod in due))
            if plan.no_ready_replica or any(record.sleep_of(pod.name) is not Sleep.UNREACHED for pod in pods):
                self._note(None, None)
            elif self._is_due(""):
                await self._ask(client, None, choices.ways_to_ask_about_sleep(plan, bool(pods)))

    def _is_due(self, name: str) -> bool:
        return choices.sleep_is_due(self._case.record, name, self._evaluator.context)

    async def _ask(self, client: ModelClient, pod: Pod | None, endpoints: list[Endpoint]) -> None:
        can_sleep = self._case.record.sleep_of(pod.name if pod else "") in (Sleep.AWAKE, Sleep.ASLEEP)
        answer = Sleep.UNREACHED
        for endpoint in endpoints:
            # Only the last has nothing to fall back on.
            answer = await ask_sleep(client, endpoint, can_sleep and endpoint is endpoints[-1])
            if answer is not Sleep.UNREACHED:
                break
        self._note(pod, answer)

    def _note(self, pod: Pod | None, answer: Sleep | None) -> None:
        record, name = self._case.record, pod.name if pod else ""
        if answer is Sleep.ASLEEP or name in record.sleepers:
            load = _ASLEEP if answer is Sleep.ASLEEP else None
            attempt = Attempt(Outcome.INCONCLUSIVE, detail=load.detail if load else "has woken")
            check = ReplicaCheck(name, attempt, load, bool(pod and pod.role == "prefill"), time.time())
            self._evaluator.note_replica(self._case, check)
        if answer:
            record.sleep[name] = answer, self._evaluator.context.now
        else:
            record.sleep.pop(name, None)
