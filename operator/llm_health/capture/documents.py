"""The objects and the lists in one file of YAML or JSON."""

import json
import re
from collections.abc import Iterator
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
_SPACE = re.compile(r"\s*")
# `kubectl cluster-info dump` puts these between its objects if it is given no folder.
_LOGS = re.compile(rb"(?ms)^==== START logs for container .*?(?:^==== END logs for container [^\n]*|\Z)")


class Unparsed(Exception):
    """Its text follows the file's name. It quotes nothing, since the file may hold Secrets."""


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
        for document, is_item in _json_documents(content) if is_json(content) else yaml_documents(content):
            yield from [document] if is_item else _unwrapped(document)
    except TooLarge as error:
        raise Unparsed(f"is past a limit: {error}") from None
    except RecursionError:
        raise Unparsed(f"is past a limit: it is nested over {MAX_DEPTH} deep") from None
    except json.JSONDecodeError as error:
        raise Unparsed(f"is not valid JSON at line {error.lineno}") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Unparsed("is not valid YAML or JSON" + (f" at line {mark.line + 1}" if mark else "")) from None


def _json_documents(content: bytes) -> Iterator[tuple[Any, bool]]:
    if sum(map(content.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise TooLarge(f"it has over {MAX_JSON_VALUES:,} values")
    written, decoder, at = content.decode(errors="replace"), json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(written, at)) and space.end() < len(written):
        document, at = decoder.raw_decode(written, space.end())
        yield document, False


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
