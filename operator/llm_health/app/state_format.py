"""Our saved state as bytes: compressed JSON, which must fit a ConfigMap."""

import gzip
import zlib
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from llm_health.detectors.remembered import PlatformMemory, TargetMemory
from llm_health.state.probe_record import MAX_REMEMBERED

VERSION = 1
# A ConfigMap holds 1 MiB.
MAX_BYTES = 1_000_000
_MAX_UNPACKED = 64 << 20
_LISTS = ("guarded", "worked", "verified", "dialects")


class State(NamedTuple):
    # A digest of the CAs that we were given, since with others a certificate may no longer verify.
    trust: int = 0
    platform: PlatformMemory = PlatformMemory()
    # By UID.
    targets: dict[str, TargetMemory] = {}  # noqa: RUF012


class Unusable(ValueError):
    """Its text says why."""


def encode(state: State, now: float) -> tuple[bytes, int]:
    """Also gives how many targets did not fit. The largest go first, so no tenant crowds out the rest."""
    entries = [(uid, _to_json(_fields(memory))) for uid, memory in sorted(state.targets.items())]
    by_size, left_out = sorted(entries, key=lambda entry: -len(entry[1])), 0
    head = {"version": VERSION, "savedAt": now, "trust": state.trust, "platform": state.platform._asdict()}
    while True:
        dropped = {uid for uid, _ in by_size[:left_out]}
        targets = {uid: orjson.Fragment(entry) for uid, entry in entries if uid not in dropped}
        content = gzip.compress(_to_json(head | {"targets": targets}), compresslevel=6)
        if len(content) <= MAX_BYTES or not targets:
            return content, len(dropped)
        left_out += 16 + left_out // 4


def _fields(memory: TargetMemory) -> dict[str, Any]:
    fields = {name: value for name, value in memory._asdict().items() if value}
    return fields | {name: fields[name][-MAX_REMEMBERED:] for name in _LISTS if name in fields}


def _to_json(value: object) -> bytes:
    return orjson.dumps(value, default=tuple)


def decode(content: bytes) -> tuple[State, float]:
    """Also gives when it was saved."""
    try:
        document = orjson.loads(zlib.decompressobj(wbits=31).decompress(content, _MAX_UNPACKED))
        if (version := int(document.pop("version"))) == VERSION:
            saved_at = float(document.pop("savedAt"))
            return TypeAdapter(State).validate_python(document), saved_at
    except (zlib.error, ValueError, TypeError, KeyError, AttributeError):
        raise Unusable("it is damaged") from None
    raise Unusable(f"it has format {version}, and this version reads format {VERSION}")
