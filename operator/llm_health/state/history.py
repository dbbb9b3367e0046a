"""What only watching a target over time can tell."""

from collections.abc import Sequence

from llm_health.model.findings import Layer
from llm_health.model.objects import Workload
from llm_health.model.target import Condition, ConditionClass, Target
from llm_health.state.timers import SymptomTimers

FLIPS_THAT_MAKE_FLAPPING = 5
# Status writes this close together are one run. A controller that only waits writes none.
MAX_REWRITE_GAP = 3


class History:
    __slots__ = (
        "asleep",
        "became_ready",
        "fell_for",
        "flips",
        "migrated",
        "rewrites",
        "seen",
        "seen_starting",
        "served",
        "spec_changed",
        "stopped",
        "timers",
        "was_ready",
        "woke",
        "workloads_changed",
        "workloads_version",
    )

    def __init__(self) -> None:
        self.timers = SymptomTimers()
        self.seen = self.seen_starting = self.asleep = False
        # It was asked to stop, and that has happened.
        self.stopped = False
        self.woke: float | None = None
        # Both since it last woke.
        self.was_ready = False
        self.served = False
        self.became_ready = self.spec_changed = 0.0
        self.workloads_changed, self.workloads_version = 0.0, 0
        self.migrated = False
        self.flips: tuple[float, ...] = ()
        # The deepest condition that failed when Ready last fell.
        self.fell_for: Condition | None = None
        # The first and last time of the current run of status writes, and its length.
        self.rewrites = (0.0, 0.0, 0)

    def note_change(self, old: Target, new: Target, now: float) -> None:
        if new.generation != old.generation:
            self.spec_changed = now
        if new.generation != old.generation or new.stopped != old.stopped:
            self.flips, self.rewrites = (), (0, 0, 0)
            return
        if bool(new.ready) != bool(old.ready):
            self.flips = (*self.flips, now)[-FLIPS_THAT_MAKE_FLAPPING:]
            self.fell_for = next(iter(new.failing), self.fell_for)
        if new.status_digest != old.status_digest:
            first, last, count = self.rewrites
            self.rewrites = (first, now, count + 1) if now - last <= MAX_REWRITE_GAP else (now, now, 1)

    def note_life(self, target: Target, workloads: Sequence[Workload], now: float) -> None:
        if (version := hash(frozenset(workload.version for workload in workloads))) != self.workloads_version:
            self.workloads_changed, self.workloads_version = now, version
        if target.ready:
            self.became_ready = target.ready_changed or 0
        engines = [workload for workload in workloads if workload.runs_engine]
        idle = not any(engine.desired for engine in engines) if engines else target.wants_no_replicas
        idle &= target.may_idle
        self.stopped = target.stopped and (target.reported_stopped or not engines)
        first_sight, self.seen = not self.seen, True
        if first_sight and target.generation > 1:
            # The API server's clock may be ahead of ours.
            self.spec_changed = min(target.spec_written or 0, now)
        if self.stopped or idle:
            self.asleep, self.was_ready, self.served = True, False, False
            return
        if self.asleep:
            self.asleep, self.woke = False, now
        # Ready stays True at zero replicas, so after waking it counts only once it is news.
        stale = self.woke is not None and (target.ready_changed or 0) < int(self.woke)
        if (
            target.ready and (not stale or any(engine.ready for engine in engines))
        ) or only_its_rollout_stalls(target, workloads):
            self.was_ready = True
        elif first_sight and engines and all(workload.has_run for workload in workloads):
            self.was_ready = _only_lacks_pods(target) and any(engine.is_short for engine in engines)

    def began(self, target: Target, workloads: Sequence[Workload]) -> float:
        """When it was last created or woken. A stop deletes the workloads, so their age proves an un-stop."""
        oldest = min((workload.created for workload in workloads if workload.runs_engine), default=0)
        return max(target.created, oldest, self.woke or 0)

    def fell(self, target: Target, workloads: Sequence[Workload], startup: float) -> bool:
        """Whether it was Ready before, though we may not have been there to see it."""
        if self.was_ready:
            return True
        deadline = self.began(target, workloads) + startup
        # A workload that was added later, such as an endpoint picker, may be what made it fall.
        never_started = any(each.never_available and each.created <= deadline for each in workloads)
        if "starting" in self.timers or target.never_built or never_started:
            return False
        return (target.ready_changed or 0) > deadline


def only_its_rollout_stalls(target: Target, workloads: Sequence[Workload]) -> bool:
    """Some controllers take Ready away for that alone, while all the old pods serve."""
    rolls = bool(target.new_revisions) or any(each.past_deadline and each.ready for each in workloads)
    stalled = rolls and not any(each.is_short for each in target.in_use(workloads))
    return stalled and all(condition.layer is Layer.WORKLOAD for condition in target.failing)


def _only_lacks_pods(target: Target) -> bool:
    of_pods = (ConditionClass.BLOCKED, ConditionClass.ABANDONED)
    causes = {(each.layer, each.fault) for each in target.failing if each.fault not in of_pods}
    return causes == {(Layer.WORKLOAD, ConditionClass.WAITING)}
