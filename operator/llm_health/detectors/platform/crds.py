"""CRDs that are missing, and kinds that we cannot watch."""

from collections.abc import Collection, Iterator

from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.context import Context
from llm_health.detectors.platform.controllers import wants_crds
from llm_health.kinds import crd_named
from llm_health.kinds.controllers import LLM_CONTROLLER
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Subject,
    Topic,
    TopicStatus,
    crd_subject,
)
from llm_health.model.objects import Presence, WatchFailure
from llm_health.model.resources import LLM_SERVICES
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import count, elapsed, sentences, some

VANISHED_FOR = 3600
# A watch that reconnects within this time, as in a rolling restart of the API servers, is no news.
_RECONNECT_GRACE = 30
_API_VERSION = "apiextensions.k8s.io/v1"


def check_crds(context: Context, needy: Collection[Case]) -> Iterator[TopicStatus]:
    """`needy` are the targets that need a missing CRD."""
    users: dict[str, list[str]] = {}
    for case in needy:
        for resource in unmet_needs(case.target, context):
            users.setdefault(resource.name, []).append(case.target.subject.path)
    # A down target's finding names its cause, and then that cause must page.
    fatal = {f.caused_by for case in needy if (f := case.verdict.route_finding)}
    for name, presence in context.facts.crds.items():
        subject = crd_subject(name)
        finding = None if presence.version else _missing(name, presence, users.get(name, []), fatal, context)
        yield TopicStatus(subject, Topic.CRD, finding, bool(presence.version), presence.uid, _API_VERSION)


def _missing(
    name: str, presence: Presence, users: list[str], fatal: Collection[Subject | None], context: Context
) -> Finding | None:
    needing = [
        deployment
        for deployment in context.facts.controllers.values()
        if name in context.controllers[deployment.controller].needs and wants_crds(deployment, context)
    ]
    carries = any(context.controllers[deployment.controller].carries_requests for deployment in needing)
    required = _why_required(name, context)
    gone_for = context.now - presence.since
    reasons = {
        f"The controller {some(d.subject.path for d in needing)} exits without it"
        + (", and then all inference through its Gateway fails" if carries else ""): needing,
        f"It is needed by {some(sorted(users))}": users,
        f"It vanished {elapsed(gone_for)} ago": presence.vanished and gone_for < VANISHED_FOR,
        required: required,
    }
    if not any(reasons.values()):
        return None
    wanted = (context.facts.named_crds.get(name) or crd_named(name)).wanted
    symptom = (
        f"The CRD {name} serves {', '.join(presence.serves_instead)}, but not {wanted}"
        if presence.serves_instead
        else f"The CRD {name} ({wanted}) is not installed"
    )
    why = Explanation(
        Layer.CRD,
        symptom,
        sentences(*(reason for reason, applies in reasons.items() if applies)),
        Step("Install it from the release that ships it, then restart the controllers that use it"),
        sentences(symptom, f"It is needed by {count(len(users), 'object')}" if users else ""),
    )
    severity = Severity.CRITICAL if carries or crd_subject(name) in fatal else Severity.WARNING
    return Finding(crd_subject(name), Reason.CRD_MISSING, severity, presence.since, why)


def _why_required(name: str, context: Context) -> str:
    """Though nothing uses it yet. Empty if it is not."""
    facts, listed = context.facts, context.settings.required_crds
    if listed is not None:
        return "It is listed in requiredCRDs" if name in listed else ""
    if name != LLM_SERVICES.name or LLM_SERVICES not in context.kinds:
        return ""
    if own := sorted(d.subject.path for d in facts.controllers.values() if d.controller == LLM_CONTROLLER):
        return f"Its controller {some(own)} is installed"
    return (
        ""
        if any(map(facts.installed, context.kinds))
        else "No other kind that llm-health watches is installed"
    )


def check_watches(context: Context) -> Iterator[TopicStatus]:
    for resource in context.kinds:
        subject, failure = crd_subject(resource.name), context.facts.unwatched.get(resource)
        finding = None
        if failure and _is_news(failure, context):
            where = f" in {some(sorted(failure.namespaces))}" if "" not in failure.namespaces else ""
            why = Explanation(
                Layer.MONITOR,
                f"llm-health cannot watch {resource.name}{where}: {failure.why}",
                "Their reconcile state is unknown, and probes go on for those already seen",
                Step(
                    "Grant its account list and watch on them"
                    if failure.forbidden
                    else "Check the API server"
                ),
            )
            finding = Finding(subject, Reason.WATCH_FAILING, Severity.WARNING, failure.since, why)
        proven = resource in context.facts.listed and not failure
        presence = context.facts.crds.get(resource.name)
        yield TopicStatus(
            subject, Topic.WATCH, finding, proven, presence.uid if presence else "", _API_VERSION
        )


def _is_news(failure: WatchFailure, context: Context) -> bool:
    # The operator is meant to see every kind. A user need not be, and is told what was left out.
    if context.once:
        return not failure.forbidden
    grace = min(_RECONNECT_GRACE, context.settings.stuck.after)
    return failure.forbidden or context.now - failure.since >= grace
