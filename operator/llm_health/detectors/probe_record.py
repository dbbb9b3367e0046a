"""All that probes have seen of one target, each with its time. The operator and the CLI keep nothing else."""

import math
import sys
from dataclasses import dataclass, field

from llm_health.detectors.latch import Latch
from llm_health.detectors.route_record import RouteRecord
from llm_health.model.budget import Budget
from llm_health.model.findings import Layer, Reason
from llm_health.model.objects import Pod
from llm_health.model.probing import (
    Attempt,
    Diagnosis,
    Endpoint,
    Hints,
    Outcome,
    Plan,
    ReplicaCheck,
    ReplicaState,
    Round,
)
from llm_health.model.target import Target


class Checks:
    """The results of one request that is repeated: to a replica, or for the route's model list."""

    __slots__ = ("_excused", "failing", "good_since", "last_bad", "last_failure", "latest")

    def __init__(self, first: ReplicaCheck) -> None:
        self.latest = first._replace(ended=0)
        self.last_bad: ReplicaCheck | None = None
        self.last_failure: ReplicaCheck | None = None
        # Since when it has not failed.
        self.good_since = first.at
        self.failing = Latch()
        self._excused = False

    def add(self, check: ReplicaCheck, threshold: int) -> None:
        before = self.latest
        # A busy engine's queue empties now and then, so it takes two looks to call it hung.
        in_doubt = check.attempt.timed_out and not check.load and before.state is ReplicaState.BUSY
        self._excused = in_doubt and not self._excused
        self.latest = check = check._replace(load=before.load) if self._excused else check
        if check.state is not ReplicaState.OK:
            self.last_bad = check
        if check.state is ReplicaState.FAILING:
            self.last_failure = check
        if before.state is not ReplicaState.OK and not (before.state is check.state is ReplicaState.BUSY):
            self.good_since = check.at
        if check.state is ReplicaState.UNKNOWN:
            self.failing.streak = 0
        # Two requests that hang side by side are one piece of news.
        elif check.at >= before.ended:
            self.failing.note(check.state is ReplicaState.FAILING, check.at, threshold)

    def during(self, start: float, end: float) -> ReplicaCheck | None:
        """What it says of a fault that was seen from `start` to `end`. A later recovery clears no one."""
        late_success = self.latest.state is ReplicaState.OK and self.good_since > end
        check = self.last_bad if late_success else self.latest
        # An engine that thaws has a queue to work off, which is not why the requests hung.
        if self.failing.open and check and check.state is ReplicaState.BUSY:
            check = self.last_failure
        return check if check and check.at >= start else None


