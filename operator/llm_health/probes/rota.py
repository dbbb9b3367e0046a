"""Which ways in to try this time: one of each class, in turn, staying on one that fails."""

from collections.abc import Iterable

from llm_health.model.probing import Attempt, Way, WayClass

_RECENT_FAILURES = 4


class Rota:
    __slots__ = ("_by_class", "_failing", "_open", "_recent", "_turns", "_ways")

    def __init__(self) -> None:
        self._ways: tuple[Way, ...] = ()
        self._by_class: dict[WayClass, list[Way]] = {}
        self._turns: dict[WayClass, int] = {}
        self._failing: dict[WayClass, Way] = {}
        # The path that last let a request through.
        self._open: Way | None = None
        # The latest ways to fail that have not worked since, the newest last.
        self._recent: tuple[Way, ...] = ()

    def choose(self, ways: tuple[Way, ...]) -> list[Way]:
        if ways is not self._ways:
            self._ways, self._by_class = ways, {}
            for way in ways:
                self._by_class.setdefault(way.way_class, []).append(way)
        chosen = []
        for way_class, members in self._by_class.items():
            failing = self._failing.get(way_class)
            if failing and failing in members:
                chosen.append(failing)
                # One more tells a single broken way from a broken model. The least alike tells it soonest.
                others = (way for way in members if way != failing)
                members = sorted(others, key=lambda way: way.internal == failing.internal)
            if members:
                chosen.append(members[self._turns.get(way_class, 0) % len(members)])
        return chosen

    def likeliest_to_work(self, ways: list[Way]) -> Way:
        """The least like those that have just failed, so that one broken way does not pass for an outage."""

        def likeness(way: Way) -> tuple[int, ...]:
            def latest(alike: Iterable[bool]) -> int:
                return max((age for age, same in enumerate(alike, start=1) if same), default=0)

            return (
                way.way_class in (WayClass.LISTING, WayClass.ADAPTER),
                latest(other.way_class is way.way_class for other in self._recent),
                latest(other.origin == way.origin for other in self._recent),
                latest(other == way for other in self._recent),
            )

        return min(ways, key=likeness)

    def instead_of(self, refused: Attempt) -> Way | None:
        """The path to try when another is closed to us."""
        if not refused.is_by(WayClass.PATH):
            return None
        paths = self._by_class[WayClass.PATH]
        # With no path open to us, a refusal is the best sign that an address works.
        if not self._open and refused.wants_token and paths[0] == self._failing.get(WayClass.PATH):
            return None
        other = self._open if self._open in paths else paths[0]
        return None if other == refused.way else other

    def note(self, attempts: Iterable[Attempt]) -> None:
        results = {attempt.way: attempt for attempt in attempts if attempt.way}
        earlier = (way for way in self._recent if way not in results)
        self._recent = (*earlier, *(way for way in results if results[way].failed))[-_RECENT_FAILURES:]
        for way_class in self._by_class:
            if not (tried := [way for way in results if way.way_class is way_class]):
                continue
            if way_class is WayClass.PATH:
                self._open = next((way for way in tried if results[way].passed), self._open)
            failing = next((way for way in tried if results[way].failed), None)
            if not failing:
                self._failing.pop(way_class, None)
            elif self._failing.get(way_class) != failing:
                self._failing[way_class], self._turns[way_class] = failing, 0
                continue
            # While one fails, keep to another that works, or the state would swing with the turn.
            found_one = failing and any(results[way].passed or results[way].wants_token for way in tried)
            if not found_one or way_class is WayClass.ADAPTER:
                self._turns[way_class] = self._turns.get(way_class, 0) + 1
