"""zap's JSON and console formats, and klog's.

A record is searched for within its line, so whatever kubectl or a CI system put in front does no harm.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import from_json

from llm_health.kinds.fields import Body, text
from llm_health.model.findings import Subject

MAX_PREFIX = 512
# klog writes a value with line breaks over several lines.
MAX_FOLDED_LINES = 200
MAX_FOLDED_SIZE = 1 << 16
_LAST_PLAUSIBLE_SECOND = 4e9

_TIME = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[-+]\d\d:?\d\d)?"
_START = re.compile(
    rf"""
      (?P<json>\{{\s?")
    | (?P<time>{_TIME}|\d\.\d{{1,18}}e\+09|\d{{10}}\.\d{{1,9}})
      \s+(?P<level>(?i:debug|info|warn|error|dpanic|panic|fatal|level\(-?\d+\)))\s
    | (?P<klog>[IWEF])(?P<day>\d{{4}})\ (?P<clock>\d\d:\d\d:\d\d)\.\d+\ +\d+\ [^\]\ ]+\]\s
    """,
    re.VERBOSE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FOLD_END = re.compile(r"(?:^|\s)>(?= [\w\"]+=|$)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"?'
_KLOG_PAIR = re.compile(rf'(?:^| )"?([\w.-]{{1,64}})"?=({_QUOTED}|\S*)|{_QUOTED}')
_ERROR_LEVELS = ("error", "dpanic", "panic", "fatal", "e", "f")


class Record(NamedTuple):
    time: float | None
    is_error: bool
    message: str
    fields: Body

    @property
    def error(self) -> str:
        return text(self.fields, "error") or text(self.fields, "err")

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


def records(lines: Iterable[str], now: float) -> Iterator[Record | None]:
    """None stands for a line in no known format, such as a stack frame. klog leaves the year to `now`."""
    for line in _unfolded(_plain(line) for line in lines if line):
        start = _START.search(line, 0, MAX_PREFIX)
        if not start:
            yield None
        elif start["json"]:
            yield _zap_json(line[start.start() :])
        elif start["level"]:
            message, brace, rest = line[start.end() :].partition('{"')
            is_error = start["level"].lower() in _ERROR_LEVELS
            yield Record(_moment(start["time"]), is_error, message.strip(), _json(brace + rest))
        else:
            yield _klog(line, start, now)


def _plain(line: str) -> str:
    """A terminal leaves colours in a log that is copied from it, and a web page hard spaces."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).replace("\xa0", " ")


def _unfolded(lines: Iterator[str]) -> Iterator[str]:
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


def _json(document: str) -> Body:
    """As much as there is of a line that was cut. Of a cut value, only an error's start is worth having."""
    try:
        found = from_json(document, allow_partial=True)
        if not document.endswith("}"):
            found["error"] = from_json(document, allow_partial="trailing-strings").get("error")
    except ValueError:
        return {}
    return dict(found)


def _zap_json(document: str) -> Record | None:
    fields = _json(document)
    message, level = text(fields, "msg") or text(fields, "message"), text(fields, "level").lower()
    time = _moment(fields.get("ts") or fields.get("time") or fields.get("timestamp"))
    if not message or not (level or "ts" in fields):
        return None
    return Record(time, level in _ERROR_LEVELS or (not level and "err" in fields), message, fields)


def _klog(line: str, start: re.Match[str], now: float) -> Record:
    rest = line[start.end() :]
    fields = {key: _unquoted(value) for key, value in _KLOG_PAIR.findall(rest) if key}
    quoted = re.match(_QUOTED, rest)
    message = fields.get("msg") or (_unquoted(quoted[0]) if quoted else rest)
    stamped = re.search(_TIME, line[: start.start()])
    year, day = datetime.fromtimestamp(now, UTC).year, start["day"]
    guesses = (_moment(f"{year - ago}-{day[:2]}-{day[2:]}T{start['clock']}Z") for ago in range(5))
    # A day's slack, since klog writes the node's local time.
    time = _moment(stamped[0]) if stamped else next((t for t in guesses if t and t <= now + 86400), None)
    return Record(time, start["klog"].lower() in _ERROR_LEVELS, str(message), fields)


def _unquoted(value: str) -> Any:
    if value[:1] not in ('"', "{"):
        return value
    try:
        return from_json(value, allow_partial="trailing-strings")
    except ValueError:  # Go has escapes that JSON lacks.
        return value.strip('"')


def _moment(value: object) -> float | None:
    """RFC 3339, or since the epoch in seconds or any thousandth of one."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and value[4:5] == "-":
            parsed = datetime.fromisoformat(value)
            seconds = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        elif isinstance(value, str | int | float):
            seconds = next((s for n in range(4) if (s := float(value) / 1000**n) < _LAST_PLAUSIBLE_SECOND), 0)
    return seconds if 0 < seconds < _LAST_PLAUSIBLE_SECOND else None
