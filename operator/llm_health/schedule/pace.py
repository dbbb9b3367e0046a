"""Whether and when to ask a target again. The operator and `check` both go by this."""

from enum import Enum, auto

from llm_health.detectors.context import Context
from llm_health.detectors.serving.replicas import probes_replicas
from llm_health.model.findings import Reason
from llm_health.model.probing import ReplicaState, Round
from llm_health.schedule.choices import text_is_due
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.state.debounce import Debounce
from llm_health.state.losses import WINDOW
from llm_health.state.output_record import ROUTE
from llm_health.state.route_record import RouteRecord

MAX_BACKOFF_INTERVALS = 10
# However short the interval and the time-out, extra rounds are this many seconds apart.
LEAST_GAP = 2
# How long a hard error waits for its diagnosis. A later one still corrects the layer.
_DIAGNOSIS_GRACE = 3


class Job(Enum):
    ROUTE = auto()
    BILLED = auto()
    REPLICAS = auto()
    COUNTERS = auto()


BY_ROUTE = (Job.ROUTE, Job.BILLED)


def route_of(case: Case, job: Job) -> RouteRecord:
    return case.record.billed if case.record.billed and job is Job.BILLED else case.record.free


def needs(case: Case, job: Job, settings: Probe) -> bool:
    if job is Job.REPLICAS:
        return probes_replicas(case, settings)
    if job is Job.COUNTERS:
        return bool(
            case.plan and case.plan.in_cluster and not (case.plan.predictive or case.record.hints.predictive)
        )
    return job is Job.ROUTE or case.record.billed is not None


def period(case: Case, job: Job, settings: Probe) -> float:
    if job is Job.BILLED:
        return settings.external.interval
    return settings.interval * (case.record.traffic.gap if job is Job.COUNTERS else 1)


def may_ask(case: Case, job: Job, now: float, billed_interval: float) -> bool:
    if job is Job.BILLED:
        # While the free probe fails, a billed one could only fail with it.
        return not case.record.free.some_fail.open
    return job not in BY_ROUTE or not spares_provider(case, now, billed_interval)


def spares_provider(case: Case, now: float, billed_interval: float) -> bool:
    """Free probes that reach the provider keep the pace of billed ones."""
    route, finding = case.record.free, case.verdict.route_finding
    if not (case.record.reaches_provider and route.last):
        return False
    # While something before it is down, the provider gets none of them.
    if finding and finding.caused_by not in (None, case.target.provider):
        return False
    # An old success must not vouch for the Gateway.
    if case.gateway_doubted_since and (route.last.at < case.gateway_doubted_since or route.confirming):
        return False
    return now - route.last.at < billed_interval / (10 if route.some_fail.streak else 1)


def needs_retry(case: Case, job: Job) -> bool:
    """To try again sooner is no cure for a fault of our own."""
    if job not in BY_ROUTE:
        return job is Job.REPLICAS and case.record.confirming_replica
    route = route_of(case, job)
    return (
        route.confirming and route.inconclusive.reason is not Reason.PROBE_IMPAIRED and not case.record.asleep
    )


def backoff_after_429(case: Case, job: Job, interval: float) -> float:
    run = route_of(case, job).inconclusive
    if job not in BY_ROUTE or not run.attempt or run.reason is not Reason.PROBE_THROTTLED:
        return 0
    wait = max(run.attempt.retry_after, interval * 2.0 ** min(run.rounds, 4))
    return min(wait, MAX_BACKOFF_INTERVALS * interval)


def may_ask_in_scan(case: Case, job: Job, now: float, settings: Probe) -> bool:
    """A gate scans again within seconds, which neither a provider nor a 429 should follow."""
    route, billed = route_of(case, job), settings.external.interval / 10
    rest = billed * (job is Job.BILLED or case.record.reaches_provider)
    rest = max(rest, backoff_after_429(case, job, settings.interval)) * (job in BY_ROUTE)
    return may_ask(case, job, now, 0) and not (route.last and now < route.last.at + rest)


def _may_ask_more(case: Case) -> bool:
    """More requests than usual would load no busy engine, cost nothing, and could change the verdict."""
    record, route, finding = case.record, case.record.free, case.verdict.route_finding
    slow = route.latency.slow
    busy = slow.open or slow.streak or (finding and finding.reason is Reason.ENGINE_SATURATED)
    busy = busy or any(replica.latest.state is ReplicaState.BUSY for replica in record.replicas.values())
    spared = case.starting or record.sleepers or record.reaches_provider
    return not (busy or route.inconclusive.is_hindered or spared or route.beyond_bad_luck)


def _is_in_doubt(case: Case, context: Context) -> bool:
    """It has lost a request of late, or its neighbours have begun to lose theirs at the Gateway."""
    route = case.record.free
    with_neighbours = case.gateway_doubted_since > context.now - WINDOW * context.settings.probe.interval
    return route.losses.in_doubt or route.all_fail.streak > 0 or with_neighbours


def may_hurry(case: Case, context: Context) -> bool:
    return _is_in_doubt(case, context) and _may_ask_more(case)


def may_overlap(case: Case, context: Context) -> bool:
    """An endpoint that has hung for long makes every round late, and is no news."""
    return may_hurry(case, context) if case.record.free.some_fail.open else _may_ask_more(case)


def patience(case: Case, context: Context) -> float | None:
    """After so long without an answer, the next round starts beside the last. None if that gains little."""
    route, timeout = case.record.free, case.target.options.timeout or context.settings.probe.timeout
    answers = case.record.output.by_source.get(ROUTE)
    for_text = answers.took if answers and text_is_due(case, ROUTE, context) else 0
    # Once a round is late, the usual pace has been waited for.
    usual = 0 if route.unanswered else max(route.latency.usual, for_text)
    wait = max(timeout / 5, 1.5 * usual, 2 * LEAST_GAP)
    # The first round also learns the model's name, its task and its usual pace.
    return wait if route.rounds and wait < timeout / 2 else None


def _failing(route: RouteRecord, round_: Round) -> Debounce:
    """The finding that this round counts towards."""
    return route.all_fail if round_.is_outage else route.some_fail


def starts_diagnosis(route: RouteRecord, round_: Round, began_early: bool, has_room: bool) -> bool:
    """One diagnosis serves a whole confirmation. An open finding gets a new one with each full round."""
    failing = _failing(route, round_)
    # Where many fail anyway, it takes a second failure in a row to call for one.
    is_first = not round_.failures or (not failing.open and failing.streak == bool(route.losses.diagnosis))
    return (is_first and not began_early) or (failing.open and has_room)


def wait_for_diagnosis(route: RouteRecord, round_: Round, context: Context) -> float | None:
    """In seconds, before the round counts. Only the one that would open a finding waits at all."""
    if not round_.failures:
        return None
    failing, failure = _failing(route, round_), round_.failures[0]
    if failing.open or failing.streak + 1 != context.settings.probe.failure_threshold:
        return 0
    return None if failure.timed_out or failure.shed or context.once else _DIAGNOSIS_GRACE
