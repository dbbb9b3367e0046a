"""Sorts the lines of logs by the container that wrote them, and hands each to those that count it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from llm_health.files import TooMuch
from llm_health.logs.crashes import parsed
from llm_health.logs.exports import Export
from llm_health.logs.formats import Record, unfolded
from llm_health.logs.ledger import Ledger, Moment
from llm_health.logs.process import Origin, Process
from llm_health.logs.signs import may_be_a_wait

MAX_PROCESSES = 20_000

# `kubectl logs --prefix`, and `kubectl cluster-info dump`.
_PREFIX = re.compile(r"\[pod/([-\w.]{1,253})/([-\w]{1,63})\] ?")
SECTION = re.compile(r"==== (START|END) logs for container ([-\w]+) of pod ([-\w]+)/([-\w.]+) ====")
# must-gather and `oc adm inspect`.
_PATH = re.compile(r"(?:^|/)namespaces/([-\w]+)/pods/([-\w.]+)/([-\w]+)/(?:\3/)?logs/")
# Most of a controller's log. To parse it would be most of the work, and would tell nothing.
_ROUTINE = re.compile(r'(?:[\d:.TZ-]{20,35} )?\{"level": ?"(?:info|debug)", ?"(?:ts|time|msg)"')


class Reading(NamedTuple):
    understood: int
    unknown: int
    newest_first: bool

    @property
    def problem(self) -> str:
        """Worded to follow the file's name."""
        if self.newest_first:
            return "has its newest line first. Export it oldest first, or turn it round with tac"
        share = f"{self.unknown:,} of {self.unknown + self.understood:,} lines"
        return f"is mostly in no format that we know: {share}" if self.unknown > self.understood else ""


def _is_notable(line: str) -> bool:
    return "ucce" in line or "tarting" in line or "forbidden" in line or may_be_a_wait(line)


def origin_of(name: str) -> Origin:
    found = _PATH.search(name)
    return Origin("", *found.groups()) if found else Origin(name)


def by_origin(lines: Iterable[str], origin: Origin) -> Iterator[tuple[Origin, str]]:
    current = origin
    for line in lines:
        if line.startswith("[pod/") and (prefix := _PREFIX.match(line)):
            yield Origin("", "", *prefix.groups()), line[prefix.end() :]
        elif "==== " in line and (mark := SECTION.search(line, 0, 2000)):
            current = Origin("", mark[3], mark[4], mark[2]) if mark[1] == "START" else origin
        else:
            yield current, line


class LogReader:
    def __init__(self, now: float) -> None:
        self.ledger = Ledger()
        self.processes: dict[Origin, Process] = {}
        self.now = self._time = now
        self._records = 0
        # The latest time that a record gives with its year.
        self.latest = 0.0

    @property
    def understood(self) -> int:
        return sum(process.understood for process in self.processes.values())

    @property
    def unknown(self) -> int:
        return sum(process.unknown for process in self.processes.values())

    @property
    def errors(self) -> int:
        return sum(process.repeats.errors for process in self.processes.values())

    def read(
        self, lines: Iterable[str], origin: Origin, wanted: Callable[[Origin, str], bool] | None = None
    ) -> Reading:
        before: dict[Process, tuple[int, int]] = {}
        # For each, its last line, if that was only counted.
        skipped: dict[Process, str] = {}
        export = Export()
        for source, line in by_origin(unfolded(export.original(lines)), origin):
            if wanted and not wanted(source, line):
                continue
            process = self.processes.get(source) or self._new_process(source)
            if process not in before:
                before[process] = process.understood, process.unknown
            if process.understood >= 3 and _ROUTINE.match(line) and not _is_notable(line):
                process.understood += 1
                process.crashes.goes_on()
                skipped[process] = line
            else:
                self._add(process, line)
        for process, line in skipped.items():
            if isinstance(record := parsed(line, self.now), Record) and record.time:
                process.last_time = max(record.time, process.last_time or 0)
                self.latest = max(self.latest, record.time)
        return Reading(
            sum(process.understood - then for process, (then, _) in before.items()),
            sum(process.unknown - then for process, (_, then) in before.items()),
            export.is_newest_first,
        )

    def _new_process(self, origin: Origin) -> Process:
        if len(self.processes) >= MAX_PROCESSES:
            raise TooMuch(f"it holds the logs of over {MAX_PROCESSES:,} containers")
        return self.processes.setdefault(origin, Process(origin))

    def _add(self, process: Process, line: str) -> None:
        item = parsed(process.prefixes.strip(line), self.now)
        if not isinstance(item, Record):
            process.add_line(item, line)
            return
        self._records += 1
        self._time = item.time or self._time
        if item.time and len(item.level) != 1:
            self.latest = max(self.latest, item.time)
        at = Moment(self._time, self._records)
        process.add_record(item, at)
        self.ledger.add(item, at, process.started)
