"""Reads the evidence that detectors have asked for."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import singledispatchmethod
from typing import Any, TypeVar

from llm_health.cluster.api import ApiError, suppress_status
from llm_health.cluster.source import NotCollected, Source
from llm_health.kinds import KINDS
from llm_health.kinds.annotations import read_silence
from llm_health.kinds.fields import Body, dig, items, moment, number, text
from llm_health.kinds.kind import Kind
from llm_health.kinds.nodes import parse_node
from llm_health.kinds.pods import (
    NODE_IS_COMING,
    FailedPod,
    failed_pod,
    is_live,
    parse_pod,
    termination_message,
    unschedulable,
    with_forerunners,
)
from llm_health.logs.crashes import read_crash
from llm_health.model import evidence
from llm_health.model.evidence import NotYet, Query, Unreadable
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.nodes import Node
from llm_health.model.objects import Container, Crash, Definition, Hook, Lease, Pod, Service, ServiceSpec
from llm_health.model.resources import (
    CORE_EVENTS,
    CRDS,
    ENDPOINT_SLICES,
    LEASES,
    NAMESPACES,
    NODES,
    PODS,
    SERVICES,
    WEBHOOK_CONFIGURATIONS,
    Resource,
    custom_resource,
)

T = TypeVar("T")

MAX_CONCURRENT_READS = 4


class Gatherer:
    def __init__(
        self, source: Source, facts: Facts, wants_log: Callable[[Pod], bool] = lambda pod: False
    ) -> None:
        """The operator wants no log: what it read with its own rights would leak into tenants' Events."""
        self._source, self._facts, self._wants_log = source, facts, wants_log
        self.unread_logs: set[Unreadable] = set()
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._reads: dict[Query[Any], asyncio.Task[None]] = {}

    def start_pending_reads(self) -> list[asyncio.Task[None]]:
        """Starts a read for each pending query that has none, and returns all that are under way."""
        for query in self._facts.evidence.pending:
            self._start(query)
        return list(self._reads.values())

    async def fresh(self, query: Query[T], not_before: float = 0) -> T | Unreadable:
        """For a caller that can wait. Those that ask together share one read."""
        store = self._facts.evidence
        while True:
            try:
                answer = store.ask(query, not_before=not_before)
                if query not in store.pending:
                    return answer
            except NotYet:
                pass
            await asyncio.shield(self._start(query))

    def _start(self, query: Query[Any]) -> asyncio.Task[None]:
        if query not in self._reads:
            self._reads[query] = asyncio.create_task(self._read_and_store(query))
        return self._reads[query]

    async def _read_and_store(self, query: Query[Any]) -> None:
        stamp, began = self._facts.evidence.pending[query], self._facts.evidence.clock()
        async with self._slots:
            answer = await self.read(query)
        self._facts.evidence.store(query, answer, stamp, began)
        del self._reads[query]

    async def read(self, query: Query[T]) -> T | Unreadable:
        try:
            answer: T = await self._read(query)
        except NotCollected:
            return Unreadable(f"The capture lacks {query}")
        except Exception as error:
            return _unreadable(str(query), error)
        return answer

    @singledispatchmethod
    async def _read(self, query: Query[Any]) -> Any:
        raise TypeError(query)

    @_read.register
    async def _namespace(self, query: evidence.NamespaceOf) -> evidence.Namespace:
        body = await self._source.get(NAMESPACES, "", query.name)
        deleted, uid = moment(body, "metadata", "deletionTimestamp"), text(body, "metadata", "uid")
        return evidence.Namespace(deleted, read_silence(body or {}), uid)

    @_read.register
    async def _workload_pods(self, query: evidence.WorkloadPods) -> dict[Subject | None, list[Pod]]:
        kind, by_owner = KINDS[query.kind], defaultdict(list)
        for pod in await self._pods(query.namespace, kind.pods.selector, kind) if kind.pods else ():
            by_owner[pod.owner].append(pod)
        return dict(by_owner)

    @_read.register
    async def _controller_pods(self, query: evidence.ControllerPods) -> list[Pod]:
        return await self._pods(query.namespace, query.selector)

    async def _pods(self, namespace: str, selector: str, kind: Kind | None = None) -> list[Pod]:
        pods: list[Pod] = []
        failed: dict[tuple[Subject | None, str], list[FailedPod]] = defaultdict(list)
        awaiting_node: set[str] | None = None
        async for body in self._source.each(PODS, namespace, labels=selector):
            if awaiting_node is None and unschedulable(body):
                awaiting_node = await self._awaiting_node(namespace)
            if is_live(body):
                pod = parse_pod(body, kind, awaiting_node or ())
                logged = (
                    await self._logged_crash(pod.crashed) if pod.crashed and self._wants_log(pod) else None
                )
                told = read_crash(termination_message(body).splitlines(), self._source.now())
                pods.append(pod._replace(crash=_most_telling(logged, told)))
            elif end := failed_pod(body):
                gone = parse_pod(body, kind)
                failed[gone.owner, gone.role].append(end)
        return [with_forerunners(pod, failed.get((pod.owner, pod.role), ())) for pod in pods]

    async def _logged_crash(self, container: Container) -> Crash | None:
        try:
            return await self._source.crash(container)
        except NotCollected:
            return None
        except ApiError as error:
            self.unread_logs.add(_unreadable(f"the logs in {container.namespace}", error))
            return None

    async def _awaiting_node(self, namespace: str) -> set[str]:
        names = set()
        with suppress_status(403):
            for reason in NODE_IS_COMING:
                fields = f"involvedObject.kind=Pod,reason={reason}"
                async for event in self._source.each(CORE_EVENTS, namespace, fields=fields):
                    names.add(text(event, "involvedObject", "name"))
        return names

    @_read.register
    async def _node(self, query: evidence.NodeOf) -> Node | None:
        body = await self._source.get(NODES, "", query.name)
        return parse_node(body) if body else None

    @_read.register
    async def _names(self, query: evidence.Names) -> frozenset[str]:
        version = self._facts.crds[query.resource.name].version or ""
        found = self._source.each(query.resource, query.namespace, version=version, metadata_only=True)
        return frozenset([item["metadata"]["name"] async for item in found])

    @_read.register
    async def _definition(self, query: evidence.DefinitionOf) -> Definition | None:
        crd = await self._source.get(CRDS, "", query.crd)
        if not crd:
            return None
        resource = custom_resource(query.crd)
        schemas = {item["name"]: item.get("schema") for item in items(crd, "spec", "versions")}
        # Only what a migration writes is ever validated, and the other schemas run to megabytes.
        schema = (
            schemas.get(resource.versions[0]) if resource in KINDS and len(resource.versions) == 1 else None
        )
        return Definition(
            created=moment(crd, "metadata", "creationTimestamp") or 0,
            conversion=_hook(CRDS, crd, [dig(crd, "spec", "conversion", "webhook")]),
            spec_schema=dig(schema, "openAPIV3Schema", "properties", "spec") or {},
        )

    @_read.register
    async def _lease(self, query: evidence.LeaseOf) -> Lease | None:
        body = await self._source.get(LEASES, query.namespace, query.name) or {}
        spec = body.get("spec")
        renewed = moment(spec, "renewTime")
        # A leader that steps down clears the holder, and leaves a Lease that has expired on purpose.
        if not renewed or not text(spec, "holderIdentity"):
            return None
        expiry = renewed + (number(spec, "leaseDurationSeconds") or 0)
        return Lease(self._source.read_at(body) - expiry, expiry)

    @_read.register
    async def _hooks(self, query: evidence.HooksNamed) -> list[Hook]:
        found = []
        for resource in WEBHOOK_CONFIGURATIONS:
            if body := await self._source.get(resource, "", query.name):
                strict = [hook for hook in items(body, "webhooks") if text(hook, "failurePolicy") != "Ignore"]
                found.append(_hook(resource, body, strict))
        return found

    @_read.register
    async def _service_spec(self, query: evidence.SpecOf) -> ServiceSpec | None:
        if not (spec := dig(await self._source.get(SERVICES, *query.service), "spec")):
            return None
        external = text(spec, "externalName") if text(spec, "type") == "ExternalName" else ""
        return ServiceSpec(text(spec, "clusterIP").replace("None", ""), external, bool(dig(spec, "selector")))

    @_read.register
    async def _service_fault(self, query: evidence.ServiceFault) -> str:
        service = query.service
        body = await self._source.get(SERVICES, *service)
        if not body:
            return f"the Service {service} does not exist"
        selector = f"kubernetes.io/service-name={service.name}"
        slices = [
            item async for item in self._source.each(ENDPOINT_SLICES, service.namespace, labels=selector)
        ]
        ready = any(dig(e, "conditions", "ready") is not False for s in slices for e in items(s, "endpoints"))
        external = text(body, "spec", "type") == "ExternalName"
        return "" if ready or external else f"the Service {service} has no ready endpoint"


def _most_telling(*crashes: Crash | None) -> Crash | None:
    return max(filter(None, crashes), key=lambda crash: crash.is_cause, default=None)


def _hook(resource: Resource, body: Body, webhooks: list[Any]) -> Hook:
    named = filter(None, (dig(webhook, "clientConfig", "service") for webhook in webhooks))
    services = dict.fromkeys(Service(text(service, "namespace"), text(service, "name")) for service in named)
    return Hook(
        resource.subject("", text(body, "metadata", "name")), text(body, "metadata", "uid"), tuple(services)
    )


def _unreadable(what: str, error: Exception) -> Unreadable:
    """These sentences reach tenants, who need not learn our account's name from the server's text."""
    if isinstance(error, ApiError) and error.status == 403:
        return Unreadable(f"llm-health may not read {what}", forbidden=(what,))
    return Unreadable(f"llm-health could not read {what}", passing=True)
