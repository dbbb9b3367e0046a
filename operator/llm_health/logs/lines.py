"""The lines of a log, one at a time, so that its size does not matter."""

import gzip
import io
import json
from collections.abc import Iterator
from typing import Any

MAX_LINE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(stream: "io.BufferedReader[Any]") -> Iterator[str]:
    """Of a longer line than MAX_LINE, that much: what matters comes before the stack trace."""
    plain = gzip.GzipFile(fileobj=stream) if stream.peek().startswith(_GZIP_MAGIC) else stream
    text = io.TextIOWrapper(plain, json.detect_encoding(plain.peek(4)), errors="replace")
    continues = False
    while piece := text.readline(MAX_LINE):
        if not continues:
            yield piece.rstrip()
        continues = not piece.endswith("\n")
