"""Counts the failures in a log by object and cause, and strikes out those that a success follows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llm_health.files import TooMuch
from llm_health.kinds.fields import MAX_TEXT, text
from llm_health.kinds.warning_events import CONFLICT
from llm_health.logs.causes import DEAD_WEBHOOK, classify
from llm_health.logs.formats import Record
from llm_health.model.findings import Subject
from llm_health.text import printable, printable_name

# Together these keep the memory under 150 MB, whatever the log holds.
MAX_OBJECTS = 50_000
MAX_TALLIES = 10_000
MAX_CAUSES_PER_OBJECT = 10
_REMEMBERED_RECONCILES = 100_000

_FAILED = re.compile(r"Reconciler error$")
_FAILED_IN_OWN_WORDS = re.compile(r"(?i)(^|\t)(failed to reconcile|reconcil\w+ (has )?failed)\b")
_SUCCEEDED = re.compile(
    r"(?i)(?:^|\s)(?:successfully reconciled|reconciled successfully"
    r"|reconcil(?:e|iation) (?:successful|succeeded|completed? successfully))(?: (?:the )?(\w+))?\.?$"
)
_NEW_PASS = re.compile(r"(?i)starting (the )?reconcil\w+$")
# A controller that has just started is refused by its own webhook, until its pod is an endpoint again.
_WEBHOOK_WARMS_UP = 30


class Moment(NamedTuple):
    """Times often have whole seconds, and then the order of the lines decides."""

    time: float
    line: int


@dataclass(slots=True)
class Tally:
    first: Moment
    last: Moment
    # The latest.
    error: str
    count: int = 1

    @property
    def is_terminal(self) -> bool:
        """controller-runtime does not try again after such an error, so it is logged only once."""
        return "terminal error: " in self.error

    def add(self, at: Moment, error: str) -> None:
        # One that was cut says less than the one before it.
        if at > self.last and not self.error.startswith(error):
            self.error = error
        self.first, self.last, self.count = min(self.first, at), max(self.last, at), self.count + 1


def count(tallies: dict[Any, Tally], key: object, at: Moment, error: str) -> None:
    if key in tallies:
        tallies[key].add(at, error)
    else:
        tallies[key] = Tally(at, at, error)


@dataclass(slots=True)
class Story:
    """One controller's dealings with one object."""

    causes: dict[str, Tally] = field(default_factory=dict)
    succeeded: Moment | None = None
    # A success that stands unless its own pass goes on to fail.
    claim: tuple[Moment, str] | None = None
    # When its last two passes began.
    passes: tuple[Moment, ...] = ()

    def settle(self) -> None:
        if self.claim:
            at, self.claim = self.claim[0], None
            self.succeeded = max(at, self.succeeded or at)
            self.causes = {key: tally for key, tally in self.causes.items() if tally.last > at}


class Ledger:
    def __init__(self) -> None:
        self.stories: dict[tuple[str, Subject], Story] = {}
        self._tallies = 0
        self._counted: tuple[set[int], set[int]] = (set(), set())

    def add(self, record: Record, at: Moment, started: float | None) -> None:
        """`started` is when the process that wrote it last started."""
        message = record.message[:1000]
        if record.is_error:
            warming_up = started is not None and 0 <= at.time - started <= _WEBHOOK_WARMS_UP
            if not (warming_up and DEAD_WEBHOOK.search(record.error)):
                self._note_error(record, message, at)
        elif "ucce" in message:
            self._note_success(record, message, at)
        elif _NEW_PASS.search(message) and (subject := record.subject):
            story = self._story(record, subject)
            story.passes = (*story.passes, at)[-2:]

    def _note_error(self, record: Record, message: str, at: Moment) -> None:
        reconcile, subject = text(record.fields, "reconcileID"), record.subject
        failed = _FAILED.search(message) or (reconcile and _FAILED_IN_OWN_WORDS.search(message))
        if subject and failed and (not reconcile or self._is_news(hash((reconcile, subject)))):
            self._note_failure(record, self._story(record, subject), at)

    def _note_failure(self, record: Record, story: Story, at: Moment) -> None:
        reconcile, error = text(record.fields, "reconcileID"), shortened(record.error)
        if reconcile and story.claim and story.claim[1] == reconcile:
            story.claim = None
        story.settle()
        if CONFLICT.search(error) or (story.succeeded and at < story.succeeded):
            return
        _, cause = classify(_controller(record), error)
        # A line that was cut holds just the start of an error, or none of it.
        kin = (key for key, tally in story.causes.items() if key == cause or tally.error.startswith(error))
        own = cause if len(story.causes) < MAX_CAUSES_PER_OBJECT else next(reversed(story.causes))
        self._count(story.causes, next(kin, own), at, error)

    def _note_success(self, record: Record, message: str, at: Moment) -> None:
        said, subject = _SUCCEEDED.search(message), record.subject
        # "Successfully reconciled HTTPRoute" is one step of a service's pass, and not its end.
        if said and subject and (said[1] or "resource").lower() in (subject.kind.lower(), "resource"):
            story = self._story(record, subject)
            story.settle()
            story.claim = (at, text(record.fields, "reconcileID"))

    def _story(self, record: Record, subject: Subject) -> Story:
        key = (_controller(record), Subject(*(printable_name(part, 253) for part in subject)))
        if key not in self.stories and len(self.stories) >= MAX_OBJECTS:
            raise TooMuch(f"it tells of over {MAX_OBJECTS:,} objects")
        return self.stories.setdefault(key, Story())

    def _count(self, tallies: dict[str, Tally], key: str, at: Moment, error: str) -> None:
        self._tallies += key not in tallies
        count(tallies, key, at, error)
        if self._tallies > 2 * MAX_TALLIES:
            self._tallies = sum(len(story.causes) for story in self.stories.values())
            if self._tallies > MAX_TALLIES:
                raise TooMuch(f"it holds over {MAX_TALLIES:,} different failures")

    def _is_news(self, reconcile: int) -> bool:
        """A failure is often logged twice, and two files may overlap."""
        recent, older = self._counted
        if reconcile in recent or reconcile in older:
            return False
        recent.add(reconcile)
        if len(recent) >= _REMEMBERED_RECONCILES:
            self._counted = (set(), recent)
        return True


def _controller(record: Record) -> str:
    return printable(text(record.fields, "controller"), 64)


def shortened(error: str) -> str:
    """Go wraps errors from the outside in, so the cause is at the end."""
    line = printable(error, MAX_TEXT)
    return line if len(line) <= 500 else f"{line[:200]} ... {line[-295:]}"


def merged(tallies: Iterable[Tally | None]) -> Tally:
    known = [tally for tally in tallies if tally]
    latest = max(known, key=lambda tally: tally.last)
    return Tally(min(t.first for t in known), latest.last, latest.error, sum(t.count for t in known))
