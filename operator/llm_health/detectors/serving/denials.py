"""Routes that turn to 403 together. One alone may refuse only us; all at once refuse their clients too."""

from collections.abc import Sequence

from llm_health.detectors.causes.carriers import authorizer_down, authorizers
from llm_health.detectors.causes.commands import CHECK_AUTH
from llm_health.detectors.context import Context
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.detectors.serving.words import told
from llm_health.model.findings import Explanation, Layer, Reason, Severity, Subject
from llm_health.model.signatures import Sign
from llm_health.model.steps import kubectl
from llm_health.state.case import Case
from llm_health.text import sentences

_TOGETHER = "Routes of its Gateway that worked now refuse requests with 403"
_BY_ISTIO = (
    "That reply is Istio's. It denies all requests while it cannot load a WasmPlugin, such as Kuadrant's"
)
_CHECK_MESH = kubectl("get wasmplugins,authorizationpolicies -A")


def denies_all(gateway: Subject, members: Sequence[Case], context: Context) -> bool:
    denied = {case: denial for case in members if (denial := case.record.denial)}
    denials = denied.values()
    if not denied:
        return False
    if authorizer_down(gateway, context, or_unknown=True):
        return True
    # A key that has expired gets the same reply as a valid one gets while its authorizer is down.
    refused = filter(None, (denial.attempt for denial in denials))
    may_be_our_key = all(each.with_token and each.sign is not Sign.MESH_DENIES for each in refused)
    if may_be_our_key and any(each.available for each in authorizers(gateway, context, or_unknown=True)):
        return False
    since = min(denial.confirmed.since for denial in denials)
    homes = {case.target.subject.namespace for case in denied}
    # One tenant may have taken our token's role away, so the other tenants count, tested or not.
    one_tenant = may_be_our_key and len(homes) == 1
    others = (
        c
        for c in members
        if _lets_us_in(c, since) or (one_tenant and c.target.subject.namespace not in homes)
    )
    return len(denied) >= max(2, 4 * len(list(others)))


def _lets_us_in(case: Case, since: float) -> bool:
    """One that only asks for a credential does not show what it does with one."""
    record, last = case.record, case.record.route.last
    is_stale = (record.billed or record.reaches_provider) and last and last.at < since
    passed = last and any(a.passed and a.status not in (401, 403) and not a.direct for a in last.main)
    return bool(passed and not (is_stale or record.denial))


def is_denied(probed: Probed) -> bool:
    return probed.case.denied_with_all and probed.case.record.denial is not None


def denial(probed: Probed) -> Said:
    found = probed.case.record.denial
    assert found
    assert found.attempt
    by_istio = found.attempt.sign is Sign.MESH_DENIES
    cause = sentences(_TOGETHER, _BY_ISTIO * by_istio)
    why = Explanation(Layer.AUTH, told(found.attempt), cause, _CHECK_MESH if by_istio else CHECK_AUTH, cause)
    return Said(Reason.ROUTE_ERROR, found.confirmed.since, why, Severity.CRITICAL)
