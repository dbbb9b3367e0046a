"""All that probes have seen of one target, each with its time. The operator and the CLI keep nothing else."""

import math
import sys
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from llm_health.model.budget import Budget
from llm_health.model.evidence import Unreadable
from llm_health.model.findings import Layer, Reason, Subject
from llm_health.model.objects import Pod, ServiceSpec
from llm_health.model.probing import (
    Attempt,
    Diagnosis,
    Endpoint,
    EndpointClass,
    Hints,
    Outcome,
    Plan,
    ReplicaCheck,
    ReplicaState,
    Round,
    Sleep,
)
from llm_health.model.signatures import Sign
from llm_health.model.target import Target, Task
from llm_health.state.debounce import Debounce
from llm_health.state.output_record import OutputRecord
from llm_health.state.replica_record import ReplicaRecord, compare_replicas
from llm_health.state.restarts import Restarts
from llm_health.state.route_record import RouteRecord
from llm_health.state.signals import Denial
from llm_health.state.traffic import Traffic

T = TypeVar("T")
# Of each sort, so many addresses are remembered even while they are no longer the target's.
MAX_REMEMBERED = 16


class KnownService(NamedTuple):
    spec: ServiceSpec | Unreadable | None
    # It is read again when this changes.
    stamp: object
    read_at: float


