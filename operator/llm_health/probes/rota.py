"""Which endpoints to try this time: one of each class, in turn, staying on one that fails."""

from collections.abc import Iterable

from llm_health.model.probing import Attempt, Endpoint, EndpointClass

_RECENT_FAILURES = 4


class Rota:
    __slots__ = ("_by_class", "_endpoints", "_failing", "_open", "_recent", "_turns")

    def __init__(self) -> None:
        self._endpoints: tuple[Endpoint, ...] = ()
        self._by_class: dict[EndpointClass, list[Endpoint]] = {}
        self._turns: dict[EndpointClass, int] = {}
        self._failing: dict[EndpointClass, Endpoint] = {}
        # The path that last let a request through.
        self._open: Endpoint | None = None
        # The latest endpoints to fail that have not worked since, the newest last.
        self._recent: tuple[Endpoint, ...] = ()

    def choose(self, endpoints: tuple[Endpoint, ...]) -> list[Endpoint]:
        if endpoints is not self._endpoints:
            self._endpoints, self._by_class = endpoints, {}
            for endpoint in endpoints:
                self._by_class.setdefault(endpoint.endpoint_class, []).append(endpoint)
        chosen = []
        for endpoint_class, members in self._by_class.items():
            failing = self._failing.get(endpoint_class)
            if failing and failing in members:
                chosen.append(failing)
                # One more tells a broken endpoint from a broken model. The least alike tells it soonest.
                others = (endpoint for endpoint in members if endpoint != failing)
                members = sorted(others, key=lambda endpoint: endpoint.internal == failing.internal)
            if members:
                chosen.append(members[self._turns.get(endpoint_class, 0) % len(members)])
        return chosen

    def likeliest_to_work(self, endpoints: list[Endpoint]) -> Endpoint:
        """The least like those that have just failed, so that one broken endpoint is no outage."""

        def likeness(endpoint: Endpoint) -> tuple[int, ...]:
            def latest(alike: Iterable[bool]) -> int:
                return max((age for age, same in enumerate(alike, start=1) if same), default=0)

            return (
                endpoint.endpoint_class in (EndpointClass.LISTING, EndpointClass.ADAPTER),
                latest(other.endpoint_class is endpoint.endpoint_class for other in self._recent),
                latest(other.origin == endpoint.origin for other in self._recent),
                latest(other == endpoint for other in self._recent),
            )

        return min(endpoints, key=likeness)

    def instead_of(self, refused: Attempt) -> Endpoint | None:
        """The path to try when another is closed to us."""
        if not refused.is_by(EndpointClass.PATH):
            return None
        paths = self._by_class[EndpointClass.PATH]
        # With no path open to us, a refusal is the best sign that an address works.
        if not self._open and refused.wants_token and paths[0] == self._failing.get(EndpointClass.PATH):
            return None
        other = self._open if self._open in paths else paths[0]
        return None if other == refused.endpoint else other

    def note(self, attempts: Iterable[Attempt]) -> None:
        results = {attempt.endpoint: attempt for attempt in attempts if attempt.endpoint}
        earlier = (endpoint for endpoint in self._recent if endpoint not in results)
        self._recent = (*earlier, *(endpoint for endpoint in results if results[endpoint].failed))[
            -_RECENT_FAILURES:
        ]
        for endpoint_class in self._by_class:
            if not (tried := [endpoint for endpoint in results if endpoint.endpoint_class is endpoint_class]):
                continue
            if endpoint_class is EndpointClass.PATH:
                self._open = next((endpoint for endpoint in tried if results[endpoint].passed), self._open)
            failing = next((endpoint for endpoint in tried if results[endpoint].failed), None)
            if not failing:
                self._failing.pop(endpoint_class, None)
            elif self._failing.get(endpoint_class) != failing:
                self._failing[endpoint_class], self._turns[endpoint_class] = failing, 0
                continue
            # While one fails, keep to another that works, or the state would swing with the turn.
            found_one = failing and any(
                results[endpoint].passed or results[endpoint].wants_token for endpoint in tried
            )
            if not found_one or endpoint_class is EndpointClass.ADAPTER:
                self._turns[endpoint_class] = self._turns.get(endpoint_class, 0) + 1
