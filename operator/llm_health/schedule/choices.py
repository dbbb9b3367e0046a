"""Which endpoints and pods to ask next. Each answer follows from the target's record alone."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llm_health.detectors.context import Context
from llm_health.model.dialects import questions
from llm_health.model.findings import Reason
from llm_health.model.objects import Pod
from llm_health.model.probing import (
    UNROUTED,
    Attempt,
    Endpoint,
    EndpointClass,
    Load,
    Plan,
    ReplicaCheck,
    Round,
    Sleep,
)
from llm_health.model.target import Task
from llm_health.state.case import Case
from llm_health.state.probe_record import KnownService, ProbeRecord
from llm_health.state.route_record import RouteRecord, Seen
from llm_health.state.traffic import Source

# A Gateway's certificate or listeners may change, so an address that was closed is tried again now and then.
ROUNDS_BETWEEN_TRIALS = 10
ROUNDS_BETWEEN_AUTH_CHECKS = 5
_MAX_ASKED_FIRST = 8
MAX_PODS_COUNTED = 32
_NEVER, _HANGING = Seen(0, False, False, 0), Seen(math.inf, True, False, 0)


class Engine(NamedTuple):
    """One to ask directly. With no pod, it is the workload Service."""

    endpoint: Endpoint
    pod: Pod | None = None

    def check(self, attempt: Attempt, at: float, load: Load | None = None, ended: float = 0) -> ReplicaCheck:
        name, role = (self.pod.name, self.pod.role) if self.pod else ("", "")
        return ReplicaCheck(name, attempt, load, role == "prefill", at, ended)


def usable_endpoints(plan: Plan, record: ProbeRecord) -> list[Endpoint]:
    """An optional one is probed only once its address has worked."""
    return [each for each in plan.endpoints if not each.optional or each.origin in record.worked]


def trial(plan: Plan, record: ProbeRecord, route: RouteRecord) -> Endpoint | None:
    """The endpoint by which to try a closed address in this round, if one is due."""
    # Another address may be all that tells our own network's fault from an outage.
    urgent = bool(route.unanswered or (route.last and any(attempt.failed for attempt in route.last.attempts)))
    if route.rounds % ROUNDS_BETWEEN_TRIALS and not urgent:
        return None
    plainest: dict[str, Endpoint] = {}
    for each in sorted(plan.endpoints, key=lambda each: bool(each.published or each.model)):
        if each.optional and each.origin not in record.worked:
            plainest.setdefault(each.origin, each)
    turn = route.rounds if urgent else route.rounds // ROUNDS_BETWEEN_TRIALS
    return list(plainest.values())[turn % len(plainest)] if plainest else None


def choose_endpoints(usable: Sequence[Endpoint], route: RouteRecord) -> list[Endpoint]:
    """One of each class, in turn. One that fails is kept, beside another."""
    classes: dict[EndpointClass, dict[Endpoint, Seen]] = {}
    for endpoint in usable:
        # An earlier round still waits for it, and one address that hangs must not pass for an outage.
        seen = _HANGING if endpoint in route.unanswered else route.endpoints.get(endpoint, _NEVER)
        classes.setdefault(endpoint.endpoint_class, {})[endpoint] = seen
    chosen = []
    for members in classes.values():
        failing = next((endpoint for endpoint, seen in members.items() if seen.failed), None)
        if failing:
            chosen.append(failing)
            del members[failing]
        if members:
            chosen.append(min(members, key=lambda each: _turn(each, members[each], failing)))
    return chosen


def _turn(endpoint: Endpoint, seen: Seen, failing: Endpoint | None) -> tuple[float, ...]:
    if not failing or endpoint.endpoint_class is EndpointClass.ADAPTER:
        return (seen.at,)
    if seen.failed:
        return 2, seen.at
    # The least alike tells a broken endpoint from a broken model soonest. Then we keep to the one that
    # works, or the state would swing with the turn.
    works = seen.wants_token or 0 < seen.passed_at == seen.at
    return endpoint.internal == failing.internal, not works, -seen.at if works else seen.at


def ask_first(usable: Sequence[Endpoint], route: RouteRecord, threshold: int) -> list[Endpoint]:
    """For a brief round: the one least like those that have failed.

    The round that would confirm an outage adds more, until every address and kind of path has failed.
    """
    main = [e for e in usable if e.endpoint_class not in (EndpointClass.LISTING, EndpointClass.ADAPTER)]
    traits = {endpoint: _traits(endpoint) for endpoint in main or usable}
    failed_at: dict[object, float] = {}
    for endpoint, seen in route.endpoints.items():
        for trait in (*traits[endpoint], endpoint) if seen.failed and endpoint in traits else ():
            failed_at[trait] = max(seen.at, failed_at.get(trait, 0))
    confirms = not route.all_fail.open and route.all_fail.streak + 1 >= threshold
    since = route.all_fail.since if route.all_fail.streak else math.inf
    untried = {trait for each in traits.values() for trait in each if failed_at.get(trait, 0) < since}
    first: list[Endpoint] = []
    while not first or (confirms and untried and len(first) < _MAX_ASKED_FIRST):
        candidates = [e for e in traits if untried.intersection(traits[e])] if first else traits
        first.append(min(candidates, key=lambda e: [failed_at.get(trait, 0) for trait in (*traits[e], e)]))
        untried -= set(traits[first[-1]])
        failed_at |= dict.fromkeys(traits[first[-1]], math.inf)
    return first


def _traits(endpoint: Endpoint) -> tuple[object, ...]:
    """What endpoints that break together have in common."""
    path = endpoint.url.removeprefix(endpoint.origin)
    return endpoint.endpoint_class, endpoint.origin, (path, endpoint.headers)


def instead_of(attempt: Attempt, usable: Sequence[Endpoint], route: RouteRecord) -> Endpoint | None:
    """A policy may close one path to us, such as the publisher's, and leave another open."""
    is_closed = attempt.shut_out or attempt.reason is Reason.PROBE_BLOCKED
    if not (is_closed and attempt.is_by(EndpointClass.PATH)):
        return None
    paths = {e: route.endpoints.get(e, _NEVER) for e in usable if e.endpoint_class is EndpointClass.PATH}
    other, seen = max(paths.items(), key=lambda item: item[1].passed_at)
    # With no path open to us, a refusal is the best sign that an address works.
    if not seen.passed_at and attempt.wants_token and seen.failed:
        return None
    return None if other == attempt.endpoint else other


