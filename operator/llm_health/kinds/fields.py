"""Reading fields out of objects that may hold anything."""

import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

Body = Mapping[str, Any]

# No real object comes near these. They keep one that does from costing us memory or time.
MAX_ITEMS = 1024
MAX_TEXT = 2048


class TooLarge(ValueError):
    """The object is past one of our limits. Its text says which."""


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found[:MAX_TEXT] if isinstance(found, str) else ""


def word(value: Any, *path: str) -> str:
    """A text that thousands of objects repeat, held once."""
    return sys.intern(text(value, *path))


def number(value: Any, *path: str) -> int | None:
    found = dig(value, *path)
    return found if type(found) is int else None


def items(value: Any, *path: str, limit: int = MAX_ITEMS) -> list[Any]:
    found = dig(value, *path)
    if isinstance(found, list) and len(found) > limit:
        raise TooLarge(f"{'.'.join(path)} has {len(found)} entries, over the limit of {limit}")
    return found if isinstance(found, list) else []


def maps(value: Any, *path: str) -> list[dict[str, Any]]:
    """The entries of a list that are maps, however many. A capture's reader has limits of its own."""
    found = dig(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def words(value: Any, *path: str) -> tuple[str, ...]:
    return tuple(filter(None, map(word, items(value, *path))))


def moment(value: Any, *path: str) -> float | None:
    try:
        parsed = datetime.fromisoformat(text(value, *path))
    except ValueError:
        return None
    return parsed.timestamp() if parsed.tzinfo and 1970 < parsed.year < 9999 else None


def conditions(value: Any, *path: str) -> dict[str, Body]:
    return {text(item, "type"): item for item in items(value, *path, "conditions") if isinstance(item, dict)}
