"""The lines of a log, one at a time, so that its size does not matter."""

import io
import json
from collections.abc import Iterator
from typing import Any

MAX_LINE = 1 << 20


def read_lines(stream: "io.BufferedReader[Any]") -> Iterator[str]:
    """Of a longer line than MAX_LINE, that much: what matters comes before the stack trace."""
    # Rotation by truncating leaves NUL bytes where the old lines were.
    encoding = json.detect_encoding(stream.peek(4)[:4].lstrip(b"\0"))
    text = io.TextIOWrapper(stream, encoding, errors="replace")
    continues = False
    while piece := text.readline(MAX_LINE):
        if line := piece.lstrip("\0"):
            if not continues:
                yield line.rstrip()
            continues = not line.endswith("\n")
