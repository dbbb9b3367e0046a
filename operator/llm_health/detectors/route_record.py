"""What the rounds through a target's route have shown."""

from typing import NamedTuple

from llm_health.detectors.latch import Latch
from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Certificate, Endpoint, EndpointClass, Outcome, Round
from llm_health.settings import Probe

WINDOW = 20
# So many outages within so many seconds page, until half that time has passed without one.
OUTAGES_THAT_RECUR, RECUR_WITHIN = 3, 720
# Enough for every address to have had its turn.
_CERTIFICATE_ROUNDS = 10


class Seen(NamedTuple):
    """An endpoint's latest result."""

    at: float
    failed: bool
    wants_token: bool
    # When it last passed, if ever.
    passed_at: float


class Timing(NamedTuple):
    """Seconds to the first token, through the route and directly, and to the route's model list."""

    route: float
    engine: float | None = None
    listing: float | None = None


class RouteRecord:
    def __init__(self) -> None:
        # Some endpoint fails; all do; the first token is late; a credential that worked is refused.
        self.broken, self.dead, self.slow, self.locked_out = Latch(), Latch(), Latch(), Latch()
        self.flaky_since: float | None = None
        self.last: Round | None = None
        self.last_failing: Round | None = None
        self.rounds = 0
        # When the outage that goes on began, and when each of the latest ones ended.
        self._outage_began: float | None = None
        self.outages_ended: tuple[float, ...] = ()
        self.recurring = False
        self._sampled = 0.0
        self.endpoints: dict[Endpoint, Seen] = {}
        # When it last stopped being calm. What was seen before that explains nothing.
        self.troubled_since = 0.0
        self.last_slow = Timing(0)
        # Whether the latest round that settled the matter generated output.
        self.proven = False
        self.ever_generated = False
        self.token_worked = False
        self.doubt: Attempt | None = None
        self.doubt_since = 0.0
        self.doubt_rounds = 0
        self.first_token: float | None = None
        # The one that ends first, and for how many rounds it has not been met.
        self.certificate: Certificate | None = None
        self._certificate_age = 0
        # The latest rounds, newest last: "x" failed, "." did not, and "?" proved nothing.
        self.window = ""

    @property
    def confirming(self) -> bool:
        return self.broken.confirming or self.dead.confirming or self.locked_out.confirming

    @property
    def needs_retry(self) -> bool:
        """To try again sooner is no cure for a fault of our own."""
        return self.confirming and not (self.doubt and self.doubt.reason is Reason.PROBE_IMPAIRED)

    @property
    def calm(self) -> bool:
        return not (self.confirming or self.broken.open or self.slow.open or self.flaky_since)

    @property
    def open_failure(self) -> Round | None:
        """The latest round that failed, for as long as the route counts as broken or flaky."""
        return self.last_failing if self.broken.open or self.flaky_since else None

    @property
    def nearly_flaky(self) -> bool:
        """One more failure would make it so."""
        return not self.flaky_since and _is_flaky((self.window + "x")[-WINDOW:])

    def note_endpoints(self, round_: Round) -> None:
        self.rounds += 1
        for attempt in round_.attempts:
            if endpoint := attempt.endpoint:
                before = self.endpoints.get(endpoint)
                passed_at = round_.at if attempt.passed else before.passed_at if before else 0
                self.endpoints[endpoint] = Seen(round_.at, attempt.failed, attempt.wants_token, passed_at)

    def add(self, round_: Round, settings: Probe, slow: Timing | None) -> None:
        """`slow` is the round's timing, if that was too slow."""
        self.last, attempts, threshold = round_, round_.attempts, settings.failure_threshold
        if self.calm and not self.slow.confirming:
            self.troubled_since = round_.at
        generated = [attempt for attempt in attempts if attempt.generated]
        self.first_token = max((attempt.first_token or 0 for attempt in generated), default=None)
        if certificates := [attempt.certificate for attempt in attempts if attempt.certificate]:
            self._note_certificate(min(certificates, key=lambda certificate: certificate.not_after))
        self._note_doubt(round_, threshold)
        if generated:
            self.proven = self.ever_generated = True
            self.token_worked = any(attempt.with_token for attempt in generated)
            self.slow.note(bool(slow), round_.at, threshold)
            self.last_slow = slow or self.last_slow

        failed = failures(round_)
        if not failed and self.doubt and not self._refusal_clears(round_):
            self._note_no_news(self.doubt, round_.at)
            return
        if failed:
            self.last_failing = round_
        elif not generated:
            self.proven = False
        self.broken.note(bool(failed), round_.at, threshold)
        outage = bool(failed) and is_outage(round_)
        if outage or not failed or successes(round_) or _may_serve_others(round_):
            self.dead.note(outage, round_.at, threshold)
        else:
            self.dead.streak = 0
        self._note_outage(outage, round_.at, settings.interval)
        self._note_flakiness("x" if failed else ".", round_.at)

    def take_sample(self, at: float, interval: float) -> bool:
        """Whether a round counts for the objective. Quick retries would count one failure thrice."""
        if at - self._sampled < interval * 2 / 3:
            return False
        self._sampled = at
        return True

    def _note_outage(self, outage: bool, at: float, interval: float) -> None:
        """Each may be too short to page, and together they lose users many requests."""
        began, self._outage_began = self._outage_began, (self._outage_began or at) if outage else None
        # Slower probes take longer to see as many.
        ended, within = self.outages_ended, max(RECUR_WITHIN, 24 * interval)
        # One lost request is no outage, however long it hung.
        if began and not outage and self.window.endswith("xx") and at - began >= interval / 2:
            ended = self.outages_ended = (*ended, at)[-OUTAGES_THAT_RECUR:]
            self.recurring |= len(ended) == OUTAGES_THAT_RECUR and at - ended[0] <= within
        if self.recurring and not outage and at - ended[-1] > within / 2:
            self.recurring, self.outages_ended = False, ()

    def _note_no_news(self, doubt: Attempt, at: float) -> None:
        # A fault of our own is no reply, and interrupts nothing.
        if doubt.reason is Reason.PROBE_IMPAIRED:
            return
        self.broken.streak = self.dead.streak = 0
        # Failures that only refusals keep apart must add up to something, but one outage stays one.
        if self.window.endswith("x") and not self.broken.open:
            self._note_flakiness("?", at)

    def excuse(self, round_: Round) -> None:
        """A failure that is expected for now. It counts for nothing, and proves nothing either."""
        self.last, self.proven, self.first_token, self.doubt = round_, False, None, None
        self.broken.streak = self.dead.streak = 0

    def forget_flakiness(self) -> None:
        self.window, self.flaky_since, self.recurring, self.outages_ended = "", None, False, ()

    def _note_certificate(self, met: Certificate) -> None:
        """Addresses take turns, so a later certificate may be another host's, and no renewal."""
        self._certificate_age += 1
        held = self.certificate
        if not held or met.not_after <= held.not_after or self._certificate_age > _CERTIFICATE_ROUNDS:
            self.certificate, self._certificate_age = met, 0

    def _note_doubt(self, round_: Round, threshold: int) -> None:
        main = [attempt for attempt in round_.attempts if not _is_secondary_probe(attempt)] or round_.attempts
        doubt = main[0] if all(attempt.outcome is Outcome.INCONCLUSIVE for attempt in main) else None
        if doubt and not (self.doubt and self.doubt.reason is doubt.reason):
            self.doubt_since, self.doubt_rounds = round_.at, 0
        self.doubt, self.doubt_rounds = doubt, self.doubt_rounds + 1
        refused = doubt is not None and doubt.reason is Reason.PROBE_UNAUTHORIZED
        # A token that we could not renew was not refused.
        ours = self.token_worked and (self.locked_out.open or (doubt is not None and doubt.with_token))
        self.locked_out.note(refused and ours, round_.at, threshold)
        if doubt:
            self.proven = False

    def _refusal_clears(self, round_: Round) -> bool:
        """Where we have never got past auth, a refusal is all that a healthy route ever gives us."""
        if not round_.engines:
            # With no engine to ask, as for an external model, an unknown CA is as far as we ever get.
            return not self.ever_generated and all(
                a.reason is Reason.PROBE_UNTRUSTED for a in round_.attempts
            )
        engine_failed = self.last_failing is not None and bool(self.last_failing.engines)
        if any(engine.attempt.passed for engine in round_.engines):
            return engine_failed or not self.ever_generated
        unreached = not any(engine.attempt.status for engine in round_.engines)
        return unreached and self.last_failing is not None and not (engine_failed or self.ever_generated)

    def _note_flakiness(self, mark: str, at: float) -> None:
        self.window = (self.window + mark)[-WINDOW:]
        if _is_flaky(self.window) or self.recurring:
            self.flaky_since = self.flaky_since or at
        # Closing sooner would reopen it with the very next failure.
        elif _outages(self.window) < 2:
            self.flaky_since = None


