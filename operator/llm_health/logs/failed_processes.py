"""Processes that ended with an error, or that cannot watch what they need."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from llm_health.files import label
from llm_health.logs.causes import without_particulars
from llm_health.logs.counted import FAILURES_THAT_MAKE_IT_STUCK, Counted, counted, times
from llm_health.logs.crashes import Failure, Part
from llm_health.logs.ledger import Moment, Tally, merged
from llm_health.logs.process import Origin, Process
from llm_health.logs.signs import MANAGER_ENDED, OF_AN_ENGINE
from llm_health.model.findings import Explanation, Layer, Reason, Severity, Subject
from llm_health.model.resources import DEPLOYMENTS, PODS
from llm_health.text import printable, printable_name, rfc3339, sentences, some, span

# client-go tries a watch again at least once a minute.
_WATCH_RETRY = 120
_WAITED_FOR_WATCHES = re.compile(r"(?i)cache|no matches for")


class Program(NamedTuple):
    name: str
    layer: Layer
    # What gives it away: in its error and stack, in the name of its log, or in its first lines.
    pattern: str = ""
    reason: Reason = Reason.PROCESS_FAILING
    severity: Severity = Severity.WARNING


_ENGINE = Program("The model server", Layer.ENGINE)
_UNKNOWN = Program("The process", Layer.UNKNOWN)
_INITIALIZER = Program("The storage initializer", Layer.WORKLOAD)
_CONTROLLER = Program("The controller", Layer.CONTROLLER, r"controller|\bmanager", Reason.CONTROLLER_DOWN)
_GO_PROGRAMS = (
    Program(
        "The payload processor",
        Layer.CONTROLLER,
        r"payload-(pre-)?process|\b(ipp|bbr)\b",
        Reason.CONTROLLER_DOWN,
        Severity.CRITICAL,
    ),
    Program("The prefill sidecar", Layer.WORKLOAD, r"(pd|routing)-sidecar"),
    Program(
        "The endpoint picker",
        Layer.ENDPOINT_PICKER,
        r"router-scheduler|\bepp\b|picker|GIE build|inferenceobjectives|plugin type",
    ),
)


def last_start(processes: Iterable[Process]) -> float:
    return max((at.time for process in processes for at in process.workers.values()), default=0)


def standing_failures(process: Process, start_in_files: float) -> list[Failure]:
    """Files that do not say whose they are may hold one controller's earlier and later runs."""
    start = start_in_files if process.origin.file else last_start([process])
    return [
        failure
        for failure in process.crashes.failures()
        if not (failure.part is Part.SETUP and _ran_again(failure, start, process))
    ]


def _ran_again(failure: Failure, start: float, process: Process) -> bool:
    error = failure.error
    is_controller = _program(process, error.text + error.stack, failure.part) is _CONTROLLER
    return is_controller and start > (error.time or start)


def waited_for_watches(failure: Failure) -> bool:
    return failure.part is Part.SETUP and bool(_WAITED_FOR_WATCHES.search(failure.error.text))


def forbidden_watches(process: Process) -> dict[str, Tally]:
    """Those that were still refused when the log ends."""
    began = max(process.workers.values(), default=Moment(0, 0))
    return {
        resource: tally
        for resource, tally in process.forbidden.items()
        if tally.count >= FAILURES_THAT_MAKE_IT_STUCK
        and tally.last > began
        and (process.last_time or 0) - tally.last.time <= _WATCH_RETRY
    }


def process_findings(process: Process, failures: list[Failure], now: float) -> Iterator[Counted]:
    if refused := forbidden_watches(process):
        tally, ended = merged(refused.values()), any(map(waited_for_watches, failures))
        failures = [failure for failure in failures if not waited_for_watches(failure)]
        program = _program(process, tally.error, Part.SETUP)
        message = sentences(
            f"{program.name} may not watch {printable_name(some(sorted(refused)))}, and so does no work",
            "It exited because of that" * ended,
            f"It was refused {times(tally)}: {tally.error}",
            "Grant its account list and watch on them. An image that is newer than its Role often needs more",
        )
        yield _counted(process, program, message, tally)
    for failure in failures:
        error, crash = failure.error, failure.error.crash
        program = _program(process, f"{error.text} {error.stack}", failure.part)
        verb = "panicked" if failure.part is Part.PANIC else "exited" if failure.fatal else "failed"
        verb = "was stopped" if error.signal else verb
        unknown = "The cause is not in this log. If it was killed, look for OOMKilled in its pod's status"
        message = sentences(
            f"{program.name} {verb}{f' at {rfc3339(error.time)}' if error.time else ''}: {crash.quote}",
            f"Then it aborted: {printable(failure.abort)}" * (failure.abort not in error.text),
            crash.advice or unknown * (failure.fatal and not crash.is_cause),
            "That is a bug in it: report it with this log, or go back to a version that worked"
            * (failure.part is Part.PANIC),
            "It has served again since" * (process.crashes.served_at > (error.time or now)),
        )
        at = Moment(error.time or now, 0)
        yield _counted(process, program, message, Tally(at, at, crash.quote))


