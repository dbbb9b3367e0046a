"""A log store's export, in which each line of the original is a value in a line of JSON."""

import re
from collections.abc import Iterable, Iterator

from llm_health.kinds.fields import Body, text, word
from llm_health.logs.formats import moment, plain, read_json
from llm_health.logs.prefixes import RECORD
from llm_health.logs.signs import GO_PANIC

# Of Vector, Elasticsearch and CloudWatch; Fluent Bit and Docker; Loki; Google Cloud; OpenTelemetry.
_ORIGINAL = ("message", "log", "line", "textPayload", "body")
_TIMES = ("@timestamp", "timestamp", "time")
# A program's own record has a message too.
_OWN = ("error", "err", "exc_info", "reconcileID")
_LEVELS = ("level", "levelname", "severity")
_STORES = ("kubernetes", "stream", "textPayload")
_POD = re.compile(r"[-\w.]{1,253}/[-\w]{1,63}")


class Export:
    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._time = self._steps_back = 0.0

    @property
    def is_newest_first(self) -> bool:
        return self._steps_back > 0

    def original(self, lines: Iterable[str]) -> Iterator[str]:
        """Other lines pass through."""
        for line in lines:
            if line[:1] == "{" and '"msg"' not in line and (held := self._unwrapped(line)) is not None:
                yield from held
            elif line:
                yield plain(line)

    def _unwrapped(self, line: str) -> list[str] | None:
        fields = read_json(line)
        held = next((value for key in _ORIGINAL if isinstance(value := fields.get(key), str)), None)
        if held is None or not self._is_envelope(fields, plain(held[:200])):
            return None
        self._keys = set(fields)
        if time := next(filter(None, (moment(fields.get(key)) for key in _TIMES)), None):
            self._steps_back += bool(self._time) * ((time < self._time) - (time > self._time))
            self._time = time
        pod = f"{word(fields, 'kubernetes', 'pod_name')}/{word(fields, 'kubernetes', 'container_name')}"
        prefix = f"[pod/{pod}] " if _POD.fullmatch(pod) else ""
        return [prefix + plain(each.rstrip()) for each in held.split("\n") if each.strip()]

    def _is_envelope(self, fields: Body, held: str) -> bool:
        if any(map(fields.get, _OWN)):
            return False
        if fields.keys() == self._keys or any(key in fields for key in _STORES):
            return True
        is_a_line = RECORD.match(held) or GO_PANIC.match(held) or held.startswith("Traceback (")
        return bool(is_a_line) or not any(text(fields, key) for key in _LEVELS)
