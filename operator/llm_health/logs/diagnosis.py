"""From a log's counted failures to findings, under the operator's own reasons."""

from collections.abc import Collection, Iterator

from llm_health.kinds.errors import missing_kind
from llm_health.logs.causes import DEAD_WEBHOOK, INSTALL_THE_CRD, classify
from llm_health.logs.counted import FAILURES_THAT_MAKE_IT_STUCK, Counted, counted, times
from llm_health.logs.failed_processes import (
    forbidden_watches,
    last_start,
    lasting_trouble,
    one_for_each_cause,
    process_findings,
    standing_failures,
    waited_for_watches,
)
from llm_health.logs.ledger import Moment, Story, Tally, merged
from llm_health.logs.reader import LogReader
from llm_health.model.findings import Explanation, Layer, Reason, Severity, Subject, crd_subject
from llm_health.model.resources import Resource
from llm_health.model.steps import NO_STEP, kubectl
from llm_health.settings import Controller
from llm_health.text import rfc3339, sentences

# A pass that has not failed within this long did not.
_LONGEST_PASS = 10


def diagnose(logs: LogReader, controllers: Collection[Controller]) -> list[Counted]:
    found, kinds, webhooks = [], dict[Resource, Tally](), dict[str, Tally]()
    for (controller, subject), story in logs.ledger.stories.items():
        for tally in _stuck(story, logs.latest):
            cause = None
            if kind := missing_kind(tally.error):
                kinds[kind], cause = merged([tally, kinds.get(kind)]), crd_subject(kind.name)
            elif webhook := DEAD_WEBHOOK.search(tally.error):
                name = webhook[1]
                webhooks[name], cause = merged([tally, webhooks.get(name)]), _webhook_subject(name)
            found.append(_reconcile_finding(controller, subject, tally, cause))
    needed = set(kinds)
    failed, exits = _processes(logs, kinds)
    found += [
        _crd_finding(kind, tally, exits.get(kind), controllers)
        for kind, tally in kinds.items()
        if kind in exits or kind in needed or tally.count >= FAILURES_THAT_MAKE_IT_STUCK
    ]
    return [*found, *(_webhook_finding(name, tally) for name, tally in webhooks.items()), *failed]


def _processes(logs: LogReader, kinds: dict[Resource, Tally]) -> tuple[list[Counted], dict[Resource, float]]:
    """Adds to `kinds` those that could not be watched. Also gives when one exited for lack of each."""
    processes, found, exits = logs.processes.values(), list[Counted](), dict[Resource, float]()
    start = last_start(process for process in processes if process.origin.file)
    # Workers start once their kind can be watched.
    watched = dict(sorted((each for p in processes for each in p.workers.items()), key=lambda each: each[1]))
    for process in processes:
        failures = standing_failures(process, start)
        lacked = {
            kind: tally
            for kind, tally in process.unwatchable.items()
            if tally.last > watched.get((kind.group, kind.kind), Moment(0, 0))
        }
        kinds |= {kind: merged([tally, kinds.get(kind)]) for kind, tally in lacked.items()}
        if lacked and (ended := next(filter(waited_for_watches, failures), None)):
            exits |= dict.fromkeys(lacked, ended.error.time or logs.now)
            failures.remove(ended)
        # A watch that fails is what such a process repeats, and has a better finding.
        watches = not (lacked or forbidden_watches(process))
        lasting = lasting_trouble(process, failures, logs.now) if watches else None
        found += [lasting] if lasting else process_findings(process, failures, logs.now)
    return one_for_each_cause(found), exits


def _stuck(story: Story, end: float) -> Iterator[Tally]:
    story.settle()
    tallies = [tally for tally in story.causes.values() if not _has_passed(tally, story, end)]
    if lasting := [t for t in tallies if t.count >= FAILURES_THAT_MAKE_IT_STUCK or t.is_terminal]:
        yield from lasting
    # An object that fails in a new way each time is stuck all the same.
    elif sum(tally.count for tally in tallies) >= FAILURES_THAT_MAKE_IT_STUCK:
        yield merged(tallies)


def _has_passed(tally: Tally, story: Story, end: float) -> bool:
    """KServe logs no success. But these errors end every pass, so one that gets past them shows a repair."""
    later = [began for began in story.passes if began > tally.last]
    finished = len(later) > 1 or any(end - began.time >= _LONGEST_PASS for began in later)
    return finished and bool(tally.is_terminal or DEAD_WEBHOOK.search(tally.error))


def _reconcile_finding(controller: str, subject: Subject, tally: Tally, cause: Subject | None) -> Counted:
    known, _ = classify(controller, tally.error)
    terminating = known.reason is Reason.NAMESPACE_TERMINATING
    step = kubectl("describe namespace {}", subject.namespace) if terminating else NO_STEP
    final = "The controller does not try again until the object changes" * tally.is_terminal
    said = f"Its reconcile failed {times(tally)}: {tally.error}"
    why = Explanation(known.layer, said, sentences(final, known.advice), step, caused_by=cause)
    return counted(subject, known.reason, why, tally)


def _crd_finding(
    missing: Resource, tally: Tally, exit_: float | None, controllers: Collection[Controller]
) -> Counted:
    name = missing.name
    carrier = next((c.name for c in controllers if exit_ and c.carries_requests and name in c.needs), "")
    message = sentences(
        f"The CRD {name} ({missing.wanted}) is not installed: the controller looked for it {times(tally)}",
        f"It exited because of that at {rfc3339(exit_)}" if exit_ else "",
        f"If this is {carrier}, all inference through its Gateway then fails" if carrier else "",
        INSTALL_THE_CRD,
    )
    severity = Severity.CRITICAL if carrier else Severity.WARNING
    return counted(crd_subject(name), Reason.CRD_MISSING, Explanation(Layer.CRD, message), tally, severity)


def _webhook_subject(name: str) -> Subject:
    """A log names the webhook, and not the configuration that holds it."""
    return Subject("admissionregistration.k8s.io", "Webhook", "", name)


def _webhook_finding(name: str, tally: Tally) -> Counted:
    why = Explanation(
        Layer.WEBHOOK,
        f"The API server could not call it, {times(tally)}",
        "Check that the controller that serves it runs, and that its Service has a ready endpoint",
    )
    return counted(_webhook_subject(name), Reason.WEBHOOK_UNAVAILABLE, why, tally)
