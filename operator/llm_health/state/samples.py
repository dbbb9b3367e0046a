"""How many requests in a row a gate has seen a target serve."""

from dataclasses import dataclass, field

from llm_health.model.probing import Attempt, Endpoint

# After so many runs have broken, the target loses requests.
_MOST_BROKEN_RUNS = 3


@dataclass
class Samples:
    wanted: int
    in_a_row: int = 0
    sent: int = 0
    failures: list[Attempt] = field(default_factory=list)
    first_failed: float = 0
    broken_runs: int = 0
    # When its pods had last changed as the run began.
    pods_changed: float = 0
    # The addresses that have passed one, and until when those that gave 429 are left alone.
    served: set[Endpoint] = field(default_factory=set)
    throttled: dict[Endpoint, float] = field(default_factory=dict)
    turn: int = 0

    @property
    def needed(self) -> int:
        """Each run that breaks makes the next one longer, so that to try again gains little by luck."""
        return self.wanted * (1 + self.broken_runs)

    @property
    def done(self) -> bool:
        return self.in_a_row >= self.needed

    def follow(self, pods_changed: float) -> None:
        if pods_changed != self.pods_changed:
            self.pods_changed, self.in_a_row = pods_changed, 0

    def end_run(self, attempts: list[Attempt], passed: int, now: float) -> None:
        self.sent += len(attempts)
        self.in_a_row += passed
        if failed := [attempt for attempt in attempts if attempt.failed]:
            self.failures += failed
            self.in_a_row, self.broken_runs = 0, self.broken_runs + 1
            self.first_failed = self.first_failed or now

    def is_hopeless(self, now: float, patience: float) -> bool:
        """A gateway may need a little time to catch up with new pods."""
        return not self.done and self.broken_runs >= _MOST_BROKEN_RUNS and now - self.first_failed >= patience
