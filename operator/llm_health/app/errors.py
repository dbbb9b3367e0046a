"""Logs a detector's exception with its traceback."""

import logging
import math
import time
import traceback

_REPEAT_AFTER = 600

log = logging.getLogger(__name__)


class ErrorLog:
    """One bug may raise for thousands of targets at each tick, so each line of code is logged rarely."""

    def __init__(self) -> None:
        self._logged: dict[tuple[str, int], float] = {}

    def note(self, about: str, error: Exception) -> None:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place, now = (frame.f_code.co_filename, line), time.monotonic()
        if now - self._logged.get(place, -math.inf) >= _REPEAT_AFTER:
            self._logged[place] = now
            log.error("a detector failed, and the others go on", exc_info=error, extra={"about": about})
