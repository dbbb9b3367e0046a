"""What one container's log says of the process itself: its starts, its watches and its end."""

import re
from typing import NamedTuple

from llm_health.kinds.errors import missing_kind
from llm_health.logs.crashes import CrashFinder
from llm_health.logs.error import Error
from llm_health.logs.formats import Record
from llm_health.logs.ledger import Moment, Tally, count, shortened
from llm_health.logs.prefixes import Prefixes
from llm_health.logs.python_formats import Line
from llm_health.logs.repeats import Repeats
from llm_health.logs.signs import OF_AN_ENGINE, SOUNDS_FATAL
from llm_health.model.resources import Resource

# Each is a CRD or a rule in a Role. No process watches so many.
MAX_WATCHES = 200

_FORBIDDEN = re.compile(
    r'cannot (?:list|watch) resource \\?"([-\w/]{1,253})\\?" in API group \\?"([-\w.]{0,253})'
)
_STARTING = re.compile(r"(?i)starting (workers|manager|controller)$")
_PROGRESS = re.compile(r".{0,100}\d%(?: Completed |\|)")
# Lines of no format that say nothing: stack frames, a shell's trace, warnings and usage.
_FILLER = re.compile(
    r"\++ |goroutine \d|created by |\[[WI]\d{4} |\S+:\d+: \w*Warning"
    r"|[\w/.-]+\.[\w(*)\[\].-]+(?:\(.*\))?$|\t\S+\.(?:go|s):\d|[Uu]sage[ :]| +--?\w| +\t"
)
_HEAD = 3


class Origin(NamedTuple):
    """A container, or a file that does not say whose log it is."""

    file: str = ""
    namespace: str = ""
    pod: str = ""
    container: str = ""


class Process:
    def __init__(self, origin: Origin) -> None:
        self.origin, self.prefixes, self.repeats = origin, Prefixes(), Repeats()
        self.crashes = CrashFinder(on_error=self._note_error)
        self.understood = self.unknown = 0
        # Its first lines, which show what it is.
        self.head = ""
        self.last_time: float | None = None
        self.reconciles = self.is_engine = False
        # When it last began to start, and when the workers for each group and kind last did.
        self.started: float | None = None
        self.workers: dict[tuple[str, str], Moment] = {}
        # The kinds that the API server does not have, and the resources that it may not watch.
        self.unwatchable: dict[Resource, Tally] = {}
        self.forbidden: dict[str, Tally] = {}

    @property
    def end(self) -> Moment:
        return Moment(self.last_time or 0, self.understood)

    def _note_error(self, error: Error) -> None:
        self.repeats.add_error(error, Moment(error.time or 0, self.understood))

    def add_line(self, line: Line, written: str) -> None:
        self.last_time = line.time or self.last_time
        self.is_engine = self.is_engine or bool(OF_AN_ENGINE.search(written, 0, 300))
        if self.crashes.add_line(line if line.time else line._replace(time=self.last_time)):
            self.understood += 1
            if line.level in ("debug", "info", "", "warning"):
                self._note_remark(line.text, line.level)
            else:
                self.repeats.stands_still(self.understood)
        elif _PROGRESS.match(line.text):
            self.repeats.made_progress()
        elif line.text.strip() and not _FILLER.match(line.text, 0, 1000):
            self.unknown += 1

    def _note_remark(self, said: str, level: str) -> None:
        # SGLang writes no level. A value that it logs may be a user's prompt.
        is_error = not level and SOUNDS_FATAL.search(said[:100].partition("=")[0]) and "HTTP/" not in said
        if is_error:
            self._note_error(Error(said[:500], self.last_time, vague=True))
        else:
            self.repeats.add_remark(said[:500], self.end)
        if is_error or level[:1] in ("w", "d"):
            self.repeats.stands_still(self.understood)

    def add_record(self, record: Record, at: Moment) -> None:
        if self.understood < _HEAD:
            self.head += f" {record.message[:200]}"
        self.understood += 1
        self.last_time = record.time or self.last_time
        self.crashes.add_record(record)
        if "reconcileID" in record.fields:
            self.reconciles = True
            self.repeats.errors += record.is_error
            return
        # Go programs also log advice at this level, with no error value.
        if record.is_error and (record.error or SOUNDS_FATAL.search(record.message, 0, 500)):
            self._note_error(Error(record.complaint, self.last_time))
            self.repeats.stands_still(self.understood)
        else:
            self.repeats.errors += record.is_error
            self._note_remark(record.message.rpartition("\t")[2], record.level)
        if record.is_error or record.level[:1] == "w" or record.error:
            self._note_complaint(record, at)
        elif _STARTING.search(record.message, max(0, len(record.message) - 30)):
            self.started = at.time
            if record.message.endswith("workers") and len(self.workers) < MAX_WATCHES:
                self.workers[record.group_kind] = at

    def _note_complaint(self, record: Record, at: Moment) -> None:
        said = record.error or record.message[:2000]
        if record.is_error and (kind := missing_kind(said)) and len(self.unwatchable) < MAX_WATCHES:
            count(self.unwatchable, kind, at, "")
        elif (refused := _FORBIDDEN.search(said)) and len(self.forbidden) < MAX_WATCHES:
            count(self.forbidden, f"{refused[1]}.{refused[2]}".rstrip("."), at, shortened(said))
