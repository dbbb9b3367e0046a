"""What became of users' requests, by the engines' own counters."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from llm_health.model.probing import Counters, OwnRequests
from llm_health.state.losses import MANY, SURE, TOLERABLE, Share

# In probe intervals. A page is large, so it is read in each interval only while requests fail.
WINDOW, _USUAL_GAP, _GAP_WITHOUT_DATA, _LATELY = 10, 5, 10, 6
LEAST_FAILURES, _LEAST_REQUESTS = 5, 20
# So many probes may end between an engine's writing its page and our reading it.
_MOST_IN_BETWEEN = 4
_READINGS_TO_A_NEW_BASE = 6


class Source(NamedTuple):
    """One run of one engine. Both of the first are empty for a Service."""

    pod: str
    address: str
    run: object


class Period(NamedTuple):
    began: float
    requests: Share
    by_pod: tuple[tuple[str, Share], ...]


class Traffic:
    __slots__ = (
        "_fallen",
        "_new",
        "_periods",
        "_read_at",
        "_unread",
        "_void_until",
        "confirmed_until",
        "gap",
        "latest",
        "many",
        "own",
        "since",
        "total",
    )

    def __init__(self) -> None:
        self.own: OwnRequests = Counter()
        self.latest: Mapping[Source, Counters] = {}
        # Since we began to count. None until two readings could be compared.
        self.total: Share | None = None
        # Since when too many fail, and whether they are enough to page.
        self.since: float | None = None
        self.many = False
        # Until then, something else has shown that the fault is no client's.
        self.confirmed_until = 0.0
        # The intervals until the next reading.
        self.gap = _USUAL_GAP
        self._periods: tuple[Period, ...] = ()
        self._read_at = self._void_until = 0.0
        # So many of its readings in a row were missing, or below its base.
        self._unread: dict[Source, int] = {}
        self._fallen: tuple[Source, ...] = ()
        # Read only once so far.
        self._new: tuple[Source, ...] = ()

    @property
    def share(self) -> Share:
        return Share.of(period.requests for period in self._periods)

    @property
    def span(self) -> float:
        return self._read_at - self._periods[0].began

    @property
    def failing_pods(self) -> list[str]:
        """Empty if all fail alike."""
        shares: dict[str, Share] = {}
        for pod, share in (each for period in self._periods for each in period.by_pod):
            shares[pod] = Share.of((shares.get(pod, Share()), share))
        failing = sorted(pod for pod, share in shares.items() if share.rate >= self.share.rate / 3)
        return failing if len(failing) < sum(bool(share.sent) for share in shares.values()) else []

    def void(self, now: float) -> None:
        """An outage has its own finding, and must not come back as this one when it is over."""
        self._periods, self.since, self.many, self._void_until = (), None, False, now

    def note_recovery(self, pod: str, now: float) -> None:
        """To lose all its requests is an outage of that pod."""
        if any(name == pod and share.rate > 0.9 for period in self._periods for name, share in period.by_pod):
            self.void(now)

    def keep_only(self, pods: Collection[str]) -> None:
        """The failures of a pod that has been replaced are over."""
        kept = []
        for began, requests, by_pod in self._periods:
            gone = Share.of(share for pod, share in by_pod if pod and pod not in pods and share.failed)
            failed = max(0, requests.failed - gone.failed)
            rest = tuple((pod, share) for pod, share in by_pod if not pod or pod in pods)
            kept.append(Period(began, Share(failed, max(failed, requests.sent - gone.sent)), rest))
        self._periods = tuple(kept)
        self._decide()

    def add(self, readings: Mapping[Source, Counters], now: float, interval: float) -> bool:
        """Gives whether an engine's counters have fallen for the first time, as after a restart."""
        # The first page too may lack a line, so the errors that appear right after it may be old.
        doubted = {s for s in self._new if s in readings and _gains_a_line(self.latest[s], readings[s])}
        self._new = tuple(readings.keys() - self.latest.keys())
        before = {s: old for s, old in self.latest.items() if s not in doubted}
        began, own = self._read_at, self.own.copy()
        fallen = {s for s, new in readings.items() if any(map(float.__lt__, new, before.get(s, new)))}
        unread, was_unread = fallen | (before.keys() - readings.keys()), self._unread
        # A page may lack a line or be another process's, and its old errors must not come back as new ones.
        self._unread = {s: n for s in unread if (n := was_unread.get(s, 0) + 1) < _READINGS_TO_A_NEW_BASE}
        self.latest, self._read_at = {**readings, **{s: before[s] for s in self._unread}}, now
        self.own.clear()
        by_pod = {
            s: _since(before[s], readings[s]) for s in before if s not in unread and s not in was_unread
        }
        if by_pod:
            self._count(by_pod, own, began)
        self._judge(now - (WINDOW + 0.5) * interval, now - _LATELY * interval)
        # Of a first reading, it is not known when its failures were.
        unplaced = sum(_since(Counters(), new).failed for s, new in readings.items() if s not in before)
        fails = (
            self.since
            or fallen
            or unplaced >= LEAST_FAILURES
            or any(p.requests.rate >= TOLERABLE for p in self._periods[-1:])
        )
        self.gap = 1 if fails else _USUAL_GAP if readings or before else _GAP_WITHOUT_DATA
        is_news = not fallen.issubset(self._fallen)
        self._fallen = tuple(s for s in self.latest if s in fallen or s in self._fallen)
        return is_news

    def _count(self, counted: Mapping[Source, Share], own: OwnRequests, began: float) -> None:
        by_pod = {s.pod: _less(share, own, s.address) if s.address else share for s, share in counted.items()}
        together = Share.of(by_pod.values())
        users = _less(together, own, "")
        unseen = own["", False] - round(together.sent - together.failed)
        self.own["", False] = max(0, min(unseen, _MOST_IN_BETWEEN))
        self.total = Share.of((self.total or Share(), users))
        if began >= self._void_until:
            self._periods += (
                Period(began, users, tuple(by_pod.items()) if len(by_pod) > 1 or users.failed else ()),
            )

    def _judge(self, start: float, lately: float) -> None:
        self._periods = tuple(period for period in self._periods if period.began >= start)
        recent = tuple(period for period in self._periods if period.began >= lately)
        now, share = Share.of(period.requests for period in recent), self.share
        if self.since and now.rate < TOLERABLE / 2 and now.evidence_below(share) >= SURE:
            self._periods = recent
        self._decide()

    def _decide(self) -> None:
        # It ends at half of what begins it, or it would come and go at the threshold.
        share, slack = self.share, 2 if self.since else 1
        if (
            share.failed * slack >= LEAST_FAILURES
            and share.sent * slack >= _LEAST_REQUESTS
            and share.rate * slack >= TOLERABLE
        ):
            self.since = self.since or next(
                each.began for each in self._periods if each.requests.rate >= share.rate / 2
            )
            self.many = share.rate >= (MANY / 2 if self.many else MANY)
        else:
            self.since, self.many = None, False


def _gains_a_line(old: Counters, new: Counters) -> bool:
    return any(now and not then for now, then in zip(new, old, strict=True))


def _since(old: Counters, new: Counters) -> Share:
    """A request that is not streamed shows in both counts of errors."""
    answered, *errors = (now - then for now, then in zip(new, old, strict=True))
    return Share(min(max(errors), answered), answered)


def _less(share: Share, own: OwnRequests, address: str) -> Share:
    failed = max(0, share.failed - own[address, True])
    return Share(failed, failed + max(0, share.sent - share.failed - own[address, False]))
