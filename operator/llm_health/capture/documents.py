"""The objects and the lists in one file of YAML or JSON."""

import json
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any, NamedTuple

import yaml

from llm_health.capture.yaml_documents import MAX_DEPTH, yaml_documents
from llm_health.files import CHUNK, File
from llm_health.kinds.fields import TooLarge, text

MAX_FILE_BYTES = 256 << 20
MAX_JSON_VALUES = 10_000_000

_SUFFIX = re.compile(r"\.(ya?ml|json)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_FIRST_KEY = re.compile(r'(?:\s|#.*|---)*+(?:\{\s*"?)?(?:apiVersion|kind|items|metadata)"?:')
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_MARK = bytes(set(range(256)) - set(b'[{]}"'))
_NOTHING_MISSING = ". It is incomplete, so nothing counts as missing from it"
_MAY_BE_CUT = f", and may be cut short{_NOTHING_MISSING}"
_SPACE = re.compile(r"\s*")
# `kubectl cluster-info dump` puts these between its objects if it is given no folder.
_LOGS = re.compile(rb"(?ms)^==== START logs for container .*?(?:^==== END logs for container [^\n]*|\Z)")


class Unparsed(Exception):
    """Its text follows the file's name. It quotes nothing, since the file may hold Secrets."""


class CutShort(Exception):
    pass


class ListEnd(NamedTuple):
    """It follows a list's items. Its kind is that of the items, if the list has one."""

    api_version: str
    kind: str


def holds_objects(file: File) -> bool:
    head = file.stream.peek(4096)[:4096]
    return bool(
        _SUFFIX.search(file.name) or _FIRST_KEY.match(head.decode(json.detect_encoding(head), "ignore"))
    )


def read_whole(file: File) -> bytes:
    """In UTF-8, however it was saved."""
    content = bytearray()
    while piece := file.stream.read(CHUNK):
        content += piece
        if len(content) > MAX_FILE_BYTES:
            raise Unparsed(f"is larger than {MAX_FILE_BYTES >> 20} MiB. Collect one namespace at a time")
    encoding = json.detect_encoding(content)
    return bytes(content) if encoding == "utf-8" else content.decode(encoding, "replace").encode()


def is_json(content: bytes) -> bool:
    return bool(_JSON.match(content))


def objects_in(content: bytes) -> Iterator[dict[str, Any] | ListEnd]:
    """Raises Unparsed at the first damage, having given all that came before it."""
    content = _LOGS.sub(b"", content) if b"==== START logs" in content else content
    try:
        yield from _json_objects(content) if is_json(content) else _yaml_objects(content)
    except CutShort:
        raise Unparsed(f"is cut short, since its list has no end{_NOTHING_MISSING}") from None
    except TooLarge as error:
        raise Unparsed(f"is past a limit: {error}") from None
    except json.JSONDecodeError as error:
        raise Unparsed(f"is not valid JSON at line {error.lineno}{_MAY_BE_CUT}") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise Unparsed(f"is not valid YAML or JSON{where}{_MAY_BE_CUT}") from None


def _yaml_objects(content: bytes) -> Iterator[dict[str, Any] | ListEnd]:
    """kubectl writes a list's kind after its items. A list without one was cut, and so was its last item."""
    held: list[dict[str, Any]] = []
    try:
        for document, is_item in yaml_documents(content):
            if not is_item and _lacks_its_end(document):
                # An item that was cut before its kind is still in the list.
                held = held if document["items"] else []
                raise CutShort
            before, held = held, [document] if is_item else []
            yield from before if is_item else chain(before, _unwrapped(document))
    except Exception:
        yield from held
        raise


def _lacks_its_end(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and {"apiVersion", "items"} <= document.keys()
        and not text(document, "kind").endswith("List")
    )


def _depth(content: bytes) -> int:
    """Of JSON, without parsing it."""
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NO_MARK)
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(array("b", steps)), default=0)


def _json_objects(content: bytes) -> Iterator[dict[str, Any] | ListEnd]:
    if sum(map(content.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise TooLarge(f"it has over {MAX_JSON_VALUES:,} values")
    if _depth(content) > MAX_DEPTH:
        raise TooLarge(f"it is nested over {MAX_DEPTH} deep")
    written, decoder, at = content.decode(errors="replace"), json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(written, at)) and space.end() < len(written):
        document, at = decoder.raw_decode(written, space.end())
        yield from _unwrapped(document)


def _unwrapped(document: Any) -> Iterator[dict[str, Any] | ListEnd]:
    document = {"items": document} if isinstance(document, list) else document
    if not isinstance(document, dict):
        return
    if "items" not in document:
        yield document
        return
    end = ListEnd(text(document, "apiVersion"), text(document, "kind").removesuffix("List"))
    items = document["items"] if isinstance(document["items"], list) else []
    yield from ({"apiVersion": end.api_version, "kind": end.kind} | i for i in items if isinstance(i, dict))
    yield end
