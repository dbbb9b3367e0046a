"""What a look at some targets comes to. The exit status and every format follow from this alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from llm_health.cli.exit_status import Exit
from llm_health.model.findings import Finding, Reconcile, Serving, Severity, Subject, Verdict
from llm_health.text import count, sentences, some


class Grade(StrEnum):
    FAILED = "failed"
    UNVERIFIED = "unverified"
    PASSED = "passed"
    # It is meant not to run.
    OFF = "off"


class Row(NamedTuple):
    subject: Subject
    verdict: Verdict
    grade: Grade
    # For one that is unverified, this is worded to follow "since". Else it is whole sentences.
    why: str = ""
    # The parts of it that were not tested.
    skipped: tuple[str, ...] = ()


def grade_of(verdict: Verdict) -> Grade:
    if verdict.serving in (Serving.DOWN, Serving.DEGRADED) or _warn(verdict.findings):
        return Grade.FAILED
    if verdict.serving in (Serving.STOPPED, Serving.IDLE):
        return Grade.OFF
    return Grade.PASSED if verdict.passes else Grade.UNVERIFIED


def _warn(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is not Severity.INFO for finding in findings)


def _rank(row: Row) -> tuple[object, ...]:
    serving = list(Serving).index(row.verdict.serving)
    # A stuck target comes after those that are down or degraded, and before all others.
    return (
        min(serving, 2),
        row.verdict.reconcile is not Reconcile.STUCK,
        serving,
        row.subject.path,
        row.subject,
    )


@dataclass
class Result:
    rows: Sequence[Row]
    findings: Sequence[Finding]
    # What could not be read: in full, and in short for people.
    unseen: Sequence[str] = ()
    unseen_in_short: Sequence[str] = ()
    # Then there may be targets or faults that we know nothing of.
    is_incomplete: bool = False
    # Takes the place of the count of those that passed.
    total: str = ""
    gave_up: str = ""

    def __post_init__(self) -> None:
        self.rows = sorted(self.rows, key=_rank)

    def count(self, grade: Grade) -> int:
        return sum(row.grade is grade for row in self.rows)

    @property
    def exit(self) -> Exit:
        if self.count(Grade.FAILED) or _warn(self.findings):
            return Exit.FINDING
        return Exit.UNVERIFIED if self.is_incomplete or self.count(Grade.UNVERIFIED) else Exit.WELL

    @property
    def skipped(self) -> list[str]:
        return [f"Not tested: of {row.subject.path}, {part}" for row in self.rows for part in row.skipped]

    @property
    def notes(self) -> list[str]:
        """Targets of which the same is to be said share a line."""
        alike = defaultdict(list)
        for row in self.rows:
            lead = "Unverified: {}, since {}" if row.grade is Grade.UNVERIFIED else "{}: {}"
            for key in (
                *[(lead, row.why)] * bool(row.why),
                *(("Not tested: of {}, {}", p) for p in row.skipped),
            ):
                alike[key].append(row.subject.path)
        lines = (lead.format(some(sorted(paths)), said) for (lead, said), paths in alike.items())
        return [sentences(line) for line in (*lines, *self.unseen_in_short)]

    @property
    def summary(self) -> str:
        partly = sum(row.grade is Grade.PASSED and bool(row.skipped) for row in self.rows)
        said = f"Verified {self.count(Grade.PASSED)} of {count(len(self.rows), 'target')}"
        said += f", {partly} only in part" * bool(partly)
        said += f", and {self.count(Grade.FAILED)} failed" * bool(self.count(Grade.FAILED))
        return sentences(self.gave_up, self.total or said)