@dataclass(slots=True, eq=False)
class ProbeRecord:
    free: RouteRecord = field(default_factory=RouteRecord)
    # Billed requests have their own pace.
    billed: RouteRecord | None = None
    budget: Budget | None = None
    hints: Hints = field(default_factory=Hints)
    # The origins that have let a request through, and those whose certificate has verified.
    worked: tuple[str, ...] = ()
    verified: tuple[str, ...] = ()
    # Its engines' pods, as of that change of its workloads.
    pods: tuple[Pod, ...] = ()
    pods_as_of: float | None = None
    # By pod. The empty name stands for the workload Service.
    replicas: dict[str, Checks] = field(default_factory=dict)
    listing: Checks | None = None
    # For each endpoint that should refuse a request without a credential, whether it no longer does.
    unguarded: dict[Endpoint, Latch] = field(default_factory=dict)
    # An earlier process reported that auth has gone.
    expects_auth: bool = False

    @property
    def route(self) -> RouteRecord:
        """The billed probes see further, unless the free ones show that nothing gets as far."""
        return self.billed if self.billed and not self.free.broken.open else self.free

    @property
    def asleep(self) -> bool:
        states = {checks.latest.state for checks in self.replicas.values()}
        return states == {ReplicaState.ASLEEP}

    @property
    def confirming_replica(self) -> bool:
        return any(checks.failing.confirming for checks in self.replicas.values())

    @property
    def diagnosis(self) -> Diagnosis:
        """The evidence that bears on the route's present fault."""
        route = self.route
        start = route.dead.since if route.dead.open else route.troubled_since
        # After a single failure, what came just after it is all that we have.
        repeated = route.last_failing and route.last_failing.at > max(start, route.broken.since)
        end = route.last_failing.at if route.last_failing and repeated and route.broken.open else math.inf
        replicas = (checks.during(start, end) for _, checks in sorted(self.replicas.items()))
        listing = self.listing.during(start, end) if self.listing else None
        return Diagnosis(tuple(filter(None, replicas)), listing.attempt if listing else None)

    def emptied(self) -> "ProbeRecord":
        """What was spent outlives a pause in probing or in leading."""
        return ProbeRecord(budget=self.budget)

    def follow(self, target: Target, plan: Plan) -> None:
        """Drops what the target's new plan has outdated."""
        # Not other annotations, or to silence a broken model would make us forget what it should do.
        options = target.options
        revision = (target.generation, target.observed_generation, plan.rolling, options.model, options.task)
        if revision != self.hints.revision:
            # Its owner may have taken the engine's own key out of the spec.
            if self.hints.has_api_key:
                self.unguarded = {key: latch for key, latch in self.unguarded.items() if latch.open}
            self.hints = Hints(revision, scheme=self.hints.scheme)
        planned = set(plan.endpoints)
        origins = {endpoint.origin for endpoint in planned}
        self.worked = tuple(origins.intersection(self.worked))
        self.verified = tuple(origins.intersection(self.verified))
        # A policy that is removed changes the endpoint, and must not make us forget that it refused.
        guarded = {endpoint._replace(needs_auth=False) for endpoint in planned} if self.unguarded else ()
        self.unguarded = {key: latch for key, latch in self.unguarded.items() if key in guarded}
        for route in filter(None, (self.free, self.billed)):
            route.endpoints = {key: seen for key, seen in route.endpoints.items() if key in planned}

    def interpret(self, attempt: Attempt) -> Attempt:
        """A CA that we never knew is our own gap. One that replaces a CA that we know is an outage."""
        if attempt.reason is Reason.PROBE_UNTRUSTED and attempt.origin in self.verified:
            detail = f"met a certificate that no longer verifies: {attempt.detail.rpartition(': ')[2]}"
            attempt = attempt._replace(outcome=Outcome.FAILED, reason=Reason.TLS_INVALID, detail=detail)
        return attempt._replace(address_worked=attempt.origin in self.worked) if attempt.failed else attempt

    def note_open(self, origin: str) -> None:
        if origin not in self.worked:
            self.worked += (sys.intern(origin),)

    def note_endpoints(self, route: RouteRecord, round_: Round) -> None:
        route.note_endpoints(round_)
        for attempt in round_.attempts:
            if attempt.passed:
                self.note_open(attempt.origin)
            if attempt.status and attempt.certificate and attempt.origin not in self.verified:
                self.verified += (sys.intern(attempt.origin),)

    def note_auth(self, round_: Round, plan: Plan, threshold: int) -> None:
        """Only a 401 shows that auth was there: Envoy also answers 403 while its auth server is dead."""
        for attempt in (*round_.attempts, round_.anonymous):
            if not attempt or not attempt.endpoint or attempt.with_token:
                continue
            if not (
                attempt.status in (401, 403)
                or self.unguarded
                or self.expects_auth
                or attempt.endpoint.needs_auth
            ):
                continue
            key, by_engine = attempt.endpoint._replace(needs_auth=False), attempt.layer is Layer.ENGINE
            self.hints.has_api_key |= attempt.shut_out and by_engine
            refused = attempt.status == 401 and not (by_engine and plan.rolling)
            if refused or attempt.endpoint.needs_auth or self.expects_auth:
                self.unguarded.setdefault(key, Latch())
            if key in self.unguarded and (attempt.generated or attempt.reason is Reason.PROBE_UNAUTHORIZED):
                self.unguarded[key].note(attempt.generated, round_.at, threshold)

    def note_pods(self, pods: list[Pod], as_of: float) -> None:
        """A pod that has been replaced takes its results with it, even if the new one has its name."""
        engines = tuple(sorted(pod for pod in pods if pod.role in ("engine", "prefill") and pod.address))
        known = set(map(_identity, self.pods))
        same = {pod.name for pod in engines if _identity(pod) in known}
        # The Service's result stands only while no pod can speak for itself.
        kept = same if any(pod.ready for pod in engines) else same | {""}
        unready = {pod.name for pod in engines if not pod.ready}
        for name, checks in list(self.replicas.items()):
            if name not in kept or (name in unready and not checks.failing.open):
                self._forget_replica(name)
        self.pods, self.pods_as_of = engines, as_of

    def _forget_replica(self, name: str) -> None:
        if self.replicas.pop(name).failing.open and name:
            self.free.forget_flakiness()

    def note_replica(self, check: ReplicaCheck, threshold: int) -> None:
        was_asleep = self.asleep
        checks = self.replicas.setdefault(check.pod, Checks(check))
        was_failing = checks.failing.open
        checks.add(check, threshold)
        if was_asleep and not self.asleep:
            self.free = RouteRecord()
        # The route's odd failures were this pod's, and have ended with it.
        elif was_failing and not checks.failing.open and len(self.replicas) > 1:
            self.free.forget_flakiness()

    def note_listing(self, attempt: Attempt, at: float) -> None:
        check = ReplicaCheck("", attempt, at=at)
        self.listing = self.listing or Checks(check)
        self.listing.add(check, 1)


def _identity(pod: Pod) -> tuple[object, ...]:
    return pod.name, pod.created, pod.address
