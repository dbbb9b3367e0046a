"""A route that should want a credential, and generates without one."""

from llm_health.detectors.serving.words import address_of
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity
from llm_health.model.steps import kubectl
from llm_health.state.case import Case
from llm_health.text import sentences


def judge_auth(case: Case) -> Finding | None:
    target, plan = case.target, case.plan
    unguarded = {endpoint: debounce for endpoint, debounce in case.record.unguarded.items() if debounce.open}
    if not (unguarded and plan) or target.auth_enabled is False:
        return None
    endpoint, debounce = min(unguarded.items(), key=lambda item: item[1].since)
    expected = "It used to refuse such requests"
    if target.auth_enabled:
        expected = "Its annotation security.opendatahub.io/enable-auth says that it should refuse them"
    elif endpoint._replace(needs_auth=True) in plan.endpoints:
        expected = "An AuthPolicy covers its route"
    why = Explanation(
        Layer.AUTH,
        f"{address_of(endpoint, plan)} generates output for requests without a credential",
        sentences(expected, "Anyone who can reach that address can use the model"),
        plan.front.step if plan.front else kubectl("get authpolicies -A"),
        expected,
    )
    return Finding(target.subject, Reason.AUTH_NOT_ENFORCED, Severity.WARNING, debounce.since, why)


def auth_is_enforced(case: Case) -> bool:
    """To turn auth off in the object ends the finding too, but is no recovery."""
    debounces, last = case.record.unguarded.values(), case.record.free.last
    asked = (*last.attempts, last.anonymous) if last else ()
    refused = any(attempt and attempt.status in (401, 403) and not attempt.with_token for attempt in asked)
    return refused and not any(debounce.open or debounce.streak for debounce in debounces)
