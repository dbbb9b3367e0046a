"""Making other people's text, and our own numbers, fit to print."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

# What stands where a credential does.
_BY_PLACE = r"""
      (?<=bearer\s)[\w.~+/=-]{8,}
    | (?<=://)[^/\s@]+(?=@)                             # user:password in a URL
    | (?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=password=)|(?<=signature=)|(?<=sig=)
        |(?<=credential=))[^\s&"']+
    | (?P<label>(?:(?:api|access|secret)[-_]?key|password|secret|_token)(?:["']?:\s?\[?["']?)|--api[-_]key\s)
      (?=[^\s"']*\d)[^\s"']{8,}
    | (?<=authorization:\sbasic\s)\S+
"""
# What only looks like one. A name may too, such as sk-learn-iris.
_BY_SHAPE = r"""
      \beyJ[\w-]{8,}(?:\.[\w-]*){0,2}                   # a JWT
    | \b(?:sk-|hf_|sha256~|gh[pos]_)[\w*.~-]{8,}        # provider, Hugging Face, OpenShift and GitHub keys
    | \b(?-i:AKIA|ASIA|AIza)[\w-]{12,}                  # AWS and Google keys
"""
_IN_NAMES, _IN_FREE_TEXT = (re.compile(f"(?ix){each}") for each in (_BY_PLACE, f"{_BY_SHAPE}|{_BY_PLACE}"))


def visible(text: str) -> str:
    """With no control character, and nothing that passes for a command of ours."""
    line = text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
    return line.replace("Run: ", "Run ")


def printable(text: str, limit: int = 200) -> str:
    """Others' free text, as one short line with no control character and nothing like a credential."""
    return _line(text, limit, _IN_FREE_TEXT)


def printable_name(text: str, limit: int = 253) -> str:
    """The same for a name, or for our own words around names. No name is taken for a credential."""
    return _line(text, limit, _IN_NAMES)


def _line(text: str, limit: int, credential: re.Pattern[str]) -> str:
    head = text[: limit * 4]
    line = credential.sub(r"\g<label>[redacted]", " ".join(visible(head).split()))
    return line if len(line) <= limit and head == text else line[: limit - 3] + "..."


def sentences(*parts: str) -> str:
    return " ".join(p if p.endswith(".") else p + "." for p in parts if p)


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """A duration in the unit that a person would pick, as kubectl prints ages."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{round(seconds, 1 if seconds < 10 else None):g}s" if seconds >= 1 else f"{seconds * 1000:.0f}ms"


def elapsed(seconds: float) -> str:
    """An age by Kubernetes' timestamps, which are in whole seconds and may be ahead of our clock."""
    return span(max(seconds, 1))


def rfc3339(timestamp: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
