"""What one container's log says of the process itself: its starts, its watches and its end."""

import re
from typing import NamedTuple

from llm_health.kinds.errors import missing_kind
from llm_health.logs.crashes import CrashFinder
from llm_health.logs.formats import Record
from llm_health.logs.ledger import Moment, Tally, count, shortened
from llm_health.logs.prefixes import Prefixes
from llm_health.logs.python_formats import Line
from llm_health.model.resources import Resource

# Each is a CRD or a rule in a Role. No process watches so many.
MAX_WATCHES = 200

_FORBIDDEN = re.compile(
    r'cannot (?:list|watch) resource \\?"([-\w/]{1,253})\\?" in API group \\?"([-\w.]{0,253})'
)
_STARTING = re.compile(r"(?i)starting (workers|manager|controller)$")
# Lines of no format that say nothing: stack frames, progress bars, a shell's trace, warnings and usage.
_FILLER = re.compile(
    r"\++ |goroutine \d|created by |\[[WI]\d{4} |\S+:\d+: \w*Warning|.{0,100}\d%(?: Completed |\|)"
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
        self.origin, self.crashes, self.prefixes = origin, CrashFinder(), Prefixes()
        self.understood = self.unknown = 0
        # Its first lines, which show what it is.
        self.head = ""
        self.last_time: float | None = None
        self.reconciles = False
        # When it last began to start, and when the workers for each group and kind last did.
        self.started: float | None = None
        self.workers: dict[tuple[str, str], Moment] = {}
        # The kinds that the API server does not have, and the resources that it may not watch.
        self.unwatchable: dict[Resource, Tally] = {}
        self.forbidden: dict[str, Tally] = {}

    def add_line(self, line: Line) -> None:
        self.last_time = line.time or self.last_time
        if self.crashes.add_line(line if line.time else line._replace(time=self.last_time)):
            self.understood += 1
        elif line.text.strip() and not _FILLER.match(line.text, 0, 1000):
            self.unknown += 1

    def add_record(self, record: Record, at: Moment) -> None:
        if self.understood < _HEAD:
            self.head += f" {record.message[:200]}"
        self.understood += 1
        self.last_time = record.time or self.last_time
        self.crashes.add_record(record)
        if "reconcileID" in record.fields:
            self.reconciles = True
        elif record.is_error or record.level[:1] == "w" or record.error:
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
