"""What the rounds through a target's route have shown."""

from typing import NamedTuple

from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Certificate, Endpoint, EndpointClass, Outcome, Round
from llm_health.settings import Probe
from llm_health.state.debounce import Debounce
from llm_health.state.losses import Losses, Sample, Share
from llm_health.state.recurrence import Recurrence

# Enough for every address to have had its turn.
_CERTIFICATE_ROUNDS = 10
# So many failed rounds in a row are not the bad luck of meeting one hung replica among working ones.
_BEYOND_BAD_LUCK = 12


class Seen(NamedTuple):
    """An endpoint's latest result."""

    at: float
    failed: bool
    wants_token: bool
    # When it last passed, if ever.
    passed_at: float
    # Its result before this one was a failure.
    had_failed: bool = False


class Timing(NamedTuple):
    """Seconds to the first token, through the route and directly, and to the route's model list."""

    route: float
    engine: float | None = None
    listing: float | None = None


class RouteRecord:
    def __init__(self) -> None:
        # Some endpoint fails; all do; the first token is late; a credential that worked is refused.
        self.some_fail, self.all_fail, self.slow, self.locked_out = (
            Debounce(),
            Debounce(),
            Debounce(),
            Debounce(),
        )
        # All that come as its clients do are lost, though another way in may work.
        self.lost = Debounce()
        self.losses, self.recurrence = Losses(), Recurrence()
        self.last: Round | None = None
        self.last_failing: Round | None = None
        self.rounds = 0
        self._sampled = 0.0
        self.endpoints: dict[Endpoint, Seen] = {}
        # Those that have been asked, and have yet to answer.
        self.unanswered: list[Endpoint] = []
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
        # Of the latest round, and of the latest that generated.
        self.first_token: float | None = None
        self.usual_first_token = 0.0
        self._throttled = False
        self._answered = 0.0
        # The one that ends first, and for how many rounds it has not been met.
        self.certificate: Certificate | None = None
        self._certificate_age = 0

    @property
    def confirming(self) -> bool:
        return self.some_fail.confirming or self.all_fail.confirming or self.locked_out.confirming

    @property
    def needs_retry(self) -> bool:
        """To try again sooner is no cure for a fault of our own."""
        return self.confirming and not (self.doubt and self.doubt.reason is Reason.PROBE_IMPAIRED)

    @property
    def steady(self) -> bool:
        return not (self.confirming or self.some_fail.open or self.slow.open or self.flaky)

    @property
    def open_failure(self) -> Round | None:
        """The latest round that failed, for as long as the route counts as broken or flaky."""
        return self.last_failing if self.some_fail.open or self.flaky else None

    @property
    def beyond_bad_luck(self) -> bool:
        return self.recurrence.rounds >= _BEYOND_BAD_LUCK

    @property
    def flaky(self) -> bool:
        return bool(self.losses.since) or self.recurrence.open

    def note_endpoints(self, round_: Round) -> None:
        self.rounds += 1
        for attempt in round_.attempts:
            if endpoint := attempt.endpoint:
                before = self.endpoints.get(endpoint)
                passed_at = round_.at if attempt.passed else before.passed_at if before else 0
                had_failed = before is not None and before.failed
                # A rate limit hides neither a failure nor a success.
                failed = had_failed if attempt.reason is Reason.PROBE_THROTTLED else attempt.failed
                self.endpoints[endpoint] = Seen(round_.at, failed, attempt.wants_token, passed_at, had_failed)

    def add(self, round_: Round, settings: Probe, slow: Timing | None) -> None:
        """`slow` is the round's timing, if that was too slow."""
        if self._is_a_passing_429(round_):
            return
        self.last, attempts, threshold = round_, round_.attempts, settings.failure_threshold
        if self.steady and not self.slow.confirming:
            self.troubled_since = round_.at
        generated = [attempt for attempt in attempts if attempt.generated]
        self.first_token = max((attempt.first_token or 0 for attempt in generated), default=None)
        self._note_certificates([attempt.certificate for attempt in attempts if attempt.certificate])
        self._note_doubt(round_, threshold)
        if generated:
            self._note_output(generated, round_.at, slow, threshold)

        failed, sample = failures(round_), self._sample(round_)
        threshold = self.losses.rounds_to_confirm(threshold, sample.requests.sent)
        if sample.requests.sent:
            self.losses.add(sample, settings.interval)
            self.lost.note(sample.requests.rate == 1, round_.at, threshold)
        if not failed and self.doubt and not self._refusal_clears(round_):
            # Neither a fault of our own nor a rate limit says anything of the route.
            if self.doubt.reason not in (Reason.PROBE_IMPAIRED, Reason.PROBE_THROTTLED):
                self.some_fail.streak = self.all_fail.streak = 0
            return
        if failed:
            self.last_failing = round_
        elif not generated:
            self.proven = False
        # Endpoints that fail by turns are flaky, and none of them is broken.
        if (
            self.some_fail.confirming
            and failed
            and successes(round_)
            and not any(map(self._had_failed, failed))
        ):
            self.some_fail.streak = 0
        self.some_fail.note(
            bool(failed), round_.at, self.losses.rounds_to_confirm(settings.failure_threshold, 1)
        )
        # Where requests fail at random, one that auth refuses was as likely to fail as the rest.
        by_chance = bool(self.losses.since) and 0 < sample.requests.rate < 1
        outage = bool(failed) and is_outage(round_) and not by_chance
        serves = not failed or bool(successes(round_)) or _may_serve_others(round_) or by_chance
        self._note_outage(outage, serves, round_.at, threshold)
        self.recurrence.add(outage or sample.requests.rate == 1, round_.at, settings.interval, threshold - 1)

    def _note_output(self, generated: list[Attempt], at: float, slow: Timing | None, threshold: int) -> None:
        self.proven = self.ever_generated = True
        self.usual_first_token = self.first_token or 0
        self.token_worked = any(attempt.with_token for attempt in generated)
        # One stall delays every round that overlaps it.
        if not slow or at >= self._answered:
            self.slow.note(bool(slow), at, threshold)
            self.last_slow, self._answered = slow or self.last_slow, at + self.usual_first_token

    def _note_outage(self, outage: bool, serves: bool, at: float, threshold: int) -> None:
        # It served a request between two that failed, so it loses many, and not all.
        if outage and self.all_fail.open and self.all_fail.streak:
            self.all_fail = Debounce()
        if outage or serves:
            self.all_fail.note(outage, at, threshold)
        else:
            self.all_fail.streak = 0
        if self.all_fail.open and not self.some_fail.open:
            self.some_fail.open, self.some_fail.streak = True, 0

    def _is_a_passing_429(self, round_: Round) -> bool:
        """A busy rate limit turns away a request now and then. The first one changes nothing."""
        was_throttled = self._throttled
        main = [attempt for attempt in round_.attempts if not _is_secondary_probe(attempt)] or round_.attempts
        self._throttled = all(attempt.reason is Reason.PROBE_THROTTLED for attempt in main)
        return self._throttled and not (was_throttled or not self.last or any(a.retry_after for a in main))

    def _had_failed(self, attempt: Attempt) -> bool:
        seen = self.endpoints.get(attempt.endpoint) if attempt.endpoint else None
        return seen is not None and seen.had_failed

    def _sample(self, round_: Round) -> Sample:
        """Of the requests that came as clients do. One that auth refuses has passed the gateway."""
        main = [
            a for a in round_.attempts if not _is_secondary_probe(a) and (a.passed or a.failed or a.shut_out)
        ]
        routed = [attempt for attempt in main if not attempt.is_by(EndpointClass.SERVICE)] or main
        routed = [] if round_.only_public_is_silent else routed
        requests = Share(sum(attempt.failed for attempt in routed), len(routed))
        fresh = Share.of(Share(attempt.failed, 1) for attempt in routed if not self._had_failed(attempt))
        # Behind auth, the route's requests and the engine's make up one request of a client's.
        if round_.engines:
            lost = round_.engines[0].attempt.failed
            requests, fresh = (Share(1 if lost else each.rate, 1) for each in (requests, fresh))
        samples = self.losses.samples
        goes_on = samples and samples[-1].requests.rate == 1
        pods = tuple(check for check in round_.pods if check.attempt.passed or check.attempt.failed)
        listing = (
            round_.listing if round_.listing and (round_.listing.passed or round_.listing.failed) else None
        )
        return Sample(round_.at, requests, Share() if goes_on else fresh, pods, listing)

    def take_sample(self, at: float, interval: float) -> bool:
        """Whether a round counts for the objective. Quick retries would count one failure thrice."""
        if at - self._sampled < interval * 2 / 3:
            return False
        self._sampled = at
        return True

    def ignore(self, round_: Round) -> None:
        """A failure that is expected for now. It counts for nothing, and proves nothing either."""
        self.last, self.proven, self.first_token, self.doubt = round_, False, None, None
        self.some_fail.streak = self.all_fail.streak = 0

    def forget_flakiness(self) -> None:
        self.losses, self.recurrence = Losses(), Recurrence()

    def _note_certificates(self, all_met: list[Certificate]) -> None:
        """Addresses take turns, so a later certificate may be another host's, and no renewal."""
        if not (met := min(all_met, key=lambda certificate: certificate.not_after, default=None)):
            return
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


def is_outage(round_: Round) -> bool:
    main_failed = any(not _is_secondary_probe(attempt) for attempt in failures(round_))
    # The request that our own stall spoiled may be the one that works.
    spoiled = any(attempt.reason is Reason.PROBE_IMPAIRED for attempt in round_.attempts)
    return main_failed and not (successes(round_) or spoiled or _may_serve_others(round_))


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
