"""Which Events are owed: one for each finding of an episode, and one when the episode provably ends."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from llm_health.model.findings import Answer, Finding, Layer, Severity, Subject, Topic
from llm_health.text import span

RECOVERED = "Recovered"
# An Event expires an hour after its last write.
REFRESH_AFTER = 25 * 60
FORGET_AFTER = 3600
_PROOFS = {
    Topic.ROUTE: "It generates output again",
    Topic.RECONCILE: "It is reconciled",
    Topic.OBJECT: "It can be read again",
    Topic.CRD: "It is installed",
    Topic.WATCH: "It can be watched again",
    Topic.CONTROLLER: "It is running again",
    Topic.WEBHOOK: "Its Service has a ready endpoint again",
    Topic.GATEWAY: "Models generate through it again",
    Topic.CERTIFICATE: "Its certificate is renewed",
}


@dataclass(eq=False)
class Event:
    about: Answer
    reason: str
    severity: Severity
    layer: str
    note: str
    first: float
    last: float
    count: int = 1
    suffix: str = field(default_factory=lambda: secrets.token_hex(8))
    # Where it is stored, once it is.
    path: str = ""

    @property
    def warning(self) -> bool:
        return self.severity is not Severity.INFO


@dataclass
class Episode:
    uid: str
    events: list[Event] = field(default_factory=list)
    current: Event | None = None

    def event_for(self, finding: Finding) -> Event | None:
        """A note cannot be changed, so a turn for the worse or a newly found layer needs its own Event."""
        same = (
            event
            for event in self.events
            if event.reason == finding.reason
            and (event.severity is finding.severity or event.severity is Severity.CRITICAL)
            and finding.layer in (event.layer, Layer.UNKNOWN)
        )
        return next(same, None)


class Episodes:
    def __init__(self) -> None:
        self._episodes: dict[tuple[Subject, Topic], Episode] = {}

    def resume(self, events: Iterable[Event]) -> None:
        """Takes up the Events of whoever ran before us."""
        earlier: dict[tuple[Subject, Topic], Episode] = {}
        for event in sorted(events, key=lambda event: event.last):
            key = (event.about.subject, event.about.topic)
            if event.reason == RECOVERED:
                earlier.pop(key, None)
                continue
            if key not in earlier or earlier[key].uid != event.about.uid:
                earlier[key] = Episode(event.about.uid)
            earlier[key].events.append(event)
        self._episodes = earlier | self._episodes

    def note(self, answer: Answer, now: float, silenced: bool = False) -> Event | None:
        """The Event to write or to write again, if one is owed."""
        key, finding = (answer.subject, answer.topic), answer.finding
        episode = self._episodes.get(key)
        # A CRD that is missing has no UID, and comes back with a new one.
        if episode and episode.uid != answer.uid and answer.topic not in (Topic.CRD, Topic.WATCH):
            del self._episodes[key]
            episode = None
        if finding and not (silenced and finding.severity is not Severity.INFO):
            return self._carry_on(self._episodes.setdefault(key, Episode(answer.uid)), answer, finding, now)
        if not episode:
            return None
        episode.current = None
        warnings = [event for event in episode.events if event.warning]
        if not (answer.proven and warnings):
            return None
        del self._episodes[key]
        reasons = ", ".join(dict.fromkeys(event.reason for event in warnings))
        proof = _PROOFS[answer.topic]
        note = f"{proof}, {span(max(1, now - warnings[0].first))} after {reasons} was reported."
        return Event(answer, RECOVERED, Severity.INFO, "", note, now, now)

    def _carry_on(self, episode: Episode, answer: Answer, finding: Finding, now: float) -> Event | None:
        event = episode.event_for(finding)
        if not event:
            event = Event(answer, finding.reason, finding.severity, finding.layer, finding.message, now, now)
            episode.events.append(event)
        elif event is not episode.current or now - event.last >= REFRESH_AFTER:
            event.about, event.count, event.last = answer, event.count + 1, now
        else:
            return None
        episode.current = event
        return event

    def forget(self, subject: Subject) -> None:
        for topic in Topic:
            self._episodes.pop((subject, topic), None)

    def expire(self, now: float) -> None:
        self._episodes = {
            key: episode
            for key, episode in self._episodes.items()
            if any(now - event.last < FORGET_AFTER for event in episode.events)
        }
