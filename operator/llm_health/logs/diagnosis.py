"""From a log's counted failures to findings, under the operator's own reasons."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from llm_health.kinds.errors import missing_kind
from llm_health.logs.causes import DEAD_WEBHOOK, INSTALL_THE_CRD, classify
from llm_health.logs.ledger import Ledger, Story, Tally
from llm_health.model.findings import Finding, Layer, Reason, Severity, Subject, crd_subject
from llm_health.model.resources import DEPLOYMENTS, Resource
from llm_health.settings import Controller
from llm_health.text import rfc3339, sentences

FAILURES_THAT_MAKE_IT_STUCK = 3


class Counted(NamedTuple):
    finding: Finding
    tally: Tally


def diagnose(ledger: Ledger, controllers: Collection[Controller], source: str) -> list[Counted]:
    """`source` names the log, which is all that we know of whose it is."""
    found, kinds, webhooks = [], dict(ledger.unwatchable), dict[str, Tally]()
    for (controller, subject), story in ledger.stories.items():
        for tally in _stuck(story):
            cause = None
            if kind := missing_kind(tally.error):
                kinds[kind], cause = _merged([tally, kinds.get(kind)]), crd_subject(kind.name)
            elif webhook := DEAD_WEBHOOK.search(tally.error):
                name = webhook[1]
                webhooks[name], cause = _merged([tally, webhooks.get(name)]), _webhook_subject(name)
            found.append(_reconcile_finding(controller, subject, tally, cause))
    fatal = [kind for kind, tally in ledger.unwatchable.items() if ledger.exit and _ended(tally, ledger.exit)]
    found += [
        _crd_finding(kind, tally, ledger.exit if kind in fatal else None, controllers)
        for kind, tally in kinds.items()
        if kind in fatal or tally.count >= FAILURES_THAT_MAKE_IT_STUCK
    ]
    found += [_webhook_finding(name, tally) for name, tally in webhooks.items()]
    if ledger.exit and not fatal:
        message = f"The controller exited at {rfc3339(ledger.exit.last.time)}: {ledger.exit.error}"
        subject = DEPLOYMENTS.subject("", source)
        found.append(_counted(subject, Reason.CONTROLLER_DOWN, Layer.CONTROLLER, message, ledger.exit))
    return found


def _stuck(story: Story) -> Iterator[Tally]:
    story.settle()
    tallies = story.causes.values()
    if repeated := [tally for tally in tallies if tally.count >= FAILURES_THAT_MAKE_IT_STUCK]:
        yield from repeated
    # An object that fails in a new way each time is stuck all the same.
    elif sum(tally.count for tally in tallies) >= FAILURES_THAT_MAKE_IT_STUCK:
        yield _merged(tallies)


def _merged(tallies: Collection[Tally | None]) -> Tally:
    known = [tally for tally in tallies if tally]
    latest = max(known, key=lambda tally: tally.last)
    return Tally(min(t.first for t in known), latest.last, latest.error, sum(t.count for t in known))


def _ended(complaints: Tally, exit_: Tally) -> bool:
    return complaints.first < exit_.last and bool(re.search(r"cache|no matches for", exit_.error))


def _times(tally: Tally) -> str:
    first, last = rfc3339(tally.first.time), rfc3339(tally.last.time)
    return f"{tally.count} times from {first} to {last}" if tally.count > 1 else f"at {last}"


def _counted(
    subject: Subject,
    reason: Reason,
    layer: Layer,
    message: str,
    tally: Tally,
    cause: Subject | None = None,
    severity: Severity = Severity.WARNING,
) -> Counted:
    return Counted(Finding(subject, reason, severity, layer, message, tally.first.time, cause), tally)


def _reconcile_finding(controller: str, subject: Subject, tally: Tally, cause: Subject | None) -> Counted:
    known, _ = classify(controller, tally.error)
    step = known.next_step.format(namespace=subject.namespace)
    message = sentences(f"Its reconcile failed {_times(tally)}: {tally.error}", step)
    return _counted(subject, known.reason, known.layer, message, tally, cause)


def _crd_finding(
    missing: Resource, tally: Tally, exit_: Tally | None, controllers: Collection[Controller]
) -> Counted:
    name = missing.name
    carrier = next((c.name for c in controllers if exit_ and c.carries_requests and name in c.needs), "")
    message = sentences(
        f"The CRD {name} ({missing.wanted}) is not installed: the controller looked for it {_times(tally)}",
        f"It exited because of that at {rfc3339(exit_.last.time)}" if exit_ else "",
        f"If this is {carrier}, all inference through its Gateway then fails" if carrier else "",
        INSTALL_THE_CRD,
    )
    severity = Severity.CRITICAL if carrier else Severity.WARNING
    return _counted(crd_subject(name), Reason.CRD_MISSING, Layer.CRD, message, tally, severity=severity)


def _webhook_subject(name: str) -> Subject:
    """A log names the webhook, and not the configuration that holds it."""
    return Subject("admissionregistration.k8s.io", "Webhook", "", name)


def _webhook_finding(name: str, tally: Tally) -> Counted:
    message = sentences(
        f"The API server could not call it, {_times(tally)}",
        "Check that the controller that serves it runs, and that its Service has a ready endpoint",
    )
    return _counted(_webhook_subject(name), Reason.WEBHOOK_UNAVAILABLE, Layer.WEBHOOK, message, tally)
