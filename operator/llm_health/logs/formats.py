"""Go's log formats: zap's JSON and console ones, and klog's.

A record is searched for within its line, so whatever kubectl or a CI system put in front does no harm.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import from_json

from llm_health.kinds.errors import abridged
from llm_health.kinds.fields import MAX_TEXT, Body, text
from llm_health.model.findings import Subject

MAX_PREFIX = 512
# klog writes a value with line breaks over several lines.
MAX_FOLDED_LINES = 200
MAX_FOLDED_SIZE = 1 << 16
_LAST_PLAUSIBLE_SECOND = 4e9

TIME = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[-+]\d\d:?\d\d)?"
_START = re.compile(
    rf"""
      (?P<json>\{{\s?")
    | (?P<time>{TIME}|\d\.\d{{1,18}}e\+09|\d{{10}}\.\d{{1,9}})
      \s+(?P<level>(?i:debug|info|warn|error|dpanic|panic|fatal|level\(-?\d+\)))\s
    | (?P<klog>[IWEF])(?P<day>\d{{4}})\ (?P<clock>\d\d:\d\d:\d\d)\.\d+\ +\d+\ [^\]\ ]+\]\s
    """,
    re.VERBOSE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FOLD_END = re.compile(r"(?:^|\s)>(?= [\w\"]+=|$)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"?'
_KLOG_PAIR = re.compile(rf'(?:^| )"?([\w.-]{{1,64}})"?=({_QUOTED}|\S*)|{_QUOTED}')
_FATAL_LEVELS = ("panic", "fatal", "critical", "crit", "alert", "emergency", "f")
_ERROR_LEVELS = ("error", "err", "severe", "dpanic", "e", *_FATAL_LEVELS)
# With any other level we cannot tell an error from the rest. zap calls its verbose ones "level(-2)".
_LEVELS = ("trace", "debug", "info", "notice", "warn", "level(", *_ERROR_LEVELS)


class Record(NamedTuple):
    time: float | None
    # In lower case. klog's is one letter, and some formats have none.
    level: str
    message: str
    fields: Body

    @property
    def is_error(self) -> bool:
        return self.level in _ERROR_LEVELS

    @property
    def is_fatal(self) -> bool:
        return self.level in _FATAL_LEVELS

    @property
    def error(self) -> str:
        return text(self.fields, "error") or text(self.fields, "err")

    @property
    def complaint(self) -> str:
        return abridged(": ".join(filter(None, (self.message.rpartition("\t")[2][:MAX_TEXT], self.error))))

    @property
    def group_kind(self) -> tuple[str, str]:
        fields = self.fields
        return (
            text(fields, "controllerGroup") or text(fields, "reconciler group"),
            text(fields, "controllerKind") or text(fields, "reconciler kind"),
        )

    @property
    def subject(self) -> Subject | None:
        """The object being reconciled. Controllers reuse `name` for its children, so its kind's key leads."""
        group, kind = self.group_kind
        named = self.fields.get(kind)
        if isinstance(named, str):
            namespace, _, name = named.rpartition("/")
        else:
            named = named if text(named, "name") else self.fields
            namespace, name = text(named, "namespace"), text(named, "name")
        kind = kind or text(self.fields, "controller")
        return Subject(group, kind, namespace, name) if kind and name else None


def go_record(line: str, now: float) -> Record | None:
    """klog leaves the year to `now`."""
    start = _START.search(line, 0, MAX_PREFIX)
    if not start:
        return None
    if start["json"]:
        return _zap_json(line[start.start() :])
    if not start["level"]:
        return _klog(line, start, now)
    message, brace, rest = line[start.end() :].partition('{"')
    logger, tab, _ = message.strip().partition("\t")
    fields = {"logger": logger * bool(tab), **read_json(brace + rest)}
    return Record(moment(start["time"]), start["level"].lower(), message.strip(), fields)


def plain(line: str) -> str:
    """A terminal leaves colours in a log that is copied from it, and a web page hard spaces."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).replace("\xa0", " ")


def unfolded(lines: Iterator[str]) -> Iterator[str]:
    """Of a longer value than MAX_FOLDED_SIZE, that much. The fields that follow it are kept."""
    held: list[str] = []
    room = 0
    for line in lines:
        if held and (len(held) > MAX_FOLDED_LINES + 1 or ("\t" not in line and not _FOLD_END.search(line))):
            yield " ".join(held)
            held = []
        if not held and not line.endswith("=<"):
            yield line
        elif not held:
            held, room = [line.removesuffix("<") + '"'], MAX_FOLDED_SIZE
        elif "\t" in line:
            part = line.partition("\t")[2][:room]
            room -= len(part)
            held.append(part.replace("\\", "\\\\").replace('"', '\\"'))
        else:
            yield " ".join(held) + '"' + _FOLD_END.split(line, maxsplit=1)[1]
            held = []
    if held:
        yield " ".join(held)


def read_json(document: str) -> Body:
    """As much as there is of a line that was cut. Of a cut value, only an error's start is worth having."""
    try:
        found = from_json(document, allow_partial=True)
        if not document.endswith("}"):
            found["error"] = from_json(document, allow_partial="trailing-strings").get("error")
    except ValueError:
        return {}
    return dict(found)


def _zap_json(document: str) -> Record | None:
    fields = read_json(document)
    message, level = (
        text(fields, "msg") or text(fields, "message"),
        (text(fields, "level") or text(fields, "levelname") or text(fields, "severity")).lower(),
    )
    time = moment(fields.get("ts") or fields.get("time") or fields.get("timestamp"))
    if not message or not (level.startswith(_LEVELS) if level else "ts" in fields):
        return None
    return Record(time, level or "error" * ("err" in fields), message, fields)


def _klog(line: str, start: re.Match[str], now: float) -> Record:
    rest = line[start.end() :]
    fields = {key: _unquoted(value) for key, value in _KLOG_PAIR.findall(rest) if key}
    quoted = re.match(_QUOTED, rest)
    message = fields.get("msg") or (_unquoted(quoted[0]) if quoted else rest)
    stamped = re.search(TIME, line[: start.start()])
    day = f"{start['day'][:2]}-{start['day'][2:]}"
    time = moment(stamped[0]) if stamped else latest_that_fits(day, start["clock"], now)
    return Record(time, start["klog"].lower(), str(message), fields)


def _unquoted(value: str) -> Any:
    if value[:1] not in ('"', "{"):
        return value
    try:
        return from_json(value, allow_partial="trailing-strings")
    except ValueError:  # Go has escapes that JSON lacks.
        return value.strip('"')


def latest_that_fits(day: str, clock: str, now: float) -> float | None:
    """For a time without a year. It has a day's slack, since it is the node's local time."""
    year = datetime.fromtimestamp(now, UTC).year
    guesses = (moment(f"{year - ago}-{day}T{clock}Z") for ago in range(5))
    return next((time for time in guesses if time and time <= now + 86400), None)


def moment(value: object) -> float | None:
    """RFC 3339, or since the epoch in seconds or any thousandth of one."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and value[4:5] == "-":
            parsed = datetime.fromisoformat(value)
            seconds = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        elif isinstance(value, str | int | float):
            seconds = next((s for n in range(4) if (s := float(value) / 1000**n) < _LAST_PLAUSIBLE_SECOND), 0)
    return seconds if 0 < seconds < _LAST_PLAUSIBLE_SECOND else None
