"""Waiting on conditions."""

import time
from collections.abc import Callable, Iterator
from typing import Any

ANY_TRUE_VALUE = object()


def wait_for(look: Callable[[], Any], timeout: float = 20, *, equals: Any = ANY_TRUE_VALUE) -> Any:
    """Return what `look` gives as soon as that is true, or equal to `equals`.

    A failed assertion or connection in `look` means "not yet". Prefer `equals` or an assertion to a
    comparison in a lambda: the failure then shows what was seen, and not just False.
    """
    __tracebackhide__ = True
    for _ in _ticks(timeout):
        try:
            seen = look()
        except (AssertionError, ConnectionError) as error:
            last = f"{type(error).__name__}: {error}"
            continue
        if _matches(seen, equals):
            return seen
        last = repr(seen)
    wanted = "a true value" if equals is ANY_TRUE_VALUE else repr(equals)
    raise AssertionError(f"waited {timeout} s for {wanted}; last saw {last}")


def holds_for(look: Callable[[], Any], seconds: float, *, equals: Any = ANY_TRUE_VALUE) -> None:
    """Show that nothing happens: `look` must stay true, or equal to `equals`, throughout."""
    __tracebackhide__ = True
    for elapsed in _ticks(seconds):
        if not _matches(seen := look(), equals):
            raise AssertionError(f"held for only {elapsed:.1f} of {seconds} s; then saw {seen!r}")


def _matches(seen: Any, equals: Any) -> bool:
    return bool(seen) if equals is ANY_TRUE_VALUE else seen == equals


def _ticks(seconds: float) -> Iterator[float]:
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        yield elapsed
        # A look is often a scrape, and a long wait for one must not slow the tests beside it.
        time.sleep(min(0.05 + elapsed / 10, 0.5))
    yield elapsed  # One last look, in case a busy machine slept through the deadline.