def auth_check(round_: Round, record: ProbeRecord) -> Endpoint | None:
    """The endpoint to ask without our token. Those that have let such a request through come first."""
    worked = [a.endpoint for a in round_.attempts if a.endpoint and a.generated and a.with_token]
    suspects = [key for key, debounce in record.unguarded.items() if debounce.open or debounce.streak]
    if suspects and not any(attempt.failed for attempt in round_.attempts):
        return suspects[record.free.rounds % len(suspects)]
    turn, wait = divmod(record.free.rounds, ROUNDS_BETWEEN_AUTH_CHECKS)
    if wait or not worked:
        return None
    passed = (endpoint for endpoint, seen in record.free.endpoints.items() if seen.passed_at)
    known = [each for each in passed if not (each.model or each.task is Task.MODELS)] or worked
    return known[turn % len(known)]


def choose_replicas(record: ProbeRecord, most: int) -> list[Pod]:
    """Those that fail come first, up to half. The rest take turns."""

    def asked_at(pod: Pod) -> float:
        return record.replicas[pod.name].latest.at if pod.name in record.replicas else 0

    suspect = {name for name, each in record.replicas.items() if each.failing.open or each.failing.streak}
    awake = (pod for pod in record.pods if record.sleep_of(pod.name) is not Sleep.ASLEEP)
    pods = sorted((pod for pod in awake if pod.ready or pod.name in suspect), key=asked_at)
    first = [pod for pod in pods if pod.name in suspect][: most // 2]
    return [*first, *(pod for pod in pods if pod not in first)][:most]


def hops_to_compare(plan: Plan, record: ProbeRecord) -> tuple[list[Engine], list[Endpoint]]:
    """A pod of each role, in turn, and the model list where only that can clear the gateway."""
    roles = ([pod for pod in record.pods if pod.ready and pod.role == role] for role in ("engine", "prefill"))
    pods = [pods[record.comparisons % len(pods)] for pods in roles if pods]
    failure = record.free.last_failure
    routed = [failure.endpoint] if failure and failure.endpoint and not failure.direct else []
    blind = plan.lists_by_header and not any(
        each.latest.attempt.conclusive for each in record.replicas.values()
    )
    lists = [endpoint._replace(task=Task.MODELS) for endpoint in routed if plan.has_picker or blind]
    return engines(pods, plan), lists


def engines(pods: Iterable[Pod], plan: Plan) -> list[Engine]:
    """With no pod, its Service stands in."""
    service = [Engine(plan.service)] if plan.service else []
    return [Engine(Endpoint.to_pod(pod), pod) for pod in pods] or service


def engines_to_count(case: Case, plan: Plan) -> dict[Source, Endpoint]:
    """A request that is split passes a prefill pod too. A Service speaks for its pod if it has only one."""
    pods = case.record.decode_pods[:MAX_PODS_COUNTED]
    if (
        plan.service
        and plan.replicas == 1
        and not (case.record.pods or plan.rolling or plan.no_ready_replica)
    ):
        return {Source("", "", case.history.workloads_changed): plan.service}
    return {Source(pod.name, pod.address, (pod.created, pod.restarts)): Endpoint.to_pod(pod) for pod in pods}


def text_is_due(case: Case, source: str, context: Context) -> bool:
    """Never for an external model, whose tokens cost money."""
    allowed = bool(case.plan and case.plan.in_cluster) and case.target.options.output_check
    return allowed and (
        context.once or case.record.output.is_due(source, context.now, context.settings.probe.interval)
    )


def take_questions(case: Case, source: str, context: Context) -> tuple[str, ...]:
    """Empty unless this request is to ask for text."""
    if not text_is_due(case, source, context):
        return ()
    output = case.record.output
    output.note_question(source, context.now)
    return questions(
        fixed_first=not output.wrote_sense or output.in_doubt(context.now, context.settings.probe.interval)
    )


def to_question(chosen: Sequence[Endpoint], route: RouteRecord) -> list[Endpoint]:
    """The one that passed last. Until one has, any may be the only one that is open to us."""
    main = [each for each in chosen if not each.model and each.task is not Task.MODELS]
    passed = [each for each in main if route.endpoints.get(each, _NEVER).passed_at]
    return [max(passed, key=lambda each: route.endpoints[each].passed_at)] if passed else main


def behind_auth(round_: Round, case: Case, plan: Plan) -> Round | Engine:
    """Where we lack the route's token or CA, the engine to ask instead. Else the round as it counts."""
    attempts = round_.attempts
    # What stands before its engine may take no connection, while its pod does.
    unreached = not plan.service and all(attempt.unanswered and not attempt.failed for attempt in attempts)
    if any(a.generated for a in attempts) or not (unreached or any(a.shut_out for a in attempts)):
        return round_
    # TLS and auth come before routing, so they must not hide a route that is known to be gone.
    if plan.no_route and case.target.ready is False and not any(a.passed for a in attempts if a.direct):
        return Round(round_.at, (UNROUTED,))
    settled = round_.failures and not round_.may_serve_elsewhere
    instead = engines((pod for pod in case.record.pods if pod.ready and not plan.service), plan)
    if settled or not instead or (plan.endpoints[0].direct and not unreached):
        return round_
    # To ask again would double the time that a hang takes to find.
    if asked := next((attempt for attempt in attempts if attempt.direct and not unreached), None):
        routed = tuple(attempt for attempt in attempts if attempt is not asked)
        return round_ if asked.passed else Round(round_.at, routed, (ReplicaCheck("", asked, at=round_.at),))
    return instead[0]


def other_adapters(plan: Plan, chosen: Sequence[Endpoint]) -> list[Endpoint]:
    """Those at the address of the one whose turn it is."""
    if not plan.every_adapter:
        return []
    adapters = [each for each in plan.endpoints if each.endpoint_class is EndpointClass.ADAPTER]
    urls = [each.url for each in chosen if each.endpoint_class is EndpointClass.ADAPTER][:1]
    return [each for each in adapters if each.url in urls and each not in chosen]


def _trial_is_due(tried_at: float, context: Context) -> bool:
    return context.now - tried_at >= ROUNDS_BETWEEN_TRIALS * context.settings.probe.interval


def sleep_is_due(record: ProbeRecord, name: str, context: Context) -> bool:
    said, at = record.sleep.get(name, (Sleep.UNSURE, 0))
    return _trial_is_due(at, context) if said is Sleep.UNREACHED else said is not Sleep.NEVER


def ways_to_ask_about_sleep(plan: Plan, has_pods: bool) -> list[Endpoint]:
    """Where no pod can be asked. KServe's route passes any path under the service's own on to its pods."""
    routed = (each for each in plan.endpoints if each.by_gateway and not (each.headers or each.optional))
    return list(filter(None, (None if has_pods else plan.service, next(routed, None))))


def service_is_due(known: KnownService, stamp: object, record: ProbeRecord, context: Context) -> bool:
    asked = record.free.last.asked if record.free.last else ()
    silent = any(each.endpoint and each.endpoint.service and not each.status for each in asked)
    return known.stamp != stamp or (silent and _trial_is_due(known.read_at, context))
