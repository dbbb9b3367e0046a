"""A target with a plan, as the rows of the state table see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from llm_health.detectors.causes.commands import next_step
from llm_health.detectors.context import Context
from llm_health.detectors.serving.layer import locate
from llm_health.detectors.serving.words import NO_ROUTE, told
from llm_health.model.findings import Explanation, Layer, Reason, Severity
from llm_health.model.probing import Attempt, Diagnosis, Plan
from llm_health.state.case import Case
from llm_health.state.route_record import RouteRecord

# What a gateway answers when no route matches, or the route's backend does not resolve.
_NO_ROUTE_STATUSES = (404, 500)


class Said(NamedTuple):
    """What a row says. The table makes a finding of it."""

    reason: Reason
    since: float
    why: Explanation
    severity: Severity = Severity.WARNING


@dataclass
class Probed:
    case: Case
    plan: Plan
    route: RouteRecord
    context: Context

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return self.case.record.diagnosis

    @cached_property
    def failure(self) -> Said:
        """The latest, for a route that fails now."""
        assert self.route.last_failure
        return self.explain(self.route.last_failure, self.diagnosis)

    def explain(self, failure: Attempt, diagnosis: Diagnosis) -> Said:
        case, since = self.case, self.route.some_fail.since
        if self._is_unrouted(failure, diagnosis):
            step, brief = next_step(Layer.GATEWAY, case.target), NO_ROUTE * bool(failure.url)
            brief = "A rule of its HTTPRoute has no backend" if self.plan.dead_end else brief
            why = Explanation(Layer.GATEWAY, told(failure), self.plan.no_route, step, brief)
            return Said(Reason.ROUTE_MISSING, since, why)
        why, known = (
            locate(failure, diagnosis, case.target, self.plan, self.context),
            case.verdict.route_finding,
        )
        stands = known and (known.layer is case.located.layer or self.route.recurrence.open)
        # A diagnosis that tells nothing takes nothing back. An external model never has one.
        if why.has_layer or diagnosis.working or self.plan.billed or not (stands and case.located.has_layer):
            case.located = why
        return Said(failure.reason or Reason.ROUTE_ERROR, since, case.located._replace(symptom=told(failure)))

    def _is_unrouted(self, failure: Attempt, diagnosis: Diagnosis) -> bool:
        if not self.plan.no_route or not failure.url:
            return bool(self.plan.no_route)
        # /v1/models bypasses the pool, so it still answers when the pool is the backend that is missing.
        routed = diagnosis.listing and diagnosis.listing.passed and not self.plan.has_picker
        routed = routed and not self.plan.dead_end
        engines_own = any(engine.attempt.status == failure.status for engine in diagnosis.replicas)
        return failure.status in _NO_ROUTE_STATUSES and not (routed or engines_own)
