"""The share of a route's recent requests that fail, and which hops fail with it.

One request proves little. Every threshold here says how unlikely the requests would be if all were well.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from llm_health.model.probing import Attempt, Diagnosis, Outcome, ReplicaCheck

# In probe intervals.
WINDOW = 20
# A healthy model may lose this share of its requests, and nobody is woken for less than the second.
ORDINARY, TOLERABLE = 0.01, 0.05
# To page, it must lose this share, and surely more than the second. The margin keeps a tolerable loss quiet.
MANY, _SOME = 0.2, 0.075
# Evidence is the logarithm of the odds against chance, so these are one in 3,000 and one in 400.
SURE, _LIKELY = 8, 6
# What is tried anew at every round needs more: one in 160,000.
_CERTAIN = 12
# After a failure we look closely for so many requests. Were a tenth failing, nearly always one of them would.
_LOOK_CLOSELY_FOR = 50
# To end a small loss, so many requests in a row must succeed. A large one takes fewer.
_CLEAN_TO_END = 150
_MOST_ROUNDS_TO_CONFIRM = 25
# A finding waits for its layer for at most so many rounds.
_MOST_ROUNDS_FOR_A_LAYER = 150


class Share(NamedTuple):
    failed: float = 0
    sent: float = 0

    @classmethod
    def of(cls, shares: Iterable["Share"]) -> "Share":
        return cls(*map(sum, zip(*shares, strict=True)))

    @property
    def rate(self) -> float:
        return self.failed / self.sent if self.sent else 0

    def _fit(self, rate: float) -> float:
        """The logarithm of its chance, if requests fail at that rate."""
        counts = ((self.failed, rate), (self.sent - self.failed, 1 - rate))
        return sum(count * math.log(chance) for count, chance in counts if count > 0)

    def evidence_above(self, rate: float) -> float:
        return self._fit(self.rate) - self._fit(rate) if self.rate > rate else 0

    def evidence_below(self, other: "Share") -> float:
        both = Share.of((self, other))
        apart = self._fit(self.rate) + other._fit(other.rate) - both._fit(both.rate)
        return apart if self.rate < other.rate else 0


class Sample(NamedTuple):
    """One round."""

    at: float
    requests: Share
    # Those that did not follow a failure of the same endpoint. One outage is one piece of news, however long.
    fresh: Share
    # What was asked at the same moment: pods, and the route for its model list.
    pods: tuple[ReplicaCheck, ...] = ()
    listing: Attempt | None = None
    # Of the fresh ones.
    failure: Attempt | None = None


class Losses:
    """It holds nothing while nothing fails."""

    __slots__ = ("_clean", "_heard", "_since_news", "diagnosis", "many", "samples", "since")

    def __init__(self) -> None:
        self.samples: tuple[Sample, ...] = ()
        # Since when it surely loses more than is ordinary, and whether it loses enough to page.
        self.since: float | None = None
        self.many = False
        # The last one that was clear about every hop that could be asked.
        self.diagnosis: Diagnosis | None = None
        # `_heard` is when a request last failed, or we recalled that some did.
        self._clean = self._since_news = self._heard = 0.0

    def recall(self, since: float, many: bool, now: float) -> None:
        """From before a restart. It must show again before an alert could fire for it."""
        self.since, self.many, self._heard = since, many, now

    @property
    def share(self) -> Share:
        return Share.of(sample.requests for sample in self.samples)

    @property
    def usual_failure(self) -> Attempt | None:
        """The latest of the commonest kind. An ordinary error in between must not move the blame."""
        kinds: dict[object, list[Attempt]] = defaultdict(list)
        for failure in filter(None, (sample.failure for sample in self.samples)):
            kinds[failure.reason, failure.status].append(failure)
        return max(kinds.values(), key=len)[-1] if kinds else None

    @property
    def before_the_engine(self) -> bool | None:
        """Whether the model list fails as the route does. False if a pod does, and None if neither shows."""
        pods = _share(check for sample in self.samples for check in sample.pods)
        if pods.failed > 1 and pods.rate >= self.share.rate / 3:
            return False
        return _is_at_fault(_share(_listings(self.samples)), self.share) or None

    @property
    def in_doubt(self) -> bool:
        """More requests would tell more."""
        return bool(self.since or (self.samples and self._since_news < _LOOK_CLOSELY_FOR))

    @property
    def is_partial(self) -> bool:
        """Where all fail, one look at each hop is enough."""
        return self.in_doubt and self.share.rate < 1

    def awaits_diagnosis(self, interval: float) -> bool:
        """The rounds that ask the hops too begin after the first failure, and may take a time-out."""
        rounds = sum(bool(sample.pods) for sample in self.samples)
        young = bool(self.samples) and self.samples[-1].at - self.samples[0].at < 2 * interval
        asking = young or any(sample.pods for sample in self.samples[-3:])
        # One that we remember from before a restart has waited already.
        is_new = any(sample.at == self.since for sample in self.samples[:1])
        return not self.diagnosis and is_new and asking and rounds < _MOST_ROUNDS_FOR_A_LAYER

    def add(self, sample: Sample, interval: float) -> None:
        if not (self.samples or self.since or sample.requests.failed):
            return
        self.samples = (*(s for s in self.samples if s.at > sample.at - WINDOW * interval), sample)
        self._clean = 0 if sample.requests.failed else self._clean + sample.requests.sent
        self._since_news = 0 if sample.fresh.failed else self._since_news + sample.requests.sent
        self._heard = sample.at if sample.requests.failed else self._heard
        if self._has_ended(quiet=sample.at - self._heard >= 2 * interval):
            self.samples, self.since, self.many, self.diagnosis = (), None, False, None
            return
        if sample.fresh.failed and not self.since and (since := self._exceeds(ORDINARY, TOLERABLE)):
            self.since, self.samples = since, tuple(each for each in self.samples if each.at >= since)
        if sample.fresh.failed and self.since:
            self.many = self.many or bool(self._exceeds(_SOME, MANY))
        self.many = self.many and (self.share.rate >= TOLERABLE or not self.share.failed)
        if sample.requests.failed:
            self.diagnosis = _diagnose(self.samples) or self.diagnosis

    def _has_ended(self, quiet: bool) -> bool:
        share = self.share
        if not share.failed or self._clean >= _CLEAN_TO_END:
            return quiet
        before = Share(share.failed, share.sent - self._clean)
        recovered = Share(0, self._clean).evidence_below(before) >= _CERTAIN
        return bool(self.since) and (recovered or share.rate < TOLERABLE / 2)

    def _exceeds(self, usual: float, least: float) -> float | None:
        """Since when it has surely lost more than the `usual` share, and at `least` the other."""
        after, failures = Share(), 0
        for sample in reversed(self.samples):
            # The failure that we count from was chosen for being one, so it is no evidence.
            if sample.fresh.failed:
                if failures >= 3 and after.rate >= least and after.evidence_above(usual) >= SURE:
                    return sample.at
                failures += 1
            after = Share(after.failed + sample.fresh.failed, after.sent + sample.fresh.sent)
        return None

    def rounds_to_confirm(self, threshold: int, requests: float) -> int:
        """Where many fail anyway, it takes more rounds of so many `requests` to show that all do."""
        if sum(bool(sample.fresh.failed) for sample in self.samples) < 2:
            return threshold
        failed, sent = Share.of(sample.fresh for sample in self.samples)
        needed = _CERTAIN / -math.log(max(failed - 1, 0.5) / (sent + 1)) / max(requests, 1)
        return max(threshold, min(math.ceil(needed), _MOST_ROUNDS_TO_CONFIRM))


def _diagnose(samples: tuple[Sample, ...]) -> Diagnosis | None:
    """None until the pods are either blamed or cleared and, if they are cleared, so is the model list."""
    paired = [sample for sample in samples if sample.pods]
    route = Share.of(sample.requests for sample in paired)
    by_pod: dict[str, list[ReplicaCheck]] = defaultdict(list)
    for check in (check for sample in paired for check in sample.pods):
        by_pod[check.pod].append(check)

    blamed, cleared = [], []
    for is_prefill in (False, True):
        role = [checks for checks in by_pod.values() if checks[0].is_prefill is is_prefill]
        together = Share.of(map(_share, role))
        if _is_at_fault(together, route):
            worst = max(map(_share, role), key=lambda share: share.failed)
            blamed += [_beside_the_worst(checks, worst) for checks in role]
        elif role:
            cleared.append([_telling(checks, True) for checks in role] * _works(together, route))
    working = tuple(check for checks in cleared for check in checks)
    if blamed:
        return Diagnosis((*blamed, *working))
    if not (cleared and all(cleared)):
        return None
    lists = _listings(paired)
    broken = _is_at_fault(_share(lists), route)
    if lists and not (broken or _works(_share(lists), route)):
        return None
    return Diagnosis(working, _telling(lists, not broken).attempt if lists else None, broken)


def _listings(samples: Iterable[Sample]) -> list[ReplicaCheck]:
    return [ReplicaCheck("", sample.listing) for sample in samples if sample.listing]


def _share(checks: Iterable[ReplicaCheck]) -> Share:
    return Share.of(Share(check.attempt.failed, 1) for check in checks)


def _beside_the_worst(checks: list[ReplicaCheck], worst: Share) -> ReplicaCheck:
    share = _share(checks)
    if share == worst or _is_at_fault(share, worst):
        return _telling(checks, False)
    return _telling(checks, True) if _works(share, worst) else _unsure(checks[-1])


def _is_at_fault(hop: Share, route: Share) -> bool:
    """It fails more than is ordinary, and enough to explain what the route loses."""
    return hop.failed >= 3 and hop.rate >= route.rate / 3 and hop.evidence_above(ORDINARY) >= _LIKELY


def _works(hop: Share, route: Share) -> bool:
    """Its successes would be unlikely at the route's rate of failure."""
    return hop.rate < route.rate / 3 and hop.evidence_below(route) >= _LIKELY


def _telling(checks: list[ReplicaCheck], works: bool) -> ReplicaCheck:
    """The latest that shows it to work, or to fail."""
    return next(
        (check for check in reversed(checks) if check.attempt.failed is not works), _unsure(checks[-1])
    )


def _unsure(check: ReplicaCheck) -> ReplicaCheck:
    return check._replace(attempt=check.attempt._replace(outcome=Outcome.INCONCLUSIVE))
