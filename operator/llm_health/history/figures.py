"""What a model's counts come to, and which percentages they can bear."""

from typing import NamedTuple

from llm_health.history.scope import Who
from llm_health.state.losses import Share

# With less of the time, a percentage would speak for time that nobody saw.
LEAST_SEEN = 0.5
_LEAST_REQUESTS = 20


class Model(NamedTuple):
    who: Who
    # For each part of the time, the share of it in which the model was proved up or down.
    parts: tuple[float, ...]
    # Of the verified time. Silenced time is in none of these.
    up: float | None
    # The share of the time in which it was verified and not silenced, if it ever was silenced.
    unsilenced: float | None
    probes: Share
    users: Share
    # The share of the time in which its engines counted users' requests.
    users_seen: float
    objective: float | None
    # The value of the label that the report is grouped by.
    team: str = ""

    @property
    def verified(self) -> float:
        return sum(self.parts) / len(self.parts)

    @property
    def judged(self) -> float:
        return self.verified if self.unsilenced is None else self.unsilenced

    @property
    def availability(self) -> float | None:
        return self.up if self.judged >= LEAST_SEEN else None

    @property
    def source(self) -> str:
        """Engines never count a request that hangs or that the gateway loses, so probes can overrule them."""
        seen = self.users_seen >= LEAST_SEEN or self.verified < LEAST_SEEN
        has_users = seen and self.users.sent >= _LEAST_REQUESTS
        return "users" if has_users and self.users.rate >= self.probes.rate else "probes"

    @property
    def requests(self) -> Share:
        return self.users if self.source == "users" else self.probes

    @property
    def success(self) -> float | None:
        """A model that is down because it does not run gets no request, and so fails none."""
        silenced = self.verified - self.judged
        seen = self.users_seen - silenced if self.source == "users" else self.judged
        if seen < LEAST_SEEN or self.requests.sent < _LEAST_REQUESTS:
            return None
        return min(1 - self.requests.rate, 1 if self.availability is None else self.availability)

    @property
    def budget_left(self) -> float | None:
        if self.success is None or self.objective is None or self.objective >= 1:
            return None
        return 1 - (1 - self.success) / (1 - self.objective)
