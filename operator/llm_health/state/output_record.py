"""What a target's answers to our questions have been like, through its route and from each pod."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from llm_health.model.probing import CORRUPT, Attempt, Text
from llm_health.state.debounce import SUCCESSES_TO_CLOSE

# In probe intervals: between two questions, and for how long they come in each after an odd answer.
BETWEEN_QUESTIONS, _DOUBT = 5, 10
# A route may choose among good and corrupt pods. So many answers in a row show that all are one or the other.
_ALL_CORRUPT, _ALL_SANE = 6, 12
ROUTE = ""


@dataclass(slots=True)
class Answers:
    asked_at: float = -math.inf
    took: float = 0
    latest: Text | None = None
    # Since when it counts as corrupt, and how it last showed.
    since: float | None = None
    flaw: Text | None = None
    # All of its answers were corrupt, so whichever pod gave them, no other is sane.
    is_total: bool = False
    streak: int = 0

    def add(self, text: Text, at: float, of_several: bool) -> None:
        corrupt = text in CORRUPT
        self.streak = self.streak + 1 if corrupt == (self.latest in CORRUPT) else 1
        self.latest = text
        if corrupt:
            self.since, self.flaw = self.since or at, text
            self.is_total = not of_several or self.streak >= _ALL_CORRUPT
        elif self.streak >= (SUCCESSES_TO_CLOSE if self.is_total else _ALL_SANE):
            self.since, self.flaw, self.is_total = None, None, False


@dataclass(slots=True)
class OutputRecord:
    wrote_sense: bool = False
    by_source: dict[str, Answers] = field(default_factory=dict)
    _doubted_at: float = -math.inf

    def in_doubt(self, now: float, interval: float) -> bool:
        return now - self._doubted_at < _DOUBT * interval or any(
            each.since for each in self.by_source.values()
        )

    def is_due(self, source: str, now: float, interval: float) -> bool:
        """The turn falls half an interval early, since rounds are not exactly an interval apart."""
        intervals = 1 if self.in_doubt(now, interval) else BETWEEN_QUESTIONS
        return (
            source not in self.by_source
            or now - self.by_source[source].asked_at >= (intervals - 0.5) * interval
        )

    def note_question(self, source: str, at: float) -> None:
        self.by_source.setdefault(source, Answers()).asked_at = at

    def add(self, source: str, attempt: Attempt, at: float, replicas: int) -> None:
        if not (attempt.text and (answers := self.by_source.get(source))):
            return
        answers.took = attempt.took
        if attempt.text is Text.SANE:
            self.wrote_sense = True
        elif attempt.text is not Text.UNCLEAR:
            self._doubted_at = at
        answers.add(attempt.text, at, source == ROUTE and replicas > 1)
        # A corrupt pod explains what comes through the route, and that must end with it.
        if self.corrupt_pods and (route := self.by_source.get(ROUTE)):
            self.by_source[ROUTE] = Answers(route.asked_at, route.took)

    @property
    def corrupt_pods(self) -> dict[str, Answers]:
        return {name: each for name, each in sorted(self.by_source.items()) if name != ROUTE and each.since}

    def keep_only(self, pods: Collection[str]) -> None:
        self.by_source = {name: each for name, each in self.by_source.items() if name in (ROUTE, *pods)}
