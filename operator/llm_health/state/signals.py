"""What rounds show beside success and failure: delays, certificates, and that they prove nothing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from llm_health.model.findings import Layer, Reason
from llm_health.model.probing import Attempt, Certificate, Round
from llm_health.model.signatures import Sign
from llm_health.state.debounce import Debounce

# Enough for every address to have had its turn.
_CERTIFICATE_ROUNDS = 10


class Timing(NamedTuple):
    """Seconds to the first token, through the route and directly, and to the route's model list."""

    route: float = 0
    engine: float | None = None
    listing: float | None = None


@dataclass(slots=True)
class Latency:
    slow: Debounce = field(default_factory=Debounce)
    last_slow: Timing = Timing()  # noqa: RUF009
    # Of the latest round, and of the latest that generated.
    first_token: float | None = None
    usual: float = 0
    _answered: float = 0

    def add(self, round_: Round, slow: Timing | None, threshold: int) -> None:
        self.first_token = max((a.first_token or 0 for a in round_.attempts if a.generated), default=None)
        if self.first_token is None:
            return
        self.usual = self.first_token
        # One stall delays every round that overlaps it.
        if not slow or round_.at >= self._answered:
            self.slow.note(bool(slow), round_.at, threshold)
            self.last_slow, self._answered = slow or self.last_slow, round_.at + self.usual


@dataclass(slots=True)
class Certificates:
    first_to_end: Certificate | None = None
    _rounds_unmet: int = 0

    def add(self, round_: Round) -> None:
        """Addresses take turns, so a later certificate may be another host's, and no renewal."""
        all_met = filter(None, (attempt.certificate for attempt in round_.attempts))
        if not (met := min(all_met, key=lambda certificate: certificate.not_after, default=None)):
            return
        self._rounds_unmet += 1
        if met.not_after <= (self.first_to_end or met).not_after or self._rounds_unmet > _CERTIFICATE_ROUNDS:
            self.first_to_end, self._rounds_unmet = met, 0


@dataclass(slots=True)
class Inconclusive:
    """The run of rounds that prove nothing, for one reason."""

    attempt: Attempt | None = None
    since: float = 0
    rounds: int = 0
    # A credential that worked is refused.
    locked_out: Debounce = field(default_factory=Debounce)

    @property
    def reason(self) -> Reason | None:
        return self.attempt.reason if self.attempt else None

    @property
    def is_hindered(self) -> bool:
        """By a rate limit or a fault of our own, neither of which says anything of the route."""
        return self.reason in (Reason.PROBE_THROTTLED, Reason.PROBE_IMPAIRED)

    def add(self, round_: Round, token_worked: bool, threshold: int) -> None:
        before, first = self.reason, round_.main[0]
        self.attempt = None if any(attempt.conclusive for attempt in round_.main) else first
        if self.reason is not before:
            self.since, self.rounds = round_.at, 0
        self.rounds += 1
        # A token that we could not renew was not refused.
        ours = token_worked and (self.locked_out.open or first.with_token)
        self.locked_out.note(ours and self.reason is Reason.PROBE_UNAUTHORIZED, round_.at, threshold)


@dataclass(slots=True)
class Denial:
    """A route that let us in, or asked for a credential, has turned to 403."""

    confirmed: Debounce = field(default_factory=Debounce)
    attempt: Attempt | None = None
    # How it last answered a request that had no credential: 200, or 401 to ask for one.
    keyless: int = 0
    # A request with one got past its auth, even if it failed beyond.
    took_token: bool = False

    def add(self, round_: Round, token_worked: bool, threshold: int) -> None:
        routed = [each for each in round_.main if not each.direct and (each.status or each.failed)]
        self.took_token |= token_worked
        for each in routed:
            self.took_token |= each.with_token and each.layer is Layer.PROVIDER
            if not each.with_token and (each.generated or each.status == 401):
                self.keyless = 200 if each.generated else 401
        if routed:
            denied = all(map(self._is_news, routed))
            self.attempt = routed[0] if denied else self.attempt
            self.confirmed.note(denied, round_.at, threshold)

    def _is_news(self, attempt: Attempt) -> bool:
        """A token that never worked may only lack its role, as when auth has just been turned on."""
        by_mesh = attempt.sign is Sign.MESH_DENIES and self.keyless == 200
        was_let_in = (self.took_token or by_mesh) if attempt.with_token else self.keyless
        return bool(was_let_in) and attempt.status == 403 and not (attempt.failed or attempt.from_provider)
