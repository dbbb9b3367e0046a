"""Which Events are owed: one for each finding of an episode, and one when the episode provably ends."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from llm_health.model.findings import Finding, Layer, Severity, Subject, Topic, TopicStatus
from llm_health.model.steps import Command
from llm_health.text import elapsed

RECOVERED = "Recovered"
# An Event expires an hour after its last write.
REFRESH_AFTER = 25 * 60
FORGET_AFTER = 3600
_PROOFS = {
    Topic.ROUTE: "It generates output again",
    Topic.RECONCILE: "It is reconciled",
    Topic.OBJECT: "It can be read again",
    Topic.AUTH: "It refuses requests without a credential again",
    Topic.CRD: "It is installed",
    Topic.WATCH: "It can be watched again",
    Topic.CONTROLLER: "It is running again",
    Topic.WEBHOOK: "Its Service has a ready endpoint again",
    Topic.GATEWAY: "Models generate through it again",
    Topic.CERTIFICATE: "Its certificate is renewed",
    Topic.NODE: "Its conditions show no fault",
    Topic.POLICY: "It is enforced again",
}


@dataclass(eq=False)
class Event:
    about: TopicStatus
    reason: str
    severity: Severity
    layer: str
    # Up to its command.
    note: str
    first: float
    last: float
    count: int = 1
    suffix: str = field(default_factory=lambda: secrets.token_hex(8))
    # Where it is stored, once it is.
    path: str = ""
    command: Command = ()
    # The broken node that it names. None for an earlier process's, which may name any.
    node: str | None = None

    @property
    def warning(self) -> bool:
        return self.severity is not Severity.INFO

    @property
    def shared(self) -> bool:
        return self.about.topic not in (Topic.ROUTE, Topic.AUTH, Topic.RECONCILE, Topic.OBJECT, Topic.RESTART)


@dataclass
class Episode:
    uid: str
    events: list[Event] = field(default_factory=list)
    current: Event | None = None
    # For how long proof must hold, while the episode is an earlier process's that we have not seen ourselves.
    probation: float = 0

    def event_for(self, finding: Finding) -> Event | None:
        """A note cannot be changed, so a turn for the worse, or a new layer or node, needs its own Event."""
        same = (
            event
            for event in self.events
            if event.reason == finding.reason
            and (event.severity is finding.severity or event.severity is Severity.CRITICAL)
            and finding.layer in (event.layer, Layer.UNKNOWN)
            and (not finding.why.node or event.node in (None, finding.why.node.name))
        )
        return next(same, None)


class Episodes:
    def __init__(self) -> None:
        self._episodes: dict[tuple[Subject, Topic], Episode] = {}
        # The proof of each episode that is on probation, and since when it has held.
        self._proofs: dict[tuple[Subject, Topic], tuple[TopicStatus, float]] = {}

    def resume(self, events: Iterable[Event], time_to_find: Callable[[Event], float]) -> None:
        """Takes up the Events of whoever ran before us.

        A fault that takes time to find looks like health until then, so proof must outlast that time.
        """
        earlier: dict[tuple[Subject, Topic], Episode] = {}
        for event in sorted(events, key=lambda event: event.last):
            key = (event.about.subject, event.about.topic)
            if event.reason == RECOVERED:
                earlier.pop(key, None)
                continue
            if key not in earlier or earlier[key].uid != event.about.uid:
                earlier[key] = Episode(event.about.uid)
            earlier[key].events.append(event)
            if event.warning:
                earlier[key].probation = time_to_find(event)
        self._episodes = earlier | self._episodes

    def open_on(self, topic: Topic) -> list[Event]:
        """The latest Event of each episode that is open."""
        return [episode.events[-1] for key, episode in self._episodes.items() if key[1] is topic]

    def note(self, answer: TopicStatus, now: float, silenced: bool = False) -> Event | None:
        """The Event to write or to write again, if one is owed."""
        key, finding = (answer.subject, answer.topic), answer.finding
        episode, proof = self._episodes.get(key), self._proofs.pop(key, None)
        # A CRD that is missing has no UID, and comes back with a new one.
        if episode and episode.uid != answer.uid and answer.topic not in (Topic.CRD, Topic.WATCH):
            del self._episodes[key]
            episode = None
        if finding and not (silenced and finding.severity is not Severity.INFO):
            return self._carry_on(self._episodes.setdefault(key, Episode(answer.uid)), answer, finding, now)
        if not episode:
            return None
        episode.current = None
        if not (answer.proven and any(event.warning for event in episode.events)):
            return None
        if episode.probation:
            self._proofs[key] = (answer, proof[1] if proof else now)
            return None
        return self._close(answer, now)

    def end_probations(self, now: float) -> list[Event]:
        """The recoveries that time alone has proved, each dated from its first proof."""
        over = [
            key for key, (_, since) in self._proofs.items() if now - since >= self._episodes[key].probation
        ]
        return [self._close(*self._proofs.pop(key)) for key in over]

    def _close(self, answer: TopicStatus, now: float) -> Event:
        episode = self._episodes.pop((answer.subject, answer.topic))
        warnings = [event for event in episode.events if event.warning]
        reasons = ", ".join(dict.fromkeys(event.reason for event in warnings))
        proof = answer.proof or _PROOFS[answer.topic]
        note = f"{proof}, {elapsed(now - warnings[0].first)} after {reasons} was reported."
        return Event(answer, RECOVERED, Severity.INFO, "", note, now, now)

    def _carry_on(self, episode: Episode, answer: TopicStatus, finding: Finding, now: float) -> Event | None:
        event = episode.event_for(finding)
        if not event:
            event = Event(
                answer,
                finding.reason,
                finding.severity,
                finding.layer,
                finding.story,
                now,
                now,
                command=finding.command,
                node=finding.why.node.name if finding.why.node else "",
            )
            episode.events.append(event)
        elif event is not episode.current or now - event.last >= REFRESH_AFTER:
            event.about, event.count, event.last = answer, event.count + 1, now
        else:
            return None
        episode.current = event
        if event.warning:
            episode.probation = 0
        return event

    def forget(self, subject: Subject) -> None:
        for topic in Topic:
            self._episodes.pop((subject, topic), None)
            self._proofs.pop((subject, topic), None)

    def expire(self, now: float) -> None:
        self._episodes = {
            key: episode
            for key, episode in self._episodes.items()
            if key in self._proofs or any(now - event.last < FORGET_AFTER for event in episode.events)
        }
