"""Which of a target's addresses have worked. An optional one is probed only once it has."""

import sys
from collections.abc import Iterable

from llm_health.model.probing import Attempt, Endpoint

# A Gateway's certificate or listeners may change, so one that was closed is tried again now and then.
ROUNDS_BETWEEN_TRIALS = 10


class Addresses:
    __slots__ = ("_closed", "_planned", "_rounds_to_trial", "_usable", "_worked")

    def __init__(self) -> None:
        self._worked: tuple[str, ...] = ()
        self._planned: tuple[Endpoint, ...] = ()
        self._usable: tuple[Endpoint, ...] = ()
        # One endpoint for each optional origin that has not worked yet.
        self._closed: tuple[Endpoint, ...] = ()
        self._rounds_to_trial = 0

    def usable(self, planned: tuple[Endpoint, ...]) -> tuple[Endpoint, ...]:
        if planned is not self._planned:
            self._planned = planned
            self._sort()
        return self._usable

    def next_trial(self) -> Endpoint | None:
        """The endpoint by which to try a closed address in this round, if one is due."""
        self._rounds_to_trial -= 1
        if self._rounds_to_trial > 0 or not self._closed:
            return None
        self._rounds_to_trial = ROUNDS_BETWEEN_TRIALS
        self._closed = (*self._closed[1:], self._closed[0])
        return self._closed[-1]

    def note_open(self, origin: str) -> None:
        if origin not in self._worked:
            self._worked += (sys.intern(origin),)
            self._sort()

    def note(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """Gives the attempts back, each failed one with whether its address has ever worked."""
        noted = []
        for attempt in attempts:
            if attempt.passed:
                self.note_open(attempt.origin)
            elif attempt.failed:
                # Another address may be all that tells our own network's fault from an outage.
                self._rounds_to_trial = 0
                attempt = attempt._replace(address_worked=attempt.origin in self._worked)
            noted.append(attempt)
        return noted

    def _sort(self) -> None:
        self._worked = tuple({endpoint.origin for endpoint in self._planned}.intersection(self._worked))
        closed = [
            endpoint
            for endpoint in self._planned
            if endpoint.optional and endpoint.origin not in self._worked
        ]
        origins = {endpoint.origin for endpoint in closed}
        usable = tuple(
            endpoint for endpoint in self._planned if not (endpoint.optional and endpoint.origin in origins)
        )
        # The rota starts afresh for a new tuple.
        self._usable = self._usable if usable == self._usable else usable
        plainest: dict[str, Endpoint] = {}
        for endpoint in sorted(closed, key=lambda endpoint: bool(endpoint.published or endpoint.model)):
            plainest.setdefault(endpoint.origin, endpoint)
        self._closed = tuple(plainest.values())
