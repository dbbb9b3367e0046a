"""The annotations on a target: ours, and the two of upstream that several kinds share."""

from collections.abc import Callable
from typing import Any

from llm_health.kinds.fields import Body, dig, moment, text
from llm_health.model.objects import Silence
from llm_health.model.target import NO_OPTIONS, Options, Task
from llm_health.settings import parse_duration, parse_objective
from llm_health.text import printable

PREFIX = "llm-health/"
MAX_TIMEOUT = 300
MAX_MODEL_NAME = 512
_TASKS = (Task.COMPLETION, Task.CHAT, Task.EMBEDDING, Task.RERANK, Task.MODELS)


def _duration(value: str, most: float = float("inf")) -> float | None:
    seconds = parse_duration(value)
    return seconds if 0 < seconds <= most else None


_SWITCH = (lambda value: {"true": True, "false": False}.get(value.lower()), '"true" or "false"')
# For a value that it refuses, a reader gives None or raises ValueError.
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "probe": _SWITCH,
    "output-check": _SWITCH,
    "must-serve": _SWITCH,
    "silence-until": (moment, "an RFC 3339 time such as 2030-01-31T18:00:00Z"),
    "startup": (_duration, "a duration such as 45m"),
    "timeout": (lambda value: _duration(value, MAX_TIMEOUT), "a duration of at most 5m"),
    "model": (
        lambda value: value if value.isprintable() and 0 < len(value) <= MAX_MODEL_NAME else None,
        "a model name",
    ),
    "objective": (parse_objective, "a share such as 99.9% or 0.999"),
    "task": ({task.value: task for task in _TASKS}.get, "one of " + ", ".join(_TASKS)),
}


def asks_to_stop(body: Body) -> bool:
    return text(body, "metadata", "annotations", "serving.kserve.io/stop").lower() == "true"


def asks_for_auth(body: Body) -> bool | None:
    written = text(body, "metadata", "annotations", "security.opendatahub.io/enable-auth")
    return {"true": True, "false": False}.get(written.lower())


def read_silence(body: Body) -> Silence:
    """The one annotation that a Namespace and a Gateway take too."""
    key = f"{PREFIX}silence-until"
    written = dig(body, "metadata", "annotations", key)
    options = read_options({"metadata": {"annotations": {key: written} if written is not None else {}}})
    return Silence(options.silence_until, "".join(options.complaints))


def read_options(body: Body) -> Options:
    values: dict[str, Any] = {}
    complaints = []
    for key, value in (dig(body, "metadata", "annotations") or {}).items():
        if not key.startswith(PREFIX):
            continue
        name = key.removeprefix(PREFIX)
        if name not in _READERS:
            complaints.append(f"{key} is not one of {', '.join(_READERS)}")
            continue
        read, expected = _READERS[name]
        try:
            parsed = read(value.strip())
        except ValueError:
            parsed = None
        if parsed is None:
            complaints.append(f'{key} is "{printable(value, 40)}", and must be {expected}')
        else:
            values[name.replace("-", "_")] = parsed
    return Options(**values, complaints=tuple(complaints)) if values or complaints else NO_OPTIONS