def _outages(window: str) -> int:
    return len(window.replace(".", " ").replace("?", " ").split())


def _is_flaky(window: str) -> bool:
    return _outages(window) >= 3 and window.count("x") * 5 >= WINDOW


def is_outage(round_: Round) -> bool:
    main_failed = any(not _is_secondary_probe(attempt) for attempt in failures(round_))
    return main_failed and not successes(round_) and not _may_serve_others(round_)


def _may_serve_others(round_: Round) -> bool:
    engine_fails = any(engine.attempt.failed for engine in round_.engines)
    return round_.only_public_is_silent or (round_.may_serve_elsewhere and not engine_fails)


def _is_secondary_probe(attempt: Attempt) -> bool:
    """One that fails says nothing of the model as a whole."""
    return attempt.is_by(EndpointClass.LISTING, EndpointClass.ADAPTER)


def failures(round_: Round) -> list[Attempt]:
    """The most telling first: an address that was always broken must not hide what broke just now."""
    failed = [a for a in (*round_.attempts, *(engine.attempt for engine in round_.engines)) if a.failed]
    return sorted(failed, key=lambda a: (_is_secondary_probe(a), not a.address_worked, a.never_connected))


def tally(round_: Round) -> tuple[int, int]:
    """How many of the requests for output got it, and how many failed."""
    asked = [
        a
        for a in (*round_.attempts, *(check.attempt for check in round_.engines))
        if not _is_secondary_probe(a)
    ]
    return sum(attempt.passed for attempt in asked), sum(attempt.failed for attempt in asked)


def successes(round_: Round) -> list[Attempt]:
    """A model list that answers beside completions that hang is no endpoint that works."""
    return [a for a in round_.attempts if a.passed and not a.is_by(EndpointClass.LISTING)]
