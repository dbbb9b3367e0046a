"""A cluster held in memory, on a clock that the test moves. It runs at the default settings."""

import itertools
from collections import defaultdict

from llm_health.app.inventory import Inventory
from llm_health.kinds.pods import parse_pod
from llm_health.model import evidence
from llm_health.model.findings import Layer, Reason
from llm_health.model.objects import Presence
from llm_health.model.probing import Attempt, EndpointClass, Outcome, Round
from llm_health.model.resources import CUSTOM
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
        self.now = START
        self.settings = Settings(**settings)
        self._inventory = Inventory(self.settings, clock=lambda: self.now)
        self.facts, self.evaluator = self._inventory.facts, self._inventory.evaluator
        self._feeds = self._inventory.feeds
        self.facts.listed = {feed.resource: frozenset([""]) for feed in self._feeds}
        self.facts.crds = {name: Presence(crd.versions[0], "uid") for name, crd in CUSTOM.items()}
        # Answers that a test gives in place of those that follow from the objects, and all that was asked.
        self.evidence = {}
        self.asked = []
        self._stored = {}
        self._serial = itertools.count(1)

    def apply(self, *bodies, age=DAY, **metadata):
        """Stores objects as the API server would. `age` counts for those that are new."""
        for body in bodies:
            key, serial = _key(body), str(next(self._serial))
            kept = self._stored.get(key, {}).get("metadata", {})
            body["metadata"] = {
                "uid": kept.get("uid", f"uid-{serial}"),
                "creationTimestamp": kept.get("creationTimestamp", rfc3339(self.now - age)),
                "generation": 1,
                **body["metadata"],
                "resourceVersion": serial,
                **metadata,
            }
            self._stored[key] = body
            self._deliver(body, present=True)
        self.judge()
        return bodies[0]

    def delete(self, *bodies):
        for body in bodies:
            self._deliver(self._stored.pop(_key(body)), present=False)
        self.judge()

    def remove_crds(self, *names, vanished=False):
        self.facts.crds |= {name: Presence(None, since=self.now, vanished=vanished) for name in names}
        self.evaluator.note_wide_change()
        self.judge()

    def install_crds(self, *names):
        self.facts.crds |= {name: Presence(CUSTOM[name].versions[0], "new", since=self.now) for name in names}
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
            for query, stamp in pending.items():
                self.asked.append(query)
                self.facts.evidence.store(query, self.evidence.get(query, self.answer(query)), stamp)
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

    def _deliver(self, body, present):
        for feed in self._feeds:
            if feed.resource.kind == body["kind"] and _selects(feed, body):
                self._inventory.put(feed, feed.subject(body), feed.read(body) if present else None)
                return

    def answer(self, query):
        def stored(kind, namespace):
            found = self._stored.items()
            return [body for key, body in found if key[1] == kind and namespace in ("", key[2])]

        match query:
            case evidence.WorkloadPods(namespace):
                by_service = defaultdict(list)
                for pod in map(parse_pod, stored("Pod", namespace)):
                    by_service[pod.service].append(pod)
                return dict(by_service)
            case evidence.ControllerPods(namespace, selector):
                pods = stored("Pod", namespace)
                return [parse_pod(pod) for pod in pods if _has_labels(pod["metadata"]["labels"], selector)]
            case evidence.Names(resource, namespace):
                return frozenset(body["metadata"]["name"] for body in stored(resource.kind, namespace))
            case evidence.NamespaceOf():
                return evidence.Namespace()
            case evidence.HooksNamed():
                return []
            case evidence.ServiceFault():
                return ""
        return None


def _key(body):
    metadata = body["metadata"]
    return body["apiVersion"].rpartition("/")[0], body["kind"], metadata.get("namespace"), metadata["name"]


def _selects(feed, body):
    labels, name = body["metadata"].get("labels", {}), body["metadata"]["name"]
    if body["kind"] != "Deployment":
        return feed.resource.group == _key(body)[0]
    return _has_labels(labels, feed.labels) if feed.labels else feed.fields == f"metadata.name={name}"


def _has_labels(labels, selector):
    key, _, choices = selector.partition(" in ")
    if choices:
        return labels.get(key) in choices.strip("()").split(",")
    tests = (test.partition("=") for test in selector.split(","))
    return all(key in labels and value in ("", labels[key]) for key, _, value in tests)