@dataclass(slots=True, eq=False)
class ProbeRecord:
    free: RouteRecord = field(default_factory=RouteRecord)
    # Billed requests have their own pace.
    billed: RouteRecord | None = None
    budget: Budget = field(default_factory=Budget)
    hints: Hints = field(default_factory=Hints)
    # The origins that have let a request through, and those whose certificate has verified.
    worked: tuple[str, ...] = ()
    verified: tuple[str, ...] = ()
    # Its engines' pods, as of that change of its workloads.
    pods: tuple[Pod, ...] = ()
    pods_as_of: float | None = None
    # By pod. The empty name stands for the workload Service.
    replicas: dict[str, ReplicaRecord] = field(default_factory=dict)
    # The same, with the time, when asked whether they sleep.
    sleep: dict[str, tuple[Sleep, float]] = field(default_factory=dict)
    services: dict[str, KnownService] = field(default_factory=dict)
    # The Service that its own leads to, where Knative stands before it.
    knative_gateway: Subject | None = None
    # Its free probes are passed on to its provider.
    reaches_provider: bool = False
    # Its gateway answers them itself, with 401.
    refuses_keyless: bool = False
    # By pod, where they were asked for an adapter that the route failed for.
    adapter_checks: dict[str, ReplicaRecord] = field(default_factory=dict)
    listing: ReplicaRecord | None = None
    # How many rounds have asked the pods beside the route.
    comparisons: int = 0
    # The endpoints that should refuse a request without a credential. See `guard_of`.
    guarded: tuple[int, ...] = ()
    # For each of those that has let one through, whether it still does.
    unguarded: dict[Endpoint, Debounce] = field(default_factory=dict)
    output: OutputRecord = field(default_factory=OutputRecord)
    traffic: Traffic = field(default_factory=Traffic)
    restarts: Restarts = field(default_factory=Restarts)

    @property
    def route(self) -> RouteRecord:
        """The billed probes see further, unless the free ones show that nothing gets as far."""
        return self.billed if self.billed and not self.free.some_fail.open else self.free

    def sleep_of(self, name: str) -> Sleep | None:
        return self.sleep[name][0] if name in self.sleep else None

    @property
    def sleepers(self) -> list[str]:
        return [name for name, checks in self.replicas.items() if checks.latest.state is ReplicaState.ASLEEP]

    @property
    def asleep(self) -> bool:
        sleepers = self.sleepers
        awake = any(pod.ready and pod.name not in sleepers for pod in self.pods)
        return "" in sleepers or bool(sleepers and not awake)

    @property
    def decode_pods(self) -> list[Pod]:
        """Those that are ready."""
        return [pod for pod in self.pods if pod.ready and pod.role == "engine"]

    @property
    def says_ready(self) -> bool:
        """Its readiness is all that it was asked for, and all is well with that."""
        asked = self.free.last.asked if self.free.last else ()
        return self.free.steady and any(each.passed and each.task is Task.READINESS for each in asked)

    @property
    def denial(self) -> Denial | None:
        """While a route that used to let us in refuses us."""
        routes = filter(None, (self.free, self.billed))
        return next((route.denial for route in routes if route.denial.confirmed.open), None)

    @property
    def lacks_provider_key(self) -> bool:
        failure = self.route.open_failure
        return failure is not None and failure.sign is Sign.NO_PROVIDER_KEY

    @property
    def is_unguarded(self) -> bool:
        return any(debounce.open for debounce in self.unguarded.values())

    @property
    def confirming_replica(self) -> bool:
        return any(checks.failing.confirming for name, checks in self.replicas.items() if name)

    @property
    def failing_replicas(self) -> list[ReplicaRecord]:
        return [c for name, c in sorted(self.replicas.items()) if name and c.failing.open and c.at_fault]

    @property
    def diagnosis(self) -> Diagnosis:
        """The evidence that bears on the route's present fault."""
        route = self.route
        start = route.all_fail.since if route.all_fail.open else route.troubled_since
        # After a single failure, what came just after it is all that we have.
        repeated = route.last_failing and route.last_failing.at > max(start, route.some_fail.since)
        end = route.last_failing.at if route.last_failing and repeated and route.some_fail.open else math.inf
        by_adapter = route.last_failure and route.last_failure.is_by(EndpointClass.ADAPTER)
        asked = self.adapter_checks if by_adapter and self.adapter_checks else self.replicas
        replicas = tuple(filter(None, (checks.during(start, end) for _, checks in sorted(asked.items()))))
        if not self.listing or not (listing := self.listing.during(start, end)):
            return Diagnosis(replicas)
        # One that hangs, or gets the error that a pod gives, may only have met that pod.
        by_gateway = listing.attempt.status not in (0, *(check.attempt.status for check in replicas))
        broken = listing.attempt.failed and (by_gateway or self.listing.failing.open)
        return Diagnosis(replicas, listing.attempt, broken)

    @property
    def attempts(self) -> list[Attempt]:
        """The latest, through the route and directly."""
        routed = self.free.last.attempts if self.free.last else ()
        return [*routed, *(checks.latest.attempt for checks in self.replicas.values())]

    def emptied(self) -> "ProbeRecord":
        """What outlives a pause in probing or in leading."""
        return ProbeRecord(
            budget=self.budget,
            worked=self.worked,
            verified=self.verified,
            guarded=self.guarded,
            output=OutputRecord(self.output.wrote_sense),
        )

    def follow(self, target: Target, plan: Plan, rollouts: Sequence[str] = ()) -> None:
        """Drops what the target's new plan has outdated."""
        # Not other annotations, or to silence a broken model would make us forget what it should do.
        options = target.options
        rollout = (target.generation, target.observed_generation, plan.rolling, plan.pod_prefixes, rollouts)
        if (revision := _digest(rollout, options.model, options.task)) != self.hints.revision:
            self.hints, self.pods_as_of = Hints(revision, scheme=self.hints.scheme), None
        if target.auth_enabled is False:
            self.unguarded, self.guarded = {}, ()
        planned = set(plan.endpoints)
        origins = {endpoint.origin for endpoint in planned}
        self.worked, self.verified = _trimmed(self.worked, origins), _trimmed(self.verified, origins)
        if len(self.guarded) > MAX_REMEMBERED:
            guards = {guard_of(each, since) for each in planned for since in (None, target.generation)}
            self.guarded = _trimmed(self.guarded, guards)
        # A policy that is removed changes the endpoint, and must not make us forget that it is open.
        plain = {endpoint._replace(needs_auth=False) for endpoint in planned} if self.unguarded else ()
        self.unguarded = {key: debounce for key, debounce in self.unguarded.items() if key in plain}
        for route in filter(None, (self.free, self.billed)):
            route.endpoints = {key: seen for key, seen in route.endpoints.items() if key in planned}
            route.closed = {key: why for key, why in route.closed.items() if key in planned}

    def interpret(self, attempt: Attempt) -> Attempt:
        """A CA that we never knew is our own gap. One that replaces a CA that we know is an outage."""
        if attempt.reason is Reason.PROBE_UNTRUSTED and attempt.origin in self.verified:
            detail = f"{attempt.detail}, so it no longer verifies"
            attempt = attempt._replace(outcome=Outcome.FAILED, reason=Reason.TLS_INVALID, detail=detail)
        # The same goes for a gateway that takes no connection.
        if attempt.shared and attempt.unanswered and not attempt.reason and attempt.origin in self.worked:
            attempt = attempt._replace(outcome=Outcome.FAILED, reason=Reason.ROUTE_UNREACHABLE)
        if not attempt.failed:
            return attempt
        is_keyless = attempt.task is Task.MODELS and not attempt.with_token
        stops = is_keyless and self.refuses_keyless and not attempt.from_provider
        return attempt._replace(address_worked=attempt.origin in self.worked, stops_at_auth=stops)

    def note_open(self, origin: str) -> None:
        if origin not in self.worked:
            self.worked += (sys.intern(origin),)

    def note_endpoints(self, route: RouteRecord, round_: Round) -> None:
        route.note_endpoints(round_)
        for attempt in round_.attempts:
            # A request that hangs does not show how far it got.
            if route is self.free and (attempt.status or attempt.never_connected):
                self.reaches_provider = attempt.from_provider
            if route is self.free and attempt.passed:
                self.refuses_keyless = attempt.status == 401 and not attempt.from_provider
            if attempt.passed:
                self.note_open(attempt.origin)
            if attempt.status and attempt.certificate and attempt.origin not in self.verified:
                self.verified += (sys.intern(attempt.origin),)

    def expect_auth(self, guard: int) -> None:
        if guard not in self.guarded:
            self.guarded += (guard,)

    def note_auth(self, round_: Round, target: Target, plan: Plan, threshold: int) -> None:
        """Only a 401 shows that auth was there: Envoy also answers 403 while its auth server is dead."""
        for attempt in (*round_.attempts, round_.anonymous):
            if not attempt or not (endpoint := attempt.endpoint) or attempt.with_token:
                continue
            by_engine = attempt.layer is Layer.ENGINE
            refused = attempt.status == 401 and not (by_engine and plan.rolling)
            if endpoint.needs_auth:
                self.expect_auth(guard_of(endpoint))
            elif refused and not attempt.is_secondary:
                # Its owner may take the engine's own key out of the spec.
                self.expect_auth(guard_of(endpoint, target.generation if by_engine else None))
            if not self.guarded:
                continue
            key = endpoint._replace(needs_auth=False)
            guards = (guard_of(endpoint, generation) for generation in (None, target.generation))
            if attempt.generated and any(guard in self.guarded for guard in guards):
                self.unguarded.setdefault(key, Debounce())
            if key in self.unguarded and (attempt.generated or attempt.reason is Reason.PROBE_UNAUTHORIZED):
                self.unguarded[key].note(attempt.generated, round_.at, threshold)

    def note_pods(self, pods: list[Pod], as_of: float, now: float) -> None:
        """A pod that has been replaced takes its results with it, even if the new one has its name."""
        engines = tuple(sorted(pod for pod in pods if pod.role in ("engine", "prefill") and pod.address))
        self.restarts.note_pods(self.pods, engines, now)
        known = set(map(_identity, self.pods))
        same = {pod.name for pod in engines if _identity(pod) in known}
        # The Service's result stands only while no pod can speak for itself.
        kept = same if any(pod.ready for pod in engines) else same | {""}
        unready = {pod.name for pod in engines if not pod.ready}
        self.output.keep_only(same - unready)
        if engines:
            self.traffic.keep_only({pod.name for pod in engines})
        for name, checks in list(self.replicas.items()):
            if name not in kept or (name in unready and not checks.failing.open):
                self._forget_replica(name)
        self.adapter_checks = {name: checks for name, checks in self.adapter_checks.items() if name in kept}
        # A Service may lead to other pods now.
        kept = same if as_of != self.pods_as_of else same | {""}
        self.sleep = {name: said for name, said in self.sleep.items() if name in kept}
        self.pods, self.pods_as_of = engines, as_of

    def _forget_replica(self, name: str) -> None:
        if self.replicas.pop(name).failing.open and name:
            self.free.forget_flakiness()

    def note_replica(self, check: ReplicaCheck, threshold: int) -> None:
        if check.attempt.endpoint and check.attempt.endpoint.model:
            self.adapter_checks.setdefault(check.pod, ReplicaRecord(check)).add(check, threshold)
            return
        was_asleep, route = self.asleep, self.free
        checks = self.replicas.setdefault(check.pod, ReplicaRecord(check))
        was_failing = checks.failing.open
        checks.add(check, threshold)
        if was_failing and not checks.failing.open:
            self.traffic.note_recovery(check.pod, check.at)
        if check.state is ReplicaState.ASLEEP:
            self.sleep[check.pod] = Sleep.ASLEEP, check.at
        compare_replicas(self.replicas.values())
        if checks.failing.open and check.attempt.failed and route.steady and route.proven and route.last:
            checks.misasked |= route.last.at > checks.failing.since
        if was_asleep and not self.asleep:
            self.free = RouteRecord()

    def note_listing(self, attempt: Attempt, at: float, threshold: int) -> None:
        check = ReplicaCheck("", attempt, at=at)
        self.listing = self.listing or ReplicaRecord(check)
        self.listing.add(check, threshold)


def guard_of(endpoint: Endpoint, generation: int | None = None) -> int:
    """Stands for an endpoint in a few bytes. With a `generation`, it does so only for that spec."""
    # An auth sidecar gives a Service another scheme and port.
    return _digest(endpoint.service or endpoint.url, endpoint.headers, generation)


def _digest(*values: object) -> int:
    return zlib.crc32(ascii(values).encode())


def _trimmed(remembered: tuple[T, ...], current: Collection[T]) -> tuple[T, ...]:
    """A route that is deleted may come back, so nothing is forgotten while there is room."""
    return remembered if len(remembered) <= MAX_REMEMBERED else tuple(e for e in remembered if e in current)


def _identity(pod: Pod) -> tuple[object, ...]:
    return pod.name, pod.created, pod.address
