"""What the text of a controller's error gives away."""

import re

from llm_health.kinds.fields import MAX_TEXT
from llm_health.model.resources import CUSTOM, Resource
from llm_health.text import printable

NO_SUCH_KIND = re.compile(
    r'no matches for kind "([A-Za-z][A-Za-z0-9]{0,62})" in (?:version|group) '
    r'"([a-z0-9][-a-z0-9]{0,62}(?:\.[a-z0-9][-a-z0-9]{0,62}){1,8})(?:/([a-z0-9]{1,63}))?"'
)
# The API server's words for an object that does not exist, and KServe's for a pool. A webhook's missing
# Service gets the same words, but no spec names it.
NO_SUCH_OBJECT = re.compile(r'(?s)^(?!.*(?:calling|conversion) webhook).*(?:" not found|Pool \S+ not found)')
_WRAPPERS = re.compile(r"^(?:(?:Reconciliation failed|failed to [^:]*): )+(?=failed to )")
_HEAD, _TAIL = 150, 145


def unwrapped(error: str) -> str:
    """Each caller in Go puts its own words first, so a long error's cause would be what we cut off."""
    return _WRAPPERS.sub("", error)


def abridged(error: str) -> str:
    """Its start says what was being done and its end why that failed, so a long one loses its middle."""
    line = printable(unwrapped(error), MAX_TEXT)
    if len(line) <= _HEAD + _TAIL + 5:
        return line
    head, tail = line[:_HEAD], line[-_TAIL:]
    return f"{head.rsplit(' ', 1)[0]} ... {tail.split(' ', 1)[-1]}"


def missing_kind(error: str) -> Resource | None:
    found = NO_SUCH_KIND.search(error)
    if not found:
        return None
    kind, group, version = found.groups()
    # The error has no plural, so this guesses as kubebuilder does.
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", kind.lower())) + "s"
    known = (crd for crd in CUSTOM.values() if (crd.group, crd.kind) == (group, kind))
    return next(known, Resource(group, plural, kind, (version,) if version else ()))
