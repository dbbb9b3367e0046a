"""A route that works, but slowly, and which layer takes the time."""

import math

from llm_health.detectors.context import Context
from llm_health.detectors.serving.layer import Location, next_step
from llm_health.detectors.serving.words import State, route_finding
from llm_health.model.findings import Layer, Reason, Serving, Severity
from llm_health.model.probing import Attempt, Plan, Round
from llm_health.model.target import Target
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.state.route_record import Timing
from llm_health.text import span

# A route that takes this many times as long as its engines is slow, whatever the limit.
MANY_TIMES = 10
# Under this many seconds, nobody is woken by a ratio.
_LEAST_DELAY = 1


def slow_limit(target: Target, settings: Probe) -> float:
    """A model that is given longer to answer is given longer for its first token too."""
    return settings.slow * max(1, (target.options.timeout or 0) / settings.timeout)


def worth_timing(target: Target, round_: Round, settings: Probe) -> Attempt | None:
    """The slowest attempt, if it is slow enough for the engines to be timed beside it."""
    limit = slow_limit(target, settings)
    floor = min(limit, max(_LEAST_DELAY, limit / 5))
    late = (
        attempt for attempt in round_.attempts if attempt.generated and (attempt.first_token or 0) > floor
    )
    return max(late, key=lambda attempt: attempt.first_token or 0, default=None)


def too_slow(case: Case, round_: Round, settings: Probe) -> Timing | None:
    if not (attempt := worth_timing(case.target, round_, settings)):
        return None
    record, took = case.record, attempt.first_token or 0
    checks = [checks.latest for checks in record.replicas.values() if checks.latest.at >= round_.at]
    times = [(c.is_prefill, math.inf if c.attempt.timed_out else c.attempt.first_token) for c in checks]
    engine = None
    if times and all(seconds is not None for _, seconds in times):
        # A routed request passes one pod of each role, and may meet the slowest.
        engine = sum(max((s or 0 for role, s in times if role is each), default=0) for each in (True, False))
    listing = record.listing.latest if record.listing and record.listing.latest.at >= round_.at else None
    if took > slow_limit(case.target, settings) or (engine is not None and took > MANY_TIMES * engine):
        return Timing(took, engine, listing.attempt.first_token if listing else None)
    return None


def slow(case: Case, plan: Plan, context: Context) -> State | None:
    route, limit = case.record.route, slow_limit(case.target, context.settings.probe)
    if not route.slow.open or not route.proven:
        return None
    timing = route.last_slow
    symptom = f"The first token keeps taking longer than {span(limit)}"
    if timing.route <= limit:
        symptom = f"The first token keeps taking over {MANY_TIMES} times as long as the engine needs"
    layer, cause = _where(timing, plan, any(pod.role == "prefill" for pod in case.record.pods))
    at = Location(layer, cause, next_step(layer, case.target), symptom)
    finding = route_finding(case, Reason.ROUTE_SLOW, Severity.WARNING, route.slow.since, symptom, at)
    return State(Serving.DEGRADED, finding)


def _where(timing: Timing, plan: Plan, has_prefill: bool) -> tuple[Layer, str]:
    if timing.engine is None:
        return Layer.UNKNOWN, ""
    if timing.engine > timing.route / 2:
        return Layer.ENGINE, "The engine is as slow when asked directly"
    said = f"It last took {span(timing.route)} through the route, and {span(timing.engine)} directly"
    if plan.endpoints and plan.endpoints[0].direct:
        return Layer.UNKNOWN, said
    if timing.listing is not None and timing.listing > timing.route / 2:
        return Layer.GATEWAY, f"{said}. /v1/models is as slow through the route"
    # Only a routed request has its cache moved from a prefill pod.
    if has_prefill:
        return Layer.UNKNOWN, f"{said}. It may be the endpoint picker, or the handover from the prefill pod"
    if not plan.has_picker:
        return Layer.GATEWAY, said
    if timing.listing is None:
        return Layer.UNKNOWN, said
    return (
        Layer.ENDPOINT_PICKER,
        f"{said}. /v1/models, which bypasses the picker, took {span(timing.listing)}",
    )
