"""A route that works, but slowly, and which layer takes the time."""

import math

from llm_health.detectors.causes.commands import next_step
from llm_health.detectors.serving.layer import ENGINE, GATEWAY, PICKER, blame, eliminate
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.model.findings import Explanation, Layer, Reason
from llm_health.model.probing import Attempt, Hop, Round
from llm_health.model.target import Target
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.state.signals import Timing
from llm_health.text import span

# A route that takes this many times as long as its engines is slow, whatever the limit.
MANY_TIMES = 10
# Under this many seconds, nobody is woken by a ratio.
_LEAST_DELAY = 1
# Only a routed request has its cache moved from a prefill pod.
_HANDOVER = Hop("the handover from the prefill pod", Layer.UNKNOWN)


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


def is_slow(probed: Probed) -> bool:
    return probed.route.latency.slow.open and probed.route.proven


def delay(probed: Probed) -> Said:
    latency, target = probed.route.latency, probed.case.target
    limit = slow_limit(target, probed.context.settings.probe)
    symptom = f"The first token keeps taking longer than {span(limit)}"
    if latency.last_slow.route <= limit:
        symptom = f"The first token keeps taking over {MANY_TIMES} times as long as the engine needs"
    why = _where(latency.last_slow, probed)
    why = why._replace(symptom=symptom, step=next_step(why.layer, target), brief=symptom)
    return Said(Reason.ROUTE_SLOW, latency.slow.since, why)


def _where(timing: Timing, probed: Probed) -> Explanation:
    route, engine, listing = timing
    if engine is None:
        return Explanation()
    if engine > route / 2:
        return blame([ENGINE], "it is as slow when asked directly")
    said = f"it last took {span(route)} through the route, and {span(engine)} directly"
    if any(endpoint.direct for endpoint in probed.plan.endpoints[:1]):
        return Explanation(cause=said.capitalize())
    handover = [_HANDOVER] * any(pod.role == "prefill" for pod in probed.case.record.pods)
    path = [GATEWAY, *[PICKER] * probed.plan.has_picker, *handover, ENGINE]
    if listing is None:
        return blame(eliminate(path, True, None), said)
    return blame(eliminate(path, True, listing <= route / 2), f"{said}. /v1/models took {span(listing)}")
