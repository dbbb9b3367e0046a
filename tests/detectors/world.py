"""A capture that the test changes, on a clock that it moves. It runs at the default settings."""

import asyncio
import itertools

from llm_health.app.inventory import Inventory
from llm_health.capture.selectors import selector
from llm_health.capture.store import Capture, type_of
from llm_health.cluster.gatherer import Gatherer
from llm_health.kinds import KNOWN_CRDS
from llm_health.model.findings import Layer, Reason
from llm_health.model.objects import Presence
from llm_health.model.probing import Attempt, EndpointClass, Outcome, Round
from llm_health.model.resources import CORE_EVENTS, ENDPOINT_SLICES, LEASES, PODS, SERVICES
from llm_health.settings import Settings
from llm_health.text import rfc3339

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_800_000_000

GENERATED = Attempt(Outcome.GENERATED, detail="generated", status=200, first_token=0.1)
ANSWERED = Attempt(Outcome.ANSWERED, detail="listed its models", status=200)
HUNG = Attempt(Outcome.FAILED, Reason.ROUTE_TIMEOUT, "gave no answer within 20s")
REFUSED = Attempt(Outcome.FAILED, Reason.ROUTE_UNREACHABLE, "could not connect: connection refused")
UNAVAILABLE = Attempt(Outcome.FAILED, Reason.ROUTE_ERROR, "answered 503 Service Unavailable", 503)
UNROUTED = Attempt(Outcome.FAILED, Reason.ROUTE_MISSING, "cannot be reached", layer=Layer.GATEWAY)
UNAUTHORIZED = Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_UNAUTHORIZED, "answered 401", 401)
IMPAIRED = Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_IMPAIRED, "proved nothing: we were stalled")
THROTTLED = Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_THROTTLED, "answered 429", 429)


class World:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.capture = Capture(START)
        self._inventory = Inventory(self.capture, self.settings)
        self.facts, self.evaluator = self._inventory.facts, self._inventory.evaluator
        self.gatherer = Gatherer(self.capture, self.facts)
        self._feeds = {feed: selector(feed.labels, feed.fields) for feed in self._inventory.feeds}
        for resource in (*KNOWN_CRDS.values(), CORE_EVENTS, ENDPOINT_SLICES, LEASES, PODS, SERVICES):
            self.capture.collected[resource.group, resource.kind].add("")
        self.facts.listed = {feed.resource: frozenset([""]) for feed in self._feeds}
        self.facts.crds = {name: Presence(crd.versions[0], "uid") for name, crd in KNOWN_CRDS.items()}
        # Answers that a test gives in place of those that follow from the objects, and all that was asked.
        self.evidence = {}
        self.asked = []
        self._serial = itertools.count(1)

    @property
    def now(self):
        return self.capture.time

    @now.setter
    def now(self, time):
        self.capture.time = time

    def apply(self, *bodies, age=DAY, **metadata):
        """Stores objects as the API server would. `age` counts for those that are new."""
        for body in bodies:
            serial, kept = str(next(self._serial)), (self._stored(body) or {}).get("metadata", {})
            body["metadata"] = {
                "uid": kept.get("uid", f"uid-{serial}"),
                "creationTimestamp": kept.get("creationTimestamp", rfc3339(self.now - age)),
                "generation": 1,
                **body["metadata"],
                "resourceVersion": serial,
                **metadata,
            }
            self.capture.put(body)
            self._deliver(body, present=True)
        self.judge()
        return bodies[0]

    def delete(self, *bodies):
        for body in bodies:
            self._deliver(self._stored(body), present=False)
            self.capture.remove(body)
        self.judge()

    def remove_crds(self, *names, vanished=False):
        self.facts.crds |= {name: Presence(None, since=self.now, vanished=vanished) for name in names}
        self.evaluator.note_wide_change()
        self.judge()

    def install_crds(self, *names):
        self.facts.crds |= {
            name: Presence(KNOWN_CRDS[name].versions[0], "new", since=self.now) for name in names
        }
        self.evaluator.note_wide_change()
        self.judge()

    def wait(self, seconds, step=10):
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + step)
            self.judge()

    def probe(self, name, *results, engines=(), listing=None):
        """One round for each result, an interval apart. A dict gives each class of way its own result."""
        case = self.case(name)
        for result in results:
            self.wait(self.settings.probe.interval)
            by_class = result if isinstance(result, dict) else {EndpointClass.PATH: result}
            attempts = []
            for endpoint_class, attempt in by_class.items():
                endpoint = next(
                    endpoint for endpoint in case.plan.endpoints if endpoint.endpoint_class is endpoint_class
                )
                url = f"{endpoint.url}/v1/chat/completions"
                attempts.append(attempt._replace(endpoint=endpoint, url=url, model=endpoint.model or name))
            self.ask_replicas(name, *engines)
            if listing:
                self.evaluator.note_listing(case, listing, self.now)
            self.evaluator.note_round(case, case.record.route, Round(self.now, tuple(attempts)))
            self.judge()

    def ask_replicas(self, name, *checks):
        for check in checks:
            self.evaluator.note_replica(self.case(name), check._replace(at=self.now, ended=self.now))

    def probe_without_a_route(self, name):
        """Enough rounds to confirm what the prober says of a target with no way in."""
        case = self.case(name)
        assert case.plan.no_route and not case.plan.endpoints
        for _ in range(self.settings.probe.failure_threshold):
            self.wait(self.settings.probe.interval)
            self.evaluator.note_round(case, case.record.route, Round(self.now, (UNROUTED,)))
            self.judge()

    def judge(self):
        """Findings lean on evidence and on each other, so one moment takes several passes."""
        quiet = 0
        while quiet < 3:
            if self._inventory.learn_crds():
                self._discover()
            self.evaluator.tick(self.now)
            pending = dict(self.facts.evidence.pending)
            if pending:
                asyncio.run(self._answer(pending))
            quiet = 0 if pending else quiet + 1

    def case(self, name, group=""):
        """By name. Among namesakes, `group` is part of the group or kind of the one that is meant."""
        cases = self.evaluator.cases
        [case] = [cases[s] for s in cases if s.name == name and group in f"{s.group}/{s.kind}"]
        return case

    def verdict(self, name, group=""):
        return self.case(name, group).verdict

    def pages(self):
        return sorted(
            finding.reason for finding in self.evaluator.findings() if finding.severity == "critical"
        )

    def reasons(self):
        return sorted(finding.reason for finding in self.evaluator.findings())

    def finding(self, reason, name=None):
        found = [
            f for f in self.evaluator.findings() if f.reason == reason and name in (None, f.subject.name)
        ]
        assert len(found) == 1, list(self.evaluator.findings())
        return found[0]

    def _discover(self):
        """No CRD is installed but those that we know."""
        self.remove_crds(*self.facts.named_crds.keys() - self.facts.crds.keys())

    def _stored(self, body):
        return self.capture.find(
            type_of(body), body["metadata"].get("namespace", ""), body["metadata"]["name"]
        )

    def _deliver(self, body, present):
        """As a watch would."""
        for feed, selects in self._feeds.items():
            if (feed.resource.group, feed.resource.kind) == type_of(body) and selects(body):
                self._inventory.put(feed, feed.subject(body), feed.read(body) if present else None)

    async def _answer(self, pending):
        for query, stamp in pending.items():
            self.asked.append(query)
            answer = self.evidence[query] if query in self.evidence else await self.gatherer.read(query)
            self.facts.evidence.store(query, answer, stamp)
