"""Keeps the facts current from what the feeds deliver, and tells the evaluator what has changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from llm_health.app.errors import ErrorLog
from llm_health.cluster.api import ApiError
from llm_health.cluster.feeds import Feed, Item, feeds
from llm_health.cluster.source import Source
from llm_health.detectors.causes.needs import named_kinds
from llm_health.detectors.context import Context
from llm_health.detectors.evaluator import Evaluator
from llm_health.kinds import chosen_kinds, crd_named
from llm_health.kinds.controllers import controller_table
from llm_health.model.evidence import Evidence
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import Config, ControllerDeployment, Gateway, Route, WatchFailure
from llm_health.model.resources import CUSTOM, Resource
from llm_health.model.target import Target
from llm_health.settings import Settings

# A server that answers "not now" usually answers soon, and the watch then resumes with nothing missed.
_BUSY_GRACE = 30
# A tenant can write Events, and so name as many kinds as it likes.
MAX_NAMED_CRDS = 32


class _Failure(NamedTuple):
    error: ApiError
    since: float
    # It has been more than a busy server, so a server that now says "not yet" has not ended it.
    severe: bool

    @classmethod
    def of(cls, error: ApiError, earlier: "_Failure | None", now: float) -> "_Failure":
        severe = not (error.status in (401, 410, 429) or error.status >= 500)
        if not earlier:
            return cls(error, now, severe)
        # An API server that is starting refuses everyone until it has read the roles.
        if not earlier.error.status and error.status == 403:
            error = ApiError(503, str(earlier.error))
        return cls(error, earlier.since, severe or earlier.severe)


class Inventory:
    def __init__(
        self, source: Source, settings: Settings, once: bool = False, clock: Callable[[], float] | None = None
    ) -> None:
        self.source, self._clock = source, clock or source.now
        kinds = chosen_kinds(settings.kinds)
        controllers = controller_table(settings.controllers, kinds)
        self.facts = Facts(Evidence(min(settings.probe.interval, settings.stuck.after / 2), self._clock))
        context = Context(self.facts, settings, controllers, [kind.resource for kind in kinds], once=once)
        self.evaluator = Evaluator(context, ErrorLog().note)
        self.feeds = feeds(settings, controllers.values(), kinds)
        self.on_forget: Callable[[Subject], None] = lambda subject: None
        needed = (name for controller in controllers.values() for name in controller.needs)
        own = (resource for kind in kinds for resource in kind.resources)
        self._crds = {*CUSTOM.values(), *own, *map(crd_named, (*(settings.required_crds or ()), *needed))}
        self._members: dict[Feed, set[Subject]] = {feed: set() for feed in self.feeds}
        # For each feed that is being read, its scopes, and whether each has been listed in full.
        self._scopes: dict[Feed, dict[str, bool]] = {}
        self._failures: dict[tuple[Feed, str], _Failure] = {}
        self._outage: _Failure | None = None

    def learn_crds(self) -> bool:
        """Takes in the kinds that controllers say they lack. True if any is new to us."""
        facts, known = self.facts, {resource.name for resource in self._crds}
        named: dict[str, dict[Resource, None]] = defaultdict(dict)
        for subject, target in facts.targets.items():
            named[subject.namespace] |= {r: None for r in named_kinds(target, facts) if r.name not in known}
        # The namespaces take turns, so that none can use up the limit.
        in_turn = filter(None, chain(*zip_longest(*filter(None, named.values()))))
        unknown = {resource.name: resource for resource in in_turn}
        before, facts.named_crds = facts.named_crds, dict(islice(unknown.items(), MAX_NAMED_CRDS))
        return bool(facts.named_crds.keys() - before.keys())

    async def discover(self) -> None:
        self.learn_crds()
        try:
            wanted = [*self._crds, *self.facts.named_crds.values()]
            crds = await self.source.discover(wanted, self.facts.crds)
        except ApiError as error:
            self._outage = _Failure.of(error, self._outage, self.source.now())
            raise
        self._outage = None
        facts, old = self.facts, self.facts.crds
        facts.crds = crds
        if any(crds.get(resource.name) != old.get(resource.name) for resource in self._crds):
            self.evaluator.note_wide_change()
        elif crds != old:
            for subject in (s for s, target in facts.targets.items() if named_kinds(target, facts)):
                self.evaluator.note_change(subject)

    def open(self, feed: Feed, scopes: list[str]) -> None:
        known = self._scopes.get(feed, {})
        self._scopes[feed] = {scope: known.get(scope, False) for scope in scopes}
        for scope in known.keys() - scopes:
            self._failures.pop((feed, scope), None)
            self.sweep(feed, scope, {s for s in self._members[feed] if "" in scopes or s.namespace in scopes})

    def close(self, feed: Feed) -> None:
        """Its CRD is gone, and its objects with it."""
        for scope in self._scopes.pop(feed, ()):
            self._failures.pop((feed, scope), None)
        self.sweep(feed, "", ())

    def put(self, feed: Feed, subject: Subject, item: Item | None) -> None:
        store = getattr(self.facts, feed.store)
        old = store.get(subject)
        if item is None:
            self._members[feed].discard(subject)
        else:
            self._members[feed].add(item.subject)
        if item == old:
            return
        if isinstance(old, Target) and not (isinstance(item, Target) and item.uid == old.uid):
            self.evaluator.forget(subject)
            self.on_forget(subject)
        if isinstance(item, Target):
            self.evaluator.note_target(item, self._clock())
            return
        if item is None:
            store.pop(subject, None)
        else:
            store[item.subject] = item
        if isinstance(old or item, ControllerDeployment):
            self._note_candidate(subject)
        if isinstance(old or item, Gateway):
            self.evaluator.note_gateway(subject)
        for changed in filter(None, (subject, *self._concerned(old, item))):
            self.evaluator.note_change(changed)

    def _note_candidate(self, subject: Subject) -> None:
        """Belief lasts as long as the Deployment does, since an outage may take its evidence away."""
        facts = self.facts
        believed, new = facts.controllers.get(subject), facts.candidates.get(subject)
        if believed and new and believed.uid == new.uid:
            facts.controllers[subject] = new
            return
        if believed:
            facts.deleted_controllers[subject] = (facts.controllers.pop(subject), self._clock())
            self.evaluator.note_wide_change()
        if new:
            facts.stranger_changed = self._clock()

    def _concerned(self, *versions: Item | None) -> Iterator[Subject | None]:
        """The others whose plans may depend on an object that has changed."""
        yield from (getattr(item, "owner", None) for item in versions)
        # A reference to a config names no namespace.
        yield from (item.subject._replace(namespace="") for item in versions if isinstance(item, Config))
        before, after = (set(item.published if isinstance(item, Route) else ()) for item in versions)
        for model in before ^ after:
            for route in self.facts.routes.of(model):
                yield route.owner or route.subject

    def sweep(self, feed: Feed, scope: str, keep: Collection[Subject]) -> None:
        for subject in [s for s in self._members[feed] if scope in ("", s.namespace) and s not in keep]:
            self.put(feed, subject, None)

    def succeed(self, feed: Feed, scope: str) -> None:
        self._failures.pop((feed, scope), None)
        self._scopes[feed][scope] = True

    def fail(self, feed: Feed, scope: str, error: ApiError) -> None:
        self._failures[feed, scope] = _Failure.of(error, self._failures.get((feed, scope)), self.source.now())

    def is_current(self, subject: Subject) -> bool:
        """Whether we would know by now if this target had been deleted."""
        return not self._outage and not any(
            scope in ("", subject.namespace) and feed.resource.subject(*subject[2:]) == subject
            for feed, scope in self._failures
        )

    @property
    def complete(self) -> bool:
        """Whether every feed has been listed, or has failed to be."""
        return bool(self._scopes or self._outage) and all(map(self._has_answered, self._scopes))

    def _has_answered(self, feed: Feed) -> bool:
        return all(listed or (feed, scope) in self._failures for scope, listed in self._scopes[feed].items())

    def update_watch_status(self, now: float) -> None:
        waiting = {feed.resource for feed in self._scopes if not self._has_answered(feed)}
        listed = {
            feed.resource: frozenset(scopes)
            for feed, scopes in self._scopes.items()
            if feed.resource not in waiting
        }
        unwatched: dict[Resource, WatchFailure] = {}
        for resource, scope, failure in self._current_failures(now):
            known = unwatched.get(resource)
            namespaces = frozenset([scope]) | (known.namespaces if known else frozenset())
            since = min(failure.since, known.since if known else now)
            unwatched[resource] = WatchFailure(
                namespaces, str(failure.error), since, failure.error.status == 403
            )
        facts = self.facts
        reach = [{r: b.namespaces for r, b in found.items()} for found in (unwatched, facts.unwatched)]
        if listed != facts.listed or reach[0] != reach[1]:
            self.evaluator.note_wide_change()
        facts.listed, facts.unwatched = listed, unwatched

    def _current_failures(self, now: float) -> list[tuple[Resource, str, _Failure]]:
        def counts(failure: _Failure, listed: bool) -> bool:
            return failure.severe or not listed or now - failure.since >= _BUSY_GRACE

        found = [
            (feed.resource, scope, failure)
            for (feed, scope), failure in self._failures.items()
            if counts(failure, self._scopes[feed][scope])
        ]
        # A frozen server keeps its watches open, so discovery is the first to know.
        if self._outage and counts(self._outage, bool(self._scopes)):
            resources = {feed.resource for feed in self._scopes} or set(self.evaluator.context.kinds)
            found += [(resource, "", self._outage) for resource in resources]
        return found
