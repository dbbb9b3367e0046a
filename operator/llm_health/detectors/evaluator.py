"""Runs the detectors over the cluster, and spends nothing on a target that cannot have changed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import TypeVar

from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.causes.table import Trouble, with_cause
from llm_health.detectors.context import Context
from llm_health.detectors.objects import judge_object
from llm_health.detectors.planning import StalePlans, update_plan
from llm_health.detectors.platform.checks import PlatformChecks
from llm_health.detectors.platform.trust import in_platform_namespaces
from llm_health.detectors.reconcile.table import judge_reconcile
from llm_health.detectors.serving.auth import judge_auth
from llm_health.detectors.serving.backends import judge_front
from llm_health.detectors.serving.failures import never_served
from llm_health.detectors.serving.must_serve import unless_off
from llm_health.detectors.serving.providers import judge_as, judge_provider
from llm_health.detectors.serving.replicas import probes_replicas
from llm_health.detectors.serving.restarts import replacement
from llm_health.detectors.serving.slowness import too_slow
from llm_health.detectors.serving.table import bare_state, judge_serving
from llm_health.detectors.serving.words import State
from llm_health.detectors.silences import is_silenced
from llm_health.kinds import KINDS
from llm_health.kinds.kind import ServesAs
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Finding, Reconcile, Serving, Severity, Subject, Topic, Verdict
from llm_health.model.objects import Pod
from llm_health.model.probing import Attempt, ReplicaCheck, ReplicaState, Round
from llm_health.model.target import Target
from llm_health.state.case import Case
from llm_health.state.output_record import ROUTE
from llm_health.state.route_record import RouteRecord
from llm_health.text import printable

T = TypeVar("T")

# The gateway's answer while it catches up with a service that has just turned Ready.
_WARMING_UP = 503
# One could come in the moment before a new policy takes effect.
_TOKENS_THAT_PROVE_NO_AUTH = 2
# Judging thousands at every tick would stall the loop so often that no time-out could be believed.
MAX_REVISITS_PER_TICK = 500


class Evaluator:
    def __init__(self, context: Context, on_error: Callable[[str, Exception], None]) -> None:
        self.context, self.on_error = context, on_error
        self.cases, self._platform = context.cases, PlatformChecks(context, self._describe)
        # To be planned anew; to be judged once; to be revisited, and from when on.
        self._stale = StalePlans(self.cases, context)
        self._due: dict[Subject, None] = {}
        self._requeued: dict[Subject, float] = {}
        # Something has changed that may bear on any target in trouble.
        self._news = False
        self._minute = 0

    def note_target(self, target: Target, now: float) -> None:
        subject, case = target.subject, self.cases.get(target.subject)
        self._note_queue(case if case and case.target.uid == target.uid else None, target, now)
        if case and case.target.uid == target.uid:
            case.history.note_change(case.target, target, now)
            self._unlink(case.target)
            case.target = target
        else:
            self.forget(subject)
            case = self.cases[subject] = Case(target)
        for used in target.uses:
            self.context.users.setdefault(used, set()).add(subject)
        self.context.facts.targets[subject] = target
        # The first to claim a name has no finding yet.
        if target.claim and len(namesakes := self.context.users[target.claim]) == 2:
            self._stale.add(sorted(namesakes))
        # What stands before a backend may show whose Gateway that is.
        self._stale.add(backend.subject for backend in target.backends)
        self.note_change(subject)

    def _note_queue(self, case: Case | None, target: Target, now: float) -> None:
        """A controller that gets to an object after a long wait has a backlog, and is not stuck."""
        caught_up = case and case.target.observed_generation != target.observed_generation
        began, ended = (case.waiting_since, now) if case and caught_up else (None, None)
        # For an object that we see for the first time, its own timestamps tell.
        if not case and target.generation == 1:
            began, ended = target.created, target.first_reconciled
        if began and ended and ended - began >= self.context.settings.stuck.after / 2:
            moved = self.context.queue_moved
            moved[target.resource] = max(moved.get(target.resource, 0), min(ended, now))

    def forget(self, subject: Subject) -> None:
        if case := self.cases.pop(subject, None):
            del self.context.facts.targets[subject]
            self._unlink(case.target)
            self._platform.gateways_changed = True
            self._due.pop(subject, None)
            self._requeued.pop(subject, None)
            self.note_change(subject)

    def _unlink(self, target: Target) -> None:
        for used in target.uses:
            self.context.users[used].discard(target.subject)
            if not self.context.users[used]:
                del self.context.users[used]

    def note_change(self, subject: Subject) -> None:
        """This object has changed, or something of its own has."""
        self._stale.add((subject, *self.context.users.get(subject, ())))
        self._news = True

    def note_wide_change(self) -> None:
        self._stale.add_all()
        self._news = True

    def note_gateway(self, gateway: Subject) -> None:
        self._stale.add_behind(gateway)
        self._platform.gateways_changed = True

    def note_served(self, subject: Subject, uid: str, at: float) -> None:
        """An earlier process saw it serve, or paged for it."""
        case = self.cases.get(subject)
        if case and case.target.uid == uid and self._is_starting(case):
            began = case.history.began(case.target, self.context.facts.workloads.of(subject))
            case.history.served = case.history.was_ready = at >= began

    def note_round(self, case: Case, route: RouteRecord, round_: Round) -> None:
        record, settings = case.record, self.context.settings.probe
        was_steady, certificate = route.steady and route.proven, route.certificates.first_to_end
        failed, was_unguarded = round_.failures, record.is_unguarded
        record.note_endpoints(route, round_)
        if case.plan and not case.plan.billed and case.target.auth_enabled is not False:
            tokens = 1 if self.context.once else _TOKENS_THAT_PROVE_NO_AUTH
            record.note_auth(round_, case.target, case.plan, tokens)
        if failed and self.ignores(case, round_):
            route.ignore(round_)
        else:
            route.add(round_, settings, too_slow(case, round_, settings))
            # What has never served loses nobody's requests.
            is_sample = route.take_sample(round_.at, settings.interval)
            if is_sample and not (failed and never_served(case, self.context)):
                passed, lost = route.count_for_objective(round_)
                case.uncounted = (case.uncounted[0] + passed, case.uncounted[1] + lost)
        # A billed success from before an outage does not show that it has ended.
        if record.billed and record.free.some_fail.open:
            record.billed.proven = False
        if route.all_fail.open:
            record.traffic.void(self.context.now)
        for attempt in round_.asked:
            self._note_text(case, ROUTE, attempt, round_.at)
        proved = any(attempt.generated for attempt in round_.attempts)
        case.history.served |= proved
        case.outcomes["failure" if failed else "success" if proved else "inconclusive"] += 1
        renewed = route.certificates.first_to_end != certificate
        self._platform.gateways_changed |= bool(failed or renewed or record.denial or case.denied_with_all)
        if was_unguarded or record.is_unguarded or not (was_steady and route.steady and route.proven):
            self._due[case.target.subject] = None
        elif not case.uncounted[1]:
            case.count_requests()

    def note_replica(self, case: Case, check: ReplicaCheck) -> None:
        case.record.note_replica(check, self.context.settings.probe.failure_threshold)
        self._note_text(case, check.pod, check.attempt, check.at)
        is_well = check.state is ReplicaState.OK and case.verdict.serving is Serving.OK
        if not (is_well and case.record.route.steady):
            self._due[case.target.subject] = None

    def _note_text(self, case: Case, source: str, attempt: Attempt, at: float) -> None:
        if attempt.text and case.plan:
            # Pods that are no longer asked could never clear themselves.
            if not probes_replicas(case, self.context.settings.probe):
                case.record.output.keep_only(())
            case.record.output.add(source, attempt, at, case.plan.replicas)
            self._judge_if(case, case.record.output.in_doubt(at, self.context.settings.probe.interval))

    def note_pods(self, case: Case, pods: Iterable[Pod], as_of: float) -> None:
        prefixes, known = case.plan.pod_prefixes if case.plan else "", case.record.restarts.known
        case.record.note_pods([pod for pod in pods if pod.name.startswith(prefixes)], as_of, self.context.now)
        self._judge_if(case, case.record.restarts.known != known)

    def note_replacement(self, case: Case, leader: Pod) -> None:
        case.record.restarts.add(replacement(leader), self.context.now)
        self._due[case.target.subject] = None

    def note_traffic(self, case: Case) -> None:
        self._judge_if(case, case.record.traffic.since)

    def _judge_if(self, case: Case, news: object) -> None:
        if news:
            self._due[case.target.subject] = None

    def note_listing(self, case: Case, attempt: Attempt, at: float) -> None:
        case.record.note_listing(attempt, at, self.context.settings.probe.failure_threshold)
        self._due[case.target.subject] = None

    def ignores(self, case: Case, round_: Round) -> bool:
        if case.starting:
            return not any(attempt.generated for attempt in round_.attempts)
        target = case.target
        just_ready = 0 <= round_.at - (target.ready_changed or 0) < self.context.settings.probe.interval
        warming = {attempt.status for attempt in round_.failures} == {_WARMING_UP}
        return bool(target.ready) and just_ready and warming and not case.record.route.some_fail.open

    def catch_up(self, now: float) -> None:
        """Keeps plans and histories current. This much asks for no evidence, so a standby does it too."""
        self.context.now = now
        if self._platform.believe(in_platform_namespaces(self.context)):
            self.note_wide_change()
        for case in self._stale.take():
            self._due[case.target.subject] = None
            try:
                update_plan(case, self.context)
            except Exception as error:
                # The probes go on by the last plan.
                case.plan_error = self._describe(error, case.target.subject)

    def tick(self, now: float) -> list[Case]:
        """Judges all that may have changed, and returns those cases."""
        self.catch_up(now)
        # Time alone works slowly on these: a certificate runs out, and an Event must be kept from expiring.
        if self._minute != int(now // 60):
            self._minute, self._platform.gateways_changed = int(now // 60), True
            lasting = (s for s, c in self.cases.items() if c.verdict.object_finding or c.verdict.auth_finding)
            self._due |= dict.fromkeys(lasting)
        self._news |= self.context.once
        if self._news or self._platform.is_due:
            self._check_platform()
        if self._news:
            self._requeued, self._news = dict.fromkeys(self._requeued, now), False
        waiting = takewhile(lambda subject: self._requeued[subject] <= now, self._requeued)
        active = self._with_due(islice(waiting, None if self.context.once else MAX_REVISITS_PER_TICK))
        self._due.clear()
        # Those that serve as another does are judged last.
        for case in sorted(active, key=lambda case: (case.plan is None, case.probed_as is not None)):
            self._requeued.pop(case.target.subject, None)
            self._judge(case)
        return active

    def drop_verdicts(self) -> None:
        """Another replica has taken over, and by the time that we lead again these will be old news."""
        self.context.settle({})
        for case in self.cases.values():
            case.record, case.verdict = case.record.emptied(), Verdict()
        self.note_wide_change()

    def findings(self) -> Iterator[Finding]:
        yield from (answer.finding for answer in self.context.shared.values() if answer.finding)
        for case in self.cases.values():
            yield from case.verdict.findings

    def _check_platform(self) -> None:
        was_open = self._open_shared()
        if self._platform.check(self._with_due(self._requeued)):
            self.note_wide_change()
        self._news |= self._open_shared() != was_open

    def _open_shared(self) -> list[object]:
        return [(key, each.finding.severity) for key, each in self.context.shared.items() if each.finding]

    def _with_due(self, subjects: Iterable[Subject]) -> list[Case]:
        """In an order that does not depend on the hash seed."""
        return [self.cases[s] for s in self._due | dict.fromkeys(subjects) if s in self.cases]

    def _describe(self, error: Exception, subject: Subject | Topic) -> str:
        self.on_error(str(subject), error)
        said = printable(f"{type(error).__name__}: {error}")
        return f"llm-health met an error of its own on it ({said}). Its log has the traceback"

    def _try(self, case: Case, detector: Callable[[], T], instead: Callable[[], T]) -> T | None:
        """None while evidence is on its way. A detector that raises changes no other's result."""
        try:
            return detector()
        except NotYet:
            return None
        except Exception as error:
            case.judge_error = self._describe(error, case.target.subject)
            return instead()

    def _judge(self, case: Case) -> None:
        target, context, old = case.target, self.context, case.verdict
        case.judge_error = ""
        case.starting = bool(self._try(case, lambda: self._is_starting(case), lambda: False))
        case.history.seen_starting |= case.starting
        served = self._try(
            case, lambda: unless_off(self._serving(case), case, context.now), lambda: bare_state(case)
        )
        reconciled = self._try(case, lambda: judge_reconcile(case, context), lambda: _last_if_stuck(old))
        serving, route_finding = served or (old.serving, old.route_finding)
        reconcile, reconcile_finding = reconciled or (old.reconcile, old.reconcile_finding)
        # What has never served loses nobody's requests, and its reconcile finding holds the cause.
        unserved = serving is Serving.DOWN and route_finding and route_finding.severity is Severity.WARNING
        if unserved and reconcile in (Reconcile.STUCK, Reconcile.PROGRESSING):
            route_finding = None
        elif unserved and not reconciled:
            route_finding = old.route_finding
        is_quiet = not route_finding or route_finding.severity is Severity.INFO
        verdict = Verdict(
            serving,
            reconcile,
            route_finding,
            reconcile_finding,
            self._try(case, lambda: judge_object(case, context), lambda: old.object_finding),
            case.gateway,
            auth_finding=self._try(case, lambda: judge_auth(case), lambda: old.auth_finding),
            says_ready=serving is Serving.UNKNOWN and is_quiet and case.record.says_ready,
        )
        silenced = self._try(case, lambda: is_silenced(case, verdict, context), lambda: old.silenced)
        # A new warning waits until we know whether anyone wants it.
        if silenced is not None:
            case.verdict = replace(verdict, silenced=True) if silenced else verdict
            case.count_requests()
        if _gist(case.verdict) != _gist(old):
            self._news = self._platform.gateways_changed = True
        if not (served and reconciled) or silenced is None:
            self._due[target.subject] = None
        elif any((self._try(case, lambda: self._time_matters(case), lambda: True), case.judge_error)):
            self._requeued[target.subject] = context.next_revisit

    def _serving(self, case: Case) -> State:
        target, context = case.target, self.context
        serves_as, other = KINDS[target.resource].serves_as, context.probed_for(case)
        if serves_as is ServesAs.BACKEND:
            return judge_front(case, other, context)
        if other:
            return judge_as(target.subject, other)
        if serves_as is ServesAs.USERS:
            users = (self.cases[subject] for subject in self.context.users.get(target.subject, ()))
            return judge_provider(target.subject, [c for c in users if c.target.provider == target.subject])
        serving, finding = judge_serving(case, context)
        if finding and not finding.caused_by:
            trouble = Trouble.ROUTE_PAGES if finding.pages else Trouble.ROUTE_WARNS
            finding = with_cause(finding, trouble, case, context)
        return State(serving, finding)

    def _is_starting(self, case: Case) -> bool:
        target, history = case.target, case.history
        if history.was_ready or history.served or history.asleep or target.deleted or target.unreadable:
            return False
        began = history.began(target, self.context.facts.workloads.of(target.subject))
        return self.context.now - began < self.context.startup(target)

    def _time_matters(self, case: Case) -> bool:
        target, verdict, history, now = case.target, case.verdict, case.history, self.context.now
        return bool(
            verdict.reconcile in (Reconcile.PROGRESSING, Reconcile.STUCK)
            or (verdict.route_finding and verdict.route_finding.severity is not Severity.INFO)
            or case.starting
            or history.timers
            or target.successors
            or KINDS[target.resource].serves_as is not ServesAs.ITSELF
            or verdict.silenced
            or target.options.silence_until > now
            or self.context.facts.warnings.of(target.subject)
            or unmet_needs(target, self.context)
        )


def _last_if_stuck(old: Verdict) -> tuple[Reconcile, Finding | None]:
    return (Reconcile.STUCK if old.reconcile_finding else Reconcile.UNKNOWN), old.reconcile_finding


def _gist(verdict: Verdict) -> tuple[object, ...]:
    """What the findings of its Gateway, of its node and of other targets depend on."""
    return (
        verdict.serving,
        verdict.gateway,
        verdict.silenced,
        verdict.route_finding and verdict.route_finding.pages,
        *(finding.why.node for finding in verdict.findings if finding.why.only_there),
    )
