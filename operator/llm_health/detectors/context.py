"""What every detector is handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from llm_health.kinds import KINDS
from llm_health.model.facts import Facts
from llm_health.model.findings import Finding, Subject, Topic, TopicStatus
from llm_health.model.resources import Resource
from llm_health.model.target import Target
from llm_health.settings import Controller, Settings
from llm_health.state.case import Case


@dataclass
class Context:
    facts: Facts
    settings: Settings
    controllers: Mapping[str, Controller]
    # The resources of the kinds that are watched.
    kinds: Sequence[Resource]
    now: float = 0
    # `check` looks once, so it cannot wait to see whether a shared fault lasts.
    once: bool = False
    # The cluster is gone, so no request is sent.
    captured: bool = False
    # It is no gate, and so fails nothing by being early.
    eager: bool = False
    # Nothing at all could be connected to from this machine.
    cut_off: bool = False
    # They may show that a young service has served, and so is not starting.
    awaits_earlier_events: bool = False
    cases: dict[Subject, Case] = field(default_factory=dict)
    shared: dict[tuple[Subject, Topic], TopicStatus] = field(default_factory=dict)
    # Evidence about a shared cause is on its way, and may change what a target's finding says.
    shared_pending: bool = False
    # What could not be read about controllers and webhooks.
    shared_gaps: set[str] = field(default_factory=set)
    # For each object that targets name, those targets.
    users: dict[Subject, set[Subject]] = field(default_factory=dict)
    # When a kind's controller last got to an object that had waited long.
    queue_moved: dict[Resource, float] = field(default_factory=dict)
    # For an obstacle that several targets have, the one that pages, and when it last had it.
    first_hit: dict[object, tuple[Subject, float]] = field(default_factory=dict)
    _open: dict[Topic, list[Finding]] = field(default_factory=dict)

    def settle(self, answers: dict[tuple[Subject, Topic], TopicStatus]) -> None:
        self.shared, self._open = answers, {}
        for answer in answers.values():
            if answer.finding:
                self._open.setdefault(answer.topic, []).append(answer.finding)

    @property
    def patience(self) -> float:
        """How long a controller or webhook may be away, as in a restart."""
        return min(60, self.settings.stuck.after)

    @property
    def next_revisit(self) -> float:
        """When to judge again what only time can change. By default that is in five seconds."""
        return self.now + min(self.settings.probe.interval / 6, self.patience / 12)

    def startup(self, target: Target) -> float:
        """An external model has nothing to load, and waits only for its controller."""
        loads = KINDS[target.resource].pods or target.backends
        usual = self.settings.stuck.startup
        return target.options.startup or (usual if loads else min(usual, self.patience))

    def probed_for(self, case: Case) -> Case | None:
        return self.cases.get(case.probed_as) if case.probed_as else None

    def is_queued(self, target: Target) -> bool:
        """Its controller takes objects one at a time, and is working through a backlog."""
        return self.now - self.queue_moved.get(target.resource, 0) < self.settings.stuck.after / 2

    def open_finding(self, subject: Subject, topic: Topic) -> Finding | None:
        answer = self.shared.get((subject, topic))
        return answer.finding if answer else None

    def open_findings(self, topic: Topic) -> list[Finding]:
        return self._open.get(topic, [])
