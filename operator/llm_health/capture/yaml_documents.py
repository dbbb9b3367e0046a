"""YAML as plain data, a list's items one at a time.

PyYAML's own loaders hold a whole document, and have no limit on its depth or its aliases.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from llm_health.kinds.fields import TooLarge

MAX_DEPTH = 100
# For one object, with its aliases written out.
MAX_VALUES = 1_000_000
MAX_TEXT = 16 << 20

_CONSTANTS = {"null": None, "~": None, "": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,18})(\.\d{1,18})?")
_NO_KEY = object()


def _scalar(event: Any) -> Any:
    """Times stay text, as in the API server's JSON."""
    written = event.value
    if event.style:
        return written
    if number := _NUMBER.fullmatch(written):
        return float(written) if number[1] else int(written)
    return _CONSTANTS.get(written, written)


class _Builder:
    def __init__(self) -> None:
        # For each open collection: itself, its pending key, its anchor, and the size before it began.
        self.open: list[list[Any]] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = self.text = 0
        self._floor = (0, 0)

    def begin(self, event: Any) -> None:
        if len(self.open) >= MAX_DEPTH:
            raise TooLarge(f"it is nested over {MAX_DEPTH} deep")
        empty: Any = {} if type(event) is yaml.MappingStartEvent else []
        self.open.append([empty, _NO_KEY, event.anchor, self.values, self.text])

    def value_of(self, event: Any) -> Any:
        kind, values, text = type(event), self.values, self.text
        if kind is yaml.ScalarEvent:
            value, anchor = _scalar(event), event.anchor
            self.text += len(event.value)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise yaml.MarkedYAMLError(problem_mark=event.start_mark)
            value, values, text = self.anchors[event.anchor]
            anchor, self.values, self.text = None, self.values + values, self.text + text
        else:
            value, _, anchor, values, text = self.open.pop()
        self.values += 1
        if self.values - self._floor[0] > MAX_VALUES or self.text - self._floor[1] > MAX_TEXT:
            raise TooLarge(
                f"an object in it has over {MAX_VALUES:,} values or {MAX_TEXT >> 20} MiB of text,"
                " counting what its aliases stand for"
            )
        if anchor:
            self.anchors[anchor] = (value, self.values - values, self.text - text)
        return value

    def place(self, value: Any) -> None:
        top = self.open[-1]
        if type(top[0]) is list:
            top[0].append(value)
        elif top[1] is _NO_KEY:
            top[1] = value if isinstance(value, str) else str(value)[:100]
        else:
            top[0][top[1]], top[1] = value, _NO_KEY

    def is_repeated_key(self, value: Any) -> bool:
        holder, key = self.open[-1][:2]
        return type(holder) is dict and key is _NO_KEY and type(value) is str and value in holder

    def next_object(self, file_size: int) -> None:
        # Or a few bytes could stand for one large object any number of times.
        if self.values > MAX_VALUES + 4 * file_size or self.text > MAX_TEXT + 16 * file_size:
            raise TooLarge("its aliases stand for many times its own size")
        self._floor = (self.values, self.text)


def yaml_documents(content: bytes) -> Iterator[tuple[Any, bool]]:
    """Each with whether it is an item. A list comes after its items, and keeps those that name no kind."""
    parser, builder = yaml.CSafeLoader(content), _Builder()
    stack, next_event = builder.open, parser.get_event
    starts = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
    values = (yaml.ScalarEvent, yaml.MappingEndEvent, yaml.SequenceEndEvent, yaml.AliasEvent)
    while event := next_event():
        if type(event) in starts:
            builder.begin(event)
        elif type(event) in values:
            value = builder.value_of(event)
            # `kubectl get >> FILE` puts nothing between its documents.
            if len(stack) == 1 and builder.is_repeated_key(value):
                yield stack[0][0], False
                stack[0][0] = {}
                builder.next_object(len(content))
            is_item = len(stack) == 2 and stack[0][1] == "items" and type(value) is dict
            if is_item or not stack:
                builder.next_object(len(content))
            if not stack or (is_item and "kind" in value):
                yield value, is_item
            else:
                builder.place(value)
