"""What the rounds through a target's route have shown."""

from typing import NamedTuple

from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Endpoint, EndpointClass, Round
from llm_health.settings import Probe
from llm_health.state.debounce import Debounce
from llm_health.state.losses import Losses, Sample, Share
from llm_health.state.recurrence import Recurrence
from llm_health.state.signals import Certificates, Denial, Inconclusive, Latency, Timing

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


class RouteRecord:
    def __init__(self) -> None:
        # Of its endpoints. `lost` is for those that its clients use, though another way in may work.
        self.some_fail, self.all_fail, self.lost = Debounce(), Debounce(), Debounce()
        self.losses, self.recurrence = Losses(), Recurrence()
        self.latency, self.certificates, self.inconclusive = Latency(), Certificates(), Inconclusive()
        self.denial = Denial()
        self.last: Round | None = None
        self.last_failing: Round | None = None
        # Of the latest outage that lasted for more than a round.
        self.outage_failure: Attempt | None = None
        self.rounds = 0
        self.endpoints: dict[Endpoint, Seen] = {}
        # Those that want a credential, a right or a CA that we lack.
        self.closed: dict[Endpoint, Reason] = {}
        # Those that have been asked, and have yet to answer.
        self.unanswered: list[Endpoint] = []
        # When it last stopped being steady. What was seen before that explains nothing.
        self.troubled_since = 0.0
        # `proven` is whether the latest round that settled the matter generated output.
        self.proven = self.ever_generated = self.token_worked = False
        self._sampled, self._throttled, self._shut_out = 0.0, False, False

    @property
    def confirming(self) -> bool:
        each = (self.some_fail, self.all_fail, self.inconclusive.locked_out, self.denial.confirmed)
        return any(debounce.confirming for debounce in each)

    @property
    def steady(self) -> bool:
        is_open = self.some_fail.open or self.latency.slow.open or self.denial.confirmed.open
        return not (self.confirming or is_open or self.flaky)

    @property
    def last_failure(self) -> Attempt | None:
        return self.last_failing.failures[0] if self.last_failing else None

    @property
    def open_failure(self) -> Attempt | None:
        """The latest, for as long as the route counts as failing or flaky."""
        return self.last_failure if self.some_fail.open or self.flaky else None

    @property
    def beyond_bad_luck(self) -> bool:
        return self.recurrence.rounds >= _BEYOND_BAD_LUCK

    @property
    def flaky(self) -> bool:
        return bool(self.losses.since) or self.recurrence.open

    def note_access(self, endpoint: Endpoint, attempt: Attempt) -> None:
        if attempt.shut_out and attempt.reason:
            self.closed[endpoint] = attempt.reason
        else:
            self.closed.pop(endpoint, None)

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
        self.last, threshold = round_, settings.failure_threshold
        if self.steady and not self.latency.slow.confirming:
            self.troubled_since = round_.at
        self.latency.add(round_, slow, threshold)
        self.certificates.add(round_)
        self.denial.add(round_, self.token_worked, threshold)
        self.inconclusive.add(round_, self.token_worked, threshold)
        if generated := [attempt for attempt in round_.attempts if attempt.generated]:
            self.proven = self.ever_generated = True
            self.token_worked = any(attempt.with_token for attempt in generated)
        elif self.inconclusive.attempt or not round_.failures:
            self.proven = False
        self._note_failures(round_, settings)

    def _note_failures(self, round_: Round, settings: Probe) -> None:
        failed, sample, at = round_.failures, self._sample(round_), round_.at
        threshold = self.losses.rounds_to_confirm(settings.failure_threshold, sample.requests.sent)
        if sample.requests.sent:
            self.losses.add(sample, settings.interval)
            self.lost.note(sample.requests.rate == 1, at, threshold)
        if failed:
            self.last_failing = round_
        elif self.inconclusive.attempt and not self._refusal_clears(round_):
            if not self.inconclusive.is_hindered:
                self.some_fail.streak = self.all_fail.streak = 0
            return
        # Endpoints that fail by turns are flaky, and none of them is broken.
        if self.some_fail.confirming and round_.successes and not any(map(self._had_failed, failed)):
            self.some_fail.streak = 0
        self.some_fail.note(bool(failed), at, self.losses.rounds_to_confirm(settings.failure_threshold, 1))
        # Where requests fail at random, one that auth refuses was as likely to fail as the rest.
        by_chance = bool(self.losses.since) and 0 < sample.requests.rate < 1
        outage = round_.is_outage and not by_chance
        self._note_outage(outage, not failed or by_chance or round_.serves_some, at, threshold)
        self.recurrence.add(outage or sample.requests.rate == 1, at, settings.interval, threshold - 1)
        if self.recurrence.rounds > 1:
            self.outage_failure = failed[0]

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
        main = round_.main
        self._throttled = all(attempt.reason is Reason.PROBE_THROTTLED for attempt in main)
        return self._throttled and not (was_throttled or not self.last or any(a.retry_after for a in main))

    def _had_failed(self, attempt: Attempt) -> bool:
        seen = self.endpoints.get(attempt.endpoint) if attempt.endpoint else None
        return seen is not None and seen.had_failed

    def _sample(self, round_: Round) -> Sample:
        """Of the requests that came as clients do. One that auth refuses has passed the gateway."""
        main = [a for a in round_.attempts if not a.is_secondary and (a.conclusive or a.shut_out)]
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
        pods = tuple(check for check in round_.pods if check.attempt.conclusive)
        listing = round_.listing if round_.listing and round_.listing.conclusive else None
        fresh = Share() if goes_on else fresh
        return Sample(round_.at, requests, fresh, pods, listing, round_.failures[0] if fresh.failed else None)

    def take_sample(self, at: float, interval: float) -> bool:
        """Whether a round counts for the objective. Quick retries would count one failure thrice."""
        if at - self._sampled < interval * 2 / 3:
            return False
        self._sampled = at
        return True

    def count_for_objective(self, round_: Round) -> tuple[int, int]:
        """Those that passed and that failed. The engine answers for one that told us nothing."""
        main = [attempt for attempt in round_.attempts if not attempt.is_secondary]
        results = [round_.engines[0].attempt if round_.engines and not a.conclusive else a for a in main]
        passed, lost = sum(each.passed for each in results), sum(each.failed for each in results)
        # Where no success can be counted, a few failures would look like all requests.
        if passed or any(a.shut_out and not each.conclusive for a, each in zip(main, results, strict=True)):
            self._shut_out = not passed
        return (0, 0) if self._shut_out else (passed, lost)

    def ignore(self, round_: Round) -> None:
        """A failure that is expected for now. It counts for nothing, and proves nothing either."""
        self.last, self.proven = round_, False
        self.latency.first_token = self.inconclusive.attempt = None
        self.some_fail.streak = self.all_fail.streak = 0

    def forget_flakiness(self) -> None:
        self.losses, self.recurrence = Losses(), Recurrence()

    def _refusal_clears(self, round_: Round) -> bool:
        """Where we have never got past auth, a refusal is all that a healthy route ever gives us."""
        if not round_.engines:
            # With no engine to ask, an unknown CA or a refusal of our form is as far as we ever get.
            return not self.ever_generated and all(
                a.reason in (Reason.PROBE_UNTRUSTED, Reason.PROBE_UNSUPPORTED) for a in round_.attempts
            )
        engine_failed = self.last_failing is not None and bool(self.last_failing.engines)
        if any(engine.attempt.passed for engine in round_.engines):
            return engine_failed or not self.ever_generated
        unreached = not any(engine.attempt.status for engine in round_.engines)
        # One that we never connected to failed only by having no ready replica, and it has one again.
        was_reached = engine_failed and not (self.last_failure and self.last_failure.never_connected)
        return unreached and self.last_failing is not None and not (was_reached or self.ever_generated)
