"""A log that is still being written, of which each line is parsed only once."""

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


class JsonLines:
    def __init__(self, path: Path, convert: Callable[[dict], Any] = dict):
        self._path, self._convert = path, convert
        self._records: list[Any] = []
        self._offset = 0
        self._lock = threading.Lock()

    def read(self) -> list[Any]:
        """Every whole line so far that holds an object."""
        with self._lock, self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
            lines = (line for line in whole.split(b"\n") if line.startswith(b"{"))
            self._records += [self._convert(json.loads(line)) for line in lines]
            self._offset += len(whole + newline)
            return list(self._records)
