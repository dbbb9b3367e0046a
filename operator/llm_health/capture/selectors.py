"""Label and field selectors, as the API server applies them."""

import re
from collections.abc import Callable

from llm_health.errors import CouldNotLook
from llm_health.kinds.fields import Body, dig, text
from llm_health.text import printable

_TERM = re.compile(
    r"""\s*(?: (?P<absent>!)\s*(?P<lacks>[-\w./]+)
             | (?P<key>[-\w./]+) (?: \s*(?P<sign>==?|!=)\s*(?P<value>[-\w./:]*)
                                  | \s+(?P<word>in|notin)\s*\((?P<values>[-\w.,\s]*)\) )?
           )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)

Test = Callable[[Body], bool]


def _terms(selector: str) -> list[tuple[str, set[str] | None, bool]]:
    """Each is a key, the values that it may have or None for any, and whether that must hold or must not."""
    terms, at = [], 0
    while at < len(selector):
        if not (term := _TERM.match(selector, at)):
            raise CouldNotLook(f'"{printable(selector)}" is no valid selector')
        written = term["value"] if term["sign"] else term["values"]
        values = None if written is None else {value.strip() for value in written.split(",")}
        denies = term["absent"] or term["sign"] == "!=" or term["word"] == "notin"
        terms.append((term["key"] or term["lacks"], values, not denies))
        at = term.end()
    return terms


def selector(labels: str, fields: str) -> Test:
    by_label, by_field = _terms(labels), _terms(fields)

    def selects(body: Body) -> bool:
        own = dig(body, "metadata", "labels") or {}
        return all(
            (key in own and (values is None or own[key] in values)) == holds
            for key, values, holds in by_label
        ) and all((text(body, *key.split(".")) in (values or ())) == holds for key, values, holds in by_field)

    return selects
