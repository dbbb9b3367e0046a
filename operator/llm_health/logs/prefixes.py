"""What stern, a CI system or an indented paste puts before each line of a log."""

import re

from llm_health.logs.formats import MAX_PREFIX, TIME

_MAX_KNOWN = 32
# The start of a record, in any format that we know.
RECORD = re.compile(
    rf"""(?<![^\s|])(?: {TIME}\s | \{{\s?"(?:level|ts|time|msg)" | \([\w -]{{1,64}}\ pid=\d
        | [A-Z]{{4,8}}(?:\ \d\d-\d\d\ |:\ {{2}}) | [IWEF]\d{{4}}\ \d\d: | \[?\d{{4}}-\d\d-\d\d\ \d\d: )""",
    re.VERBOSE,
)
_DIGITS = str.maketrans("123456789", "0" * 9)


class Prefixes:
    """A record shows where its prefix ends. A panic or a traceback does not, and needs it taken off."""

    def __init__(self) -> None:
        self._known: dict[str, None] = {}

    def strip(self, line: str) -> str:
        head = line[:MAX_PREFIX].translate(_DIGITS) if self._known else ""
        if fitting := max((p for p in self._known if f"{head} ".startswith(p)), key=len, default=""):
            return line[len(fitting) :]
        # This line may only quote a record, so it is left as it is.
        found = RECORD.search(line, 0, MAX_PREFIX)
        if found and found.start() and len(self._known) < _MAX_KNOWN:
            self._known[line[: found.start()].translate(_DIGITS)] = None
        elif found and not found.start():
            self._known.clear()
        return line
