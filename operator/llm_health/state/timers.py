"""How long symptoms have lasted."""


class SymptomTimers:
    """When each symptom began. One that is not mentioned for a whole pass has ended."""

    __slots__ = ("_previous", "_running")

    def __init__(self) -> None:
        self._previous: dict[object, float] = {}
        self._running: dict[object, float] = {}

    def new_pass(self) -> None:
        self._previous, self._running = self._running, {}

    def since(self, symptom: object, now: float, proof: float | None = None) -> float:
        """`proof` is a timestamp of the object's own at which the symptom was already there."""
        began = min(self._running.get(symptom) or self._previous.get(symptom, now), proof or now)
        self._running[symptom] = began
        return began

    def keep_all(self) -> None:
        """For a pass that was cut short, and so ended nothing."""
        self._running = self._previous | self._running

    def __contains__(self, symptom: object) -> bool:
        return symptom in self._previous

    def __bool__(self) -> bool:
        return bool(self._running)
