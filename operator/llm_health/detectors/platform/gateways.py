"""What the probes of all its targets say about a Gateway."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from llm_health.detectors.causes.carriers import carrier_down, carriers
from llm_health.detectors.causes.commands import gateway_pods
from llm_health.detectors.causes.table import MAY_BE_THE_GATEWAY
from llm_health.detectors.context import Context
from llm_health.detectors.serving.denials import denies_all
from llm_health.detectors.serving.words import in_brief
from llm_health.detectors.silences import gateway_is_silenced
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Serving,
    Severity,
    Subject,
    Topic,
    TopicStatus,
)
from llm_health.model.probing import Certificate, ReplicaState
from llm_health.model.resources import GATEWAYS
from llm_health.model.steps import kubectl
from llm_health.state.case import Case
from llm_health.state.losses import TOLERABLE, WINDOW, Losses
from llm_health.text import rfc3339, sentences, some, span

# Among more than this, the last may be confirmed minutes after the first, and one blip decides nothing.
LARGE_FLEET = 50
_WEEK = 7 * 86400


def check_gateways(context: Context, cases: Iterable[Case]) -> Iterator[TopicStatus]:
    behind: dict[Subject, list[Case]] = defaultdict(list)
    for case in cases:
        if case.verdict.gateway and case.plan:
            behind[case.verdict.gateway].append(case)
    for subject, members in behind.items():
        gateway = context.facts.gateways.get(subject)
        identity = (gateway.uid if gateway else "", GATEWAYS.api_version() if subject.group else "v1")
        serves = any(case.verdict.serving is Serving.OK for case in members)
        denied = denies_all(subject, members, context)
        for case in members:
            case.denied_with_all = denied
        finding = _down(subject, members, context)
        if not finding and context.open_finding(subject, Topic.GATEWAY):
            _forget_its_losses(subject, members, context)
        yield TopicStatus(subject, Topic.GATEWAY, finding, serves and not finding, *identity)

        certificates = {case.record.free.certificates.first_to_end for case in members}
        expiring = [found for found in certificates if found and _ends_soon(found, context.now)]
        finding = _expiring(subject, min(expiring, key=lambda c: c.not_after), context) if expiring else None
        yield TopicStatus(subject, Topic.CERTIFICATE, finding, any(certificates) and not finding, *identity)


def _forget_its_losses(gateway: Subject, members: list[Case], context: Context) -> None:
    """Each model takes its own time to show that they have ended, and the last must not page by itself."""
    for case in members:
        route = case.record.free
        passes = (
            not route.last_failing or route.last_failing.at < context.now - context.settings.probe.interval
        )
        if passes and any(finding.caused_by == gateway for finding in case.verdict.findings):
            # Outages that have yet to recur must still be counted.
            if route.recurrence.open:
                route.forget_flakiness()
            else:
                route.losses = Losses()
            if case.record.billed:
                case.record.billed.forget_flakiness()


def _down(gateway: Subject, members: list[Case], context: Context) -> Finding | None:
    troubled = {
        case: finding
        for case in members
        if (finding := case.verdict.route_finding)
        and (finding.pages or (finding.reason is Reason.ROUTE_FLAKY and _is_proof(case, finding)))
        and finding.layer in MAY_BE_THE_GATEWAY
        and finding.reason is not Reason.ROUTE_MISSING
        and not case.record.lacks_provider_key
    }
    # An external model has no engine to ask, but providers do not fail together.
    providers = {case: case.target.provider or case.target.provider_host for case in troubled}
    providers_differ = len(set(filter(None, providers.values()))) > 1
    proofs = [
        case
        for case, finding in troubled.items()
        if _is_proof(case, finding) or (providers_differ and providers[case])
    ]
    doubted_since = sorted(troubled[case].since for case in proofs)[1] if len(proofs) > 1 else 0
    is_open = context.open_finding(gateway, Topic.GATEWAY)
    for case in members:
        case.gateway_doubted_since = doubted_since
    paging = [case for case, finding in troubled.items() if finding.pages]
    if not (proofs and paging):
        return None
    # Each model takes its own time to show such a fault, and the first must not page by itself.
    comes_and_goes = any(case.record.free.flaky for case in paging)
    suspects = {*troubled, *(case for case in members if comes_and_goes and _has_lost_lately(case, context))}
    if not (doubted_since or (comes_and_goes and len(suspects) > 2)):
        return None
    if len(members) > LARGE_FLEET:
        suspects |= set(filter(_is_about_to_follow, members))
    probed = sum(case in suspects or _conclusive(case, comes_and_goes) for case in members)
    # Targets recover one by one, and the last of them must not page on their own.
    share = 0.5 if is_open and not _fail_beside_one_that_works(troubled, members) else 0.8
    paths = [case.target.subject.path for case in suspects]
    if len(paths) < share * probed:
        return None
    # One whose layer is unknown may have an older fault of its own.
    earliest = min(proofs, key=lambda case: (not troubled[case].why.has_layer, troubled[case].since))
    first = troubled[earliest]
    how_many = f"{len(paths)} of the {probed} models behind it fail before they reach the model server"
    how_many += f": {some(sorted(paths))}"
    hint = _hint(gateway, earliest, first, context)
    why = Explanation(
        first.layer if first.why.has_layer else Layer.GATEWAY,
        how_many,
        sentences(f"One of them: {first.why.symptom}", hint),
        first.why.step if first.layer is Layer.AUTH else gateway_pods(gateway),
        sentences(how_many, in_brief(earliest.record.route.open_failure), hint),
        carrier_down(gateway, context, or_unknown=earliest.denied_with_all),
    )
    silenced = all(case.verdict.silenced for case in troubled)
    return Finding(gateway, Reason.GATEWAY_DOWN, Severity.CRITICAL, first.since, why, silenced=silenced)


def _hint(gateway: Subject, case: Case, finding: Finding, context: Context) -> str:
    """A payload processor that is frozen, or that its Gateway cannot reach, still looks available."""
    failure, carrier = case.record.route.last_failure, next(carriers(gateway, context), None)
    if finding.layer is Layer.AUTH or (failure and failure.sign):
        return finding.why.cause
    is_reached = carrier and failure and not failure.never_connected and not carrier_down(gateway, context)
    return f"Every request also passes {carrier.subject}, so check that too" if carrier and is_reached else ""


def _is_proof(case: Case, finding: Finding) -> bool:
    """Where no pod can be asked, /v1/models tells: an engine that hangs or fails still answers it."""
    if finding.layer is not Layer.UNKNOWN:
        return True
    diagnosis = case.record.diagnosis
    by_list = diagnosis.listing_is_broken or case.record.free.losses.before_the_engine
    return bool(by_list and not diagnosis.failing)


def _has_lost_lately(case: Case, context: Context) -> bool:
    route, finding = case.record.free, case.verdict.route_finding
    if (finding or case.located).layer not in MAY_BE_THE_GATEWAY or route.losses.before_the_engine is False:
        return False
    share, lately = route.losses.share, context.now - WINDOW * context.settings.probe.interval
    return (share.failed > 1 and share.rate >= TOLERABLE) or any(
        end > lately for _, end in route.recurrence.outages
    )


def _fail_beside_one_that_works(troubled: Collection[Case], members: list[Case]) -> bool:
    """Then their faults are their own."""
    working = (case.record.free.last for case in members if case.verdict.serving is Serving.OK)
    last_failures = (case.record.free.last_failing for case in troubled)
    worked = min((last.at for last in working if last), default=math.inf)
    return all(last and last.at > worked for last in last_failures) and all(
        case.verdict.serving is Serving.DOWN for case in troubled
    )


def _is_about_to_follow(case: Case) -> bool:
    """Its route fails and its engine works."""
    if not (case.record.free.all_fail.confirming and (case.history.served or case.target.ready)):
        return False
    return {check.state for check in case.record.diagnosis.replicas} == {ReplicaState.OK}


def _conclusive(case: Case, comes_and_goes: bool) -> bool:
    """One that has never served says nothing of its Gateway."""
    route = case.record.free
    # To spare its provider, it is slow to confirm a fault, and its last success may be old.
    is_waiting = case.record.reaches_provider and (comes_and_goes or route.unanswered or route.confirming)
    # `denies_all` has counted those that still let us in.
    if (
        case.starting
        or is_waiting
        or not route.last
        or case.record.lacks_provider_key
        or case.denied_with_all
    ):
        return False
    if case.verdict.serving is Serving.DOWN:
        return any(finding.severity is Severity.CRITICAL for finding in case.verdict.findings)
    return route.inconclusive.attempt is None


def _ends_soon(certificate: Certificate, now: float) -> bool:
    """A short-lived certificate is always within a week of its end, and is renewed with time to spare."""
    return certificate.not_after - now < min(_WEEK, (certificate.not_after - certificate.not_before) / 10)


def _expiring(gateway: Subject, certificate: Certificate, context: Context) -> Finding:
    end, life = certificate.not_after, certificate.not_after - certificate.not_before
    why = Explanation(
        Layer.GATEWAY,
        f"Its certificate ends at {rfc3339(end)}" + f", in {span(end - context.now)}" * (end > context.now),
        "Its renewal is overdue, and clients will refuse to connect",
        kubectl("get certificates,certificaterequests -n {}", gateway.namespace),
        f"It ends at {rfc3339(end)}",
    )
    since, silenced = end - min(_WEEK, life / 10), gateway_is_silenced(gateway, context)
    return Finding(gateway, Reason.CERTIFICATE_EXPIRING, Severity.WARNING, since, why, silenced=silenced)
