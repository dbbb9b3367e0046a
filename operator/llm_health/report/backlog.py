"""The Events that are owed, in one queue for each namespace, so that none can hold up another."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from llm_health.model.findings import Subject
from llm_health.report.episodes import Event


@dataclass(eq=False)
class Queue:
    events: OrderedDict[Event, None] = field(default_factory=OrderedDict)
    writing: bool = False
    failures: int = 0
    resume_at: float = 0


class Backlog:
    def __init__(self) -> None:
        # In the order of their turns.
        self._queues: OrderedDict[str, Queue] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, event: Event, urgent: bool) -> None:
        namespace = event.about.subject.namespace
        events = self._queues.setdefault(namespace, Queue()).events
        self._size += event not in events
        events[event] = None
        events.move_to_end(event, last=not urgent)
        if urgent:
            self._queues.move_to_end(namespace, last=False)

    def remove(self, event: Event) -> None:
        namespace = event.about.subject.namespace
        queue = self._queues.get(namespace)
        if queue and event in queue.events:
            del queue.events[event]
            self._size -= 1
            if not queue.events:
                del self._queues[namespace]

    def discard(self, subject: Subject) -> None:
        queue = self._queues.get(subject.namespace, Queue())
        for event in [event for event in queue.events if event.about.subject == subject]:
            self.remove(event)

    def drop_one(self) -> None:
        """The oldest of the namespace that is owed the most, and a shared cause last of all."""
        events = max((queue.events for queue in self._queues.values()), key=len)
        self.remove(next((event for event in events if not event.shared), next(iter(events))))

    def take_turn(self, may_write: Callable[[Event], bool]) -> tuple[Queue, Event] | None:
        now = time.monotonic()
        for namespace, queue in self._queues.items():
            is_due = not queue.writing and queue.resume_at <= now
            if is_due and (event := next(filter(may_write, queue.events), None)):
                self._queues.move_to_end(namespace)
                return queue, event
        return None
