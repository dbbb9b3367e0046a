"""What a restart must not forget, because it changes a verdict or a bill, and no object shows it."""

from typing import NamedTuple

from llm_health.detectors.causes.duties import known_deployments
from llm_health.detectors.context import Context
from llm_health.detectors.platform.trust import believe
from llm_health.kinds import KNOWN_CRDS
from llm_health.model.budget import Budget
from llm_health.model.dialects import Dialect
from llm_health.model.objects import ControllerDeployment
from llm_health.model.resources import DEPLOYMENTS
from llm_health.model.target import Task
from llm_health.state.case import Case
from llm_health.state.restarts import Restart

# These are saved by their field names, so a change to them is a new format.


class TargetMemory(NamedTuple):
    guarded: tuple[int, ...] = ()
    worked: tuple[str, ...] = ()
    verified: tuple[str, ...] = ()
    token_worked: bool = False
    keyless: int = 0
    served: bool = False
    outages: tuple[tuple[float, float], ...] = ()
    recurring: bool = False
    losing_since: float | None = None
    loses_many: bool = False
    wrote_sense: bool = False
    restarts: tuple[Restart, ...] = ()
    billed: tuple[tuple[int, int], ...] = ()
    # How it was asked, and for which spec. Or a chat endpoint that breaks could pass as another task.
    revision: int = 0
    dialects: tuple[tuple[tuple[str, Task | None], Dialect], ...] = ()


class ControllerMemory(NamedTuple):
    namespace: str
    name: str
    uid: str
    controller: str
    deleted: float | None


class PlatformMemory(NamedTuple):
    controllers: tuple[ControllerMemory, ...] = ()
    # The CRDs that have been installed, each with the time at which it vanished, if it has.
    crds: tuple[tuple[str, float | None], ...] = ()


def remember_target(case: Case) -> TargetMemory:
    record, hints = case.record, case.record.hints
    return TargetMemory(
        record.guarded,
        record.worked,
        record.verified,
        (record.billed or record.free).token_worked,
        record.free.denial.keyless,
        case.history.served or case.history.was_ready,
        record.free.recurrence.outages,
        record.free.recurrence.open,
        record.free.losses.since,
        record.free.losses.many,
        record.output.wrote_sense,
        record.restarts.known,
        record.budget.hours,
        hints.revision if hints.dialects else 0,
        tuple(hints.dialects.items()),
    )


def recall_target(case: Case, memory: TargetMemory, now: float) -> None:
    """For a case that has been planned."""
    record = case.record
    record.worked = tuple(dict.fromkeys(memory.worked + record.worked))
    record.verified = tuple(dict.fromkeys(memory.verified + record.verified))
    record.guarded = tuple(dict.fromkeys(memory.guarded + record.guarded))
    record.budget = max(record.budget, Budget(memory.billed), key=lambda budget: budget.hours[-1:])
    (record.billed or record.free).token_worked = memory.token_worked
    record.free.denial.keyless = record.free.denial.keyless or memory.keyless
    record.output.wrote_sense |= memory.wrote_sense
    record.restarts.known = record.restarts.known or memory.restarts
    if memory.outages:
        record.free.recurrence.outages, record.free.recurrence.open = memory.outages, memory.recurring
    if memory.losing_since:
        record.free.losses.recall(memory.losing_since, memory.loses_many, now)
    if memory.revision == record.hints.revision:
        record.hints.dialects |= memory.dialects


def remember_platform(context: Context) -> PlatformMemory:
    facts = context.facts
    deleted = {subject: at for subject, (_, at) in facts.deleted_controllers.items()}
    controllers = (
        ControllerMemory(*each.subject[2:], each.uid, each.controller, deleted.get(each.subject))
        for each in known_deployments(context)
        if not each.is_copy
    )
    crds = (
        (name, None if presence.version else presence.since)
        for name, presence in facts.crds.items()
        if name in KNOWN_CRDS and (presence.version or presence.vanished)
    )
    return PlatformMemory(tuple(sorted(controllers)), tuple(sorted(crds)))


def recall_platform(memory: PlatformMemory, context: Context) -> None:
    """Whatever is absent now went while we were away."""
    facts = context.facts
    for known in memory.controllers:
        subject = DEPLOYMENTS.subject(known.namespace, known.name)
        present = facts.candidates.get(subject)
        if present and present.uid == known.uid:
            believe(present, facts)
        elif (
            not present
            and facts.sees(DEPLOYMENTS, known.namespace)
            and known.controller in context.controllers
        ):
            deployment = ControllerDeployment(subject, known.uid, known.controller, "", "", 0, 0, None)
            facts.deleted_controllers.setdefault(subject, (deployment, known.deleted or context.now))
    for name, vanished in memory.crds:
        if (presence := facts.crds.get(name)) and not presence.version:
            facts.crds[name] = presence._replace(vanished=True, since=vanished or presence.since)