def lasting_trouble(process: Process, failures: list[Failure], now: float) -> Counted | None:
    """An error or a wait that the log ends in. The last such error may be among the `failures`."""
    if repeat := process.repeats.recurring_error(process.end):
        tally = repeat.tally
        if any(each.fatal or each.error.rank < repeat.error.rank for each in failures):
            return None
        said = f"keeps failing. It logged this {times(tally) if tally.first.time else f'{tally.count} times'}"
    elif not failures and (repeat := process.repeats.lasting_wait(process.end)):
        tally = repeat.tally
        said = (
            f"has waited for {span(tally.last.time - tally.first.time)}, and still waits where its log ends"
        )
    else:
        return None
    part = Part.INITIALIZER if process.crashes.part is Part.INITIALIZER else Part.ENGINE
    is_go = bool(process.head) and not process.is_engine
    program, crash = _program(process, "", Part.SETUP if is_go else part), repeat.error.crash
    why = Explanation(program.layer, sentences(f"{program.name} {said}: {crash.quote}", crash.advice))
    first, last = (Moment(at.time or now, at.line) for at in (tally.first, tally.last))
    return counted(
        _subject(process.origin), Reason.PROCESS_FAILING, why, Tally(first, last, crash.quote, tally.count)
    )


def one_for_each_cause(found: list[Counted]) -> list[Counted]:
    """Replicas, and the runs of one container, fail alike."""
    alike: dict[object, list[Counted]] = {}
    for each in found:
        subject = each.finding.subject
        key = (each.finding.layer, subject.namespace, without_particulars(each.tally.error))
        alike.setdefault(key, []).append(each)
    return list(map(_as_one, alike.values()))


def _as_one(alike: list[Counted]) -> Counted:
    first, tally = alike[0].finding, merged(each.tally for each in alike)
    others = dict.fromkeys(e.finding.subject.name for e in alike if e.finding.subject != first.subject)
    also = f"So did {some(name.replace('behind ', 'the one in ') for name in others)}" if others else ""
    return Counted(replace(first.explained(cause=also), since=tally.first.time), tally)


def _program(process: Process, error: str, part: Part) -> Program:
    origin = process.origin
    name = f"{origin.file.rpartition('/')[2]} {origin.pod} {origin.container}"
    if part is Part.INITIALIZER or origin.container == "storage-initializer":
        return _INITIALIZER
    is_engine = process.is_engine or origin.container == "kserve-container" or OF_AN_ENGINE.search(error)
    if part is Part.ENGINE and not re.match(r"(Error: )?(unknown|flag|invalid) ", error):
        return _ENGINE if is_engine else _UNKNOWN
    named = (p for clue in (error, name, process.head) for p in _GO_PROGRAMS if re.search(p.pattern, clue))
    manages = process.reconciles or process.workers or MANAGER_ENDED.search(error)
    is_controller = manages or re.search(_CONTROLLER.pattern, f"{name} {process.head}")
    return next(named, _CONTROLLER if is_controller else _UNKNOWN)


def _subject(origin: Origin) -> Subject:
    if origin.pod:
        return PODS.subject(printable_name(origin.namespace, 63), printable_name(origin.pod, 253))
    return DEPLOYMENTS.subject("", f"behind {label(origin.file)}")


def _counted(process: Process, program: Program, message: str, tally: Tally) -> Counted:
    why = Explanation(program.layer, message)
    return counted(_subject(process.origin), program.reason, why, tally, program.severity)
