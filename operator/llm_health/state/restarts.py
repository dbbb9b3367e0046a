"""The restarts of engines that had served."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llm_health.model.objects import Pod

HOUR = 3600
MAX_RESTARTS = 16


class Restart(NamedTuple):
    """These are saved by their order, so a change to them is a new format."""

    at: float
    pod: str
    revision: str
    # Worded to follow the pod's name. Empty if the kubelet no longer shows it.
    how: str
    # Its pod is a new one, and has no previous log.
    replaced: bool = False


class Group(NamedTuple):
    """The pods of one replica of a LeaderWorkerSet, which are all replaced if one of them restarts."""

    leader: Pod
    nodes: frozenset[str]
    served: bool
    # Of its target, when it was last seen.
    replicas: int


class Restarts:
    __slots__ = ("_groups", "known", "untold")

    def __init__(self) -> None:
        self.known: tuple[Restart, ...] = ()
        # Those that have yet to get their Event.
        self.untold: tuple[Restart, ...] = ()
        self._groups: dict[str, Group] = {}

    def within_the_hour(self, now: float) -> list[Restart]:
        return [restart for restart in self.known if now - restart.at < HOUR]

    def are_too_many(self, now: float) -> bool:
        return len(self.within_the_hour(now)) > 1

    def add(self, restart: Restart, now: float) -> None:
        if now - restart.at < HOUR and all(each[:2] != restart[:2] for each in self.known):
            self.known = tuple(sorted((*self.within_the_hour(now), restart)))[-MAX_RESTARTS:]
            self.untold = (*self.untold, *[restart] * bool(restart.how))[-MAX_RESTARTS:]

    def note_pods(self, before: Sequence[Pod], pods: Sequence[Pod], now: float) -> None:
        """Those of a revision that has been replaced are over."""
        if pods:
            revisions = {pod.revision for pod in pods}
            self.known = tuple(each for each in self.within_the_hour(now) if each.revision in revisions)
        earlier = {(pod.name, pod.created): pod for pod in before}
        for pod in pods:
            run, old = pod.ended, earlier.get((pod.name, pod.created))
            if not run or (old and old.ended and old.ended.finished == run.finished):
                continue
            # What we saw ourselves beats a guess from how long it ran.
            if not (old.ready or (run.served and not pod.ready) if old else run.served):
                continue
            if run.follows_restart and all(each.pod != pod.name for each in self.known) and not old:
                self.add(Restart(run.started, pod.name, pod.revision, ""), now)
            self.add(Restart(run.finished, pod.name, pod.revision, run.how), now)

    def replaced_groups(self, pods: Sequence[Pod], replicas: int) -> Iterator[tuple[Group, Pod]]:
        """Each that had served, with its new leader. One that is away for a moment is remembered."""
        self._groups = {name: group for name, group in self._groups.items() if group.replicas == replicas}
        for leader in (pod for pod in pods if pod.name == pod.group):
            known = self._groups.get(leader.name)
            same = known if known and known.leader.created == leader.created else None
            nodes = frozenset(pod.node for pod in pods if pod.group == leader.name and pod.node)
            # A leader whose container has ended is counted already.
            served = leader.ready or bool(same and same.served and not leader.ended)
            self._groups[leader.name] = Group(leader, nodes | same.nodes if same else nodes, served, replicas)
            if known and not same and known.served and known.leader.revision == leader.revision:
                yield known, leader
