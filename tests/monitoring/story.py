"""What operators export over some minutes, played to the chart's rules by `promtool test rules`.

Times are seconds. Prometheus scrapes and evaluates every 30, and a span includes its start but not its end.
"""

import json
import subprocess
from collections import defaultdict
from functools import cache
from itertools import chain
from typing import NamedTuple

from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Serving,
    Severity,
    Subject,
    Topic,
    Verdict,
    crd_subject,
)
from llm_health.model.steps import kubectl
from llm_health.report.metrics import Page
from llm_health.report.problems import problems, worth_alerting
from tests.chart.helm import only, render
from tests.rig.metrics import Metrics
from tests.rig.tools import tool

STEP = 30
END = 3000
T = "group, kind, target_namespace, name"

GATEWAY = Subject("gateway.networking.k8s.io", "Gateway", "ingress", "gateway")
CONTROLLER = Subject("apps", "Deployment", "kserve", "controller")
WEBHOOK = Subject("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "", "hook")
PROVIDER = Subject("inference.opendatahub.io", "ExternalProvider", "llm", "provider")
NODE = Subject("", "Node", "", "node")
CRD = crd_subject("crd")

SHARED = {
    "CRDMissing": Topic.CRD,
    "ControllerDown": Topic.CONTROLLER,
    "WebhookUnavailable": Topic.WEBHOOK,
    "GatewayDown": Topic.GATEWAY,
    "CertificateExpiring": Topic.CERTIFICATE,
    "NodeUnhealthy": Topic.NODE,
    "WatchFailing": Topic.WATCH,
}
RECONCILE = [r for r in list(Reason)[: list(Reason).index(Reason.ROUTE_MISSING)] if r not in SHARED]
FIELDS = dict.fromkeys(RECONCILE, "reconcile_finding") | {
    "AuthNotEnforced": "auth_finding",
    "AnnotationInvalid": "object_finding",
}


def model(name="chat", namespace="llm"):
    return Subject("serving.kserve.io", "LLMInferenceService", namespace, name)


def rules(release="llm-health", namespace="llm-health", config=None, label="cluster", **rule):
    return json.loads(_rules(release, namespace, json.dumps([config or {}, label, rule])))


@cache
def _rules(release, namespace, values):
    config, label, rule = json.loads(values)
    objects = render(
        release, namespace, config=config, clusterLabel=label, prometheusRule={"enabled": True} | rule
    )
    return json.dumps(only(objects, "PrometheusRule")["spec"])


def identity(subject):
    labels = dict(zip(T.split(", "), subject, strict=True))
    return {name: value for name, value in labels.items() if value}


def selector(metric, labels):
    return metric + "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"


class Process(NamedTuple):
    """One run of the operator. It is scraped from `start`, leads from `leads` and is alone at `cut_off`."""

    pod: str = "a"
    start: int = 0
    leads: int = 0
    end: int = END
    cut_off: int = END


class Story:
    """Where spans of one state overlap, the later call wins. Every target starts out ok."""

    def __init__(self, *processes, job="llm-health", **store_labels):
        self.processes, self.job, self._store_labels = processes or [Process()], job, store_labels
        self._targets, self._spans, self._findings = {}, [], []

    def target(self, subject, end=END, **owners):
        self._targets.setdefault(subject, (end, owners))

    def state(self, subject, start, end=END, **states):
        """Sets `serving`, `reconcile` or `silenced`."""
        self.target(subject)
        self._spans.append((start, end, subject, states))

    def finding(
        self, subject, reason, severity, start, end=END, *, layer="unknown", cause=None, detail="", **more
    ):
        if reason not in SHARED:
            self.target(subject)
        why = Explanation(Layer(layer), step=kubectl("get pods"), brief=detail, caused_by=cause)
        finding = Finding(subject, Reason(reason), Severity(severity), start, why, **more)
        self._findings.append((start, end, finding))

    def requests(self, subject, failed):
        """One request a second, of which `failed(now)` is the share that fails."""
        self.target(subject)
        self.series("objective", identity(subject), 0.99, 0)
        lost = 0
        for now in range(0, END, STEP):
            for outcome, count in (("success", now - lost), ("failure", lost)):
                self.series(
                    "slo_requests_total", identity(subject) | {"outcome": outcome}, count, now, now + STEP
                )
            lost += round(STEP * failed(now))

    def down(self, subject, start, end=END, reason="RouteTimeout", **more):
        self.state(subject, start, end, serving="down")
        self.finding(subject, reason, "critical", start, end, **more)

    def degraded(self, subject, start, end=END, reason="RouteSlow", **more):
        self.state(subject, start, end, serving="degraded")
        self.finding(subject, reason, "warning", start, end, **more)

    def unverified(self, subject, reason, severity, start, end=END):
        self.state(subject, start, end, serving="unknown")
        self.finding(subject, reason, severity, start, end)

    def stuck(self, subject, start, end=END, reason="ReconcileNotObserved", **more):
        self.state(subject, start, end, reconcile="stuck")
        self.finding(subject, reason, "warning", start, end, **more)

    def series(self, metric, labels, value, start, end=END):
        """Any other series of the leader's."""
        self._spans.append((start, end, None, (metric, labels, value)))

    def inputs(self):
        table = {}
        for now in range(0, END, STEP):
            for process in self.processes:
                pod = {
                    "job": self.job,
                    "namespace": "llm-health",
                    "pod": process.pod,
                    "instance": process.pod,
                }
                for metric, labels, value in self._scrape(process, now):
                    table.setdefault(selector(metric, labels | pod | self._store_labels), {})[now] = value
        return [{"series": series, "values": _values(samples)} for series, samples in table.items()]

    def _scrape(self, process, now):
        if not process.start <= now < process.end:
            return
        yield "process_start_time_seconds", {}, process.start
        yield "llmhealth_build_info", {}, 1
        yield "llmhealth_leader", {}, int(now >= process.leads)
        yield "llmhealth_lease_held", {}, int(process.leads <= now < process.cut_off)
        # One that is cut off goes on with what it knew.
        if now >= process.leads:
            now = min(now, process.cut_off)
            yield from ((f"llmhealth_{metric}", labels, value) for metric, labels, value in self._led(now))

    def _led(self, now):
        states = {
            subject: {"serving": "ok", "reconcile": "ok"}
            for subject, (end, _) in self._targets.items()
            if now < end
        }
        for start, end, subject, what in self._spans:
            if start <= now < end and subject:
                states[subject] |= what
            elif start <= now < end:
                yield what
        findings = tuple(finding for start, end, finding in self._findings if start <= now < end)
        targets = tuple(
            (subject, state["serving"], state.get("silenced", False), *self._targets[subject][1].items())
            for subject, state in states.items()
        )
        yield from _problems(findings, targets)
        for subject, state in states.items():
            who = identity(subject)
            yield "target_info", who | self._targets[subject][1], 1
            yield "serving_state", who | {"state": state["serving"]}, 1
            yield "reconcile_state", who | {"state": state["reconcile"]}, 1
            if state["serving"] in ("ok", "degraded", "down"):
                yield "serving_up", who, int(state["serving"] != "down")
            if state.get("silenced"):
                yield "silenced", who, 1


@cache
def _problems(findings, targets):
    """The product's own code says which findings deserve an alert."""
    own = defaultdict(dict)
    for finding in findings:
        if finding.reason not in SHARED:
            own[finding.subject][FIELDS.get(finding.reason, "route_finding")] = finding
    verdicts = {
        subject: Verdict(Serving(serving), silenced=silenced, **own[subject])
        for subject, serving, silenced, *_ in targets
    }
    owners = {
        subject: [(key.removeprefix("label_"), value) for key, value in labels if key.startswith("label_")]
        for subject, _, _, *labels in targets
    }
    found = [(SHARED[finding.reason], finding) for finding in findings if finding.reason in SHARED]
    page = Page()
    page.add_problems(problems([*found, *chain(*map(worth_alerting, verdicts.values()))]), owners)
    page.add_counts(verdict for subject, verdict in verdicts.items() if subject.kind != PROVIDER.kind)
    scrape = Metrics(page.render().decode())
    return [
        (name, {key: value for key, value in sample.labels.items() if value}, sample.value)
        for name in ("problem", "running_targets", "unverified_targets")
        for sample in scrape.samples(f"llmhealth_{name}")
    ]


def _values(samples):
    words = (samples.get(now, "stale" if now - STEP in samples else "_") for now in range(0, END, STEP))
    return " ".join(map(str, words))


def firing(*expected):
    """Checks at each evaluation that only these pages and tickets fire: (alert, name, start, end)."""
    return [
        samples(
            'count by (alertname, name) (ALERTS{alertstate="firing", severity!="info"})',
            now,
            [
                ({"alertname": alert} | ({"name": name} if name else {}), 1)
                for alert, name, start, end in expected
                if start <= now < end
            ],
        )
        for now in range(0, END, STEP)
    ]


def samples(expression, now, expected):
    found = [{"labels": selector("", labels), "value": value} for labels, value in expected]
    return {"expr": expression, "eval_time": f"{now}s", "exp_samples": found}


def promtool(directory, stories, rule_files, queries=(), alerts=()):
    groups = [group for file in rule_files for group in file["groups"]]
    (directory / "rules.json").write_text(json.dumps({"groups": groups}))
    test = {
        "interval": f"{STEP}s",
        "input_series": [series for story in stories for series in story.inputs()],
        "promql_expr_test": list(queries),
        "alert_rule_test": list(alerts),
    }
    file = {
        "rule_files": ["rules.json"],
        "evaluation_interval": f"{STEP}s",
        "group_eval_order": [group["name"] for group in groups],
        "tests": [test],
    }
    (directory / "test.json").write_text(json.dumps(file))
    command = [tool("promtool"), "test", "rules", "test.json"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[:3000]
