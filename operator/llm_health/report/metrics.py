"""The /metrics page, built from the current state at each scrape, so that a deleted object leaves nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.serving.replicas import count_replicas, probes_replicas
from llm_health.model.facts import Facts
from llm_health.model.findings import Finding, Serving, Severity, Subject, Verdict
from llm_health.model.probing import ReplicaState
from llm_health.model.steps import shell_line
from llm_health.report.problems import Problem, is_unverified
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.text import visible

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
HELP = {
    "serving_up": "1 if the target serves, even if degraded; 0 if it is down; absent if neither is proved.",
    "serving_state": "1 for the target's current serving state.",
    "reconcile_state": "1 for the target's current reconcile state.",
    "finding": "1 while the finding is open.",
    "finding_since_timestamp_seconds": "When the finding began.",
    "finding_cause": "1 while another open finding explains this one.",
    "problem": "A finding that deserves an alert: 1, or 0 while another one explains it.",
    "silenced_finding": "A finding that would deserve an alert, but is silenced.",
    "running_targets": "Models that should be serving, and are not silenced.",
    "unverified_targets": "Those of them that probes cannot verify.",
    "objective": "The share of its requests that should succeed.",
    "slo_requests_total": "Probe requests by outcome, less retries and those while silenced or never served.",
    "target_info": "1, with the target's Gateway and the labels that metrics.labels lists.",
    "probes_total": "Probe rounds by outcome.",
    "requests_total": "Users' requests by outcome, as the target's engines count them.",
    "probe_first_token_seconds": "Time to the first token of the last probe, if it succeeded.",
    "replicas": "The target's engine pods in each state, where it has more than one.",
    "silenced": "1 while the target is silenced.",
    "crd_installed": "Whether the CRD is installed and serves a version that we read.",
    "watch_up": "Whether the resource is being watched.",
    "leader": "Whether this replica probes and reports.",
    "lease_held": "Whether this replica leads, and is sure that no other does.",
    "probed_targets": "Targets that are due to be probed.",
    "last_probe_timestamp_seconds": "When the latest probe of any target ended.",
    "events_dropped_total": "Events that were never written.",
    "tasks": "Tasks on the event loop.",
    "build_info": "1, with the version.",
}
_UP = {Serving.OK: 1, Serving.DEGRADED: 1, Serving.DOWN: 0}
MAX_DETAIL = 400
_NOT_RUNNING = (Serving.STOPPED, Serving.IDLE, Serving.STARTING)
_OUTCOMES = ("success", "failure", "inconclusive")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\""})


def _labels(**values: str) -> str:
    return ",".join(f'{name}="{visible(value).translate(_ESCAPES)}"' for name, value in values.items())


def owner_label(key: str) -> str:
    return "label_" + re.sub(r"[^a-zA-Z0-9]", "_", key)


def _identity(subject: Subject) -> str:
    return _labels(
        group=subject.group, kind=subject.kind, target_namespace=subject.namespace, name=subject.name
    )


class Page:
    """Writes the text format itself, so that a target's labels are escaped once and not for each series.

    For 5,000 targets, prometheus-client's writer would block the loop for over half a second.
    """

    def __init__(self) -> None:
        self._samples: dict[str, list[str]] = defaultdict(list)

    def add(self, series: str, value: float, **labels: str) -> None:
        self._samples[series].append(f"{{{_labels(**labels)}}} {value}" if labels else f" {value}")

    def add_cluster(self, facts: Facts) -> None:
        for name, presence in facts.crds.items():
            self.add("crd_installed", int(bool(presence.version)), crd=name)
        for resource in sorted(facts.listed.keys() | facts.unwatched.keys()):
            self.add("watch_up", int(resource not in facts.unwatched), resource=resource.name)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        samples = self._samples
        for finding in findings:
            which = f'{_identity(finding.subject)},reason="{finding.reason}"'
            samples["finding"].append(f'{{{which},severity="{finding.severity}",layer="{finding.layer}"}} 1')
            samples["finding_since_timestamp_seconds"].append(f"{{{which}}} {finding.since:.0f}")
            if cause := finding.caused_by:
                blamed = _labels(
                    cause_kind=cause.kind, cause_namespace=cause.namespace, cause_name=cause.name
                )
                samples["finding_cause"].append(f"{{{which},{blamed}}} 1")

    def add_problems(
        self, found: Iterable[Problem], owners: Mapping[Subject, Iterable[tuple[str, str]]]
    ) -> None:
        for topic, finding, explained in found:
            subject, cause = finding.subject, finding.caused_by
            labels = _labels(
                topic=topic,
                reason=finding.reason,
                severity=Severity.CRITICAL if finding.pages else finding.severity,
                layer=finding.layer,
                failing="true" * finding.failing,
                detail=finding.detail[:MAX_DETAIL],
                command=shell_line(finding.command or describe(subject).command),
                id="/".join(subject),
                cause="/".join(cause or ()),
                **{owner_label(key): value for key, value in owners.get(subject, ())},
            )
            self._samples["problem"].append(f"{{{_identity(subject)},{labels}}} {int(not explained)}")

    def add_silenced(self, findings: Iterable[Finding]) -> None:
        """So that a report on the past can give the cause of what was silenced."""
        for each in (each for each in findings if each.severity is not Severity.INFO):
            cause = "/".join(each.caused_by or ())
            labels = _labels(reason=each.reason, detail=each.detail[:MAX_DETAIL], cause=cause)
            self._samples["silenced_finding"].append(f"{{{_identity(each.subject)},{labels}}} 1")

    def add_counts(self, verdicts: Iterable[Verdict]) -> None:
        running = [each for each in verdicts if not each.silenced and each.serving not in _NOT_RUNNING]
        self.add("running_targets", len(running))
        self.add("unverified_targets", sum(map(is_unverified, running)))

    def add_targets(self, cases: Iterable[Case], settings: Settings) -> None:
        names = {key: owner_label(key) for key in settings.metrics.labels}
        for case in cases:
            self._add_target(case, names, settings.slo.objective)
            if probes_replicas(case, settings.probe):
                self._add_replicas(case)

    def _add_target(self, case: Case, label_names: Mapping[str, str], objective: float) -> None:
        samples, verdict, who = self._samples, case.verdict, _identity(case.target.subject)
        if verdict.serving in _UP:
            samples["serving_up"].append(f"{{{who}}} {_UP[verdict.serving]}")
        samples["serving_state"].append(f'{{{who},state="{verdict.serving}"}} 1')
        samples["reconcile_state"].append(f'{{{who},state="{verdict.reconcile}"}} 1')
        owners = {label_names[key]: value for key, value in case.target.labels}
        info = _labels(gateway=verdict.gateway.path if verdict.gateway else "", **owners)
        samples["target_info"].append(f"{{{who},{info}}} 1")
        if case.plan or case.outcomes:
            samples["probes_total"] += [f'{{{who},outcome="{o}"}} {case.outcomes[o]}' for o in _OUTCOMES]
            good, bad = case.counted
            samples["slo_requests_total"] += [
                f'{{{who},outcome="success"}} {good}',
                f'{{{who},outcome="failure"}} {bad}',
            ]
            owned = f"{who},{_labels(**owners)}" if owners else who
            samples["objective"].append(f"{{{owned}}} {case.target.options.objective or objective}")
        if users := case.record.traffic.total:
            samples["requests_total"] += [
                f'{{{who},outcome="success"}} {users.sent - users.failed:.0f}',
                f'{{{who},outcome="failure"}} {users.failed:.0f}',
            ]
        if (seconds := case.record.route.latency.first_token) is not None:
            samples["probe_first_token_seconds"].append(f"{{{who}}} {seconds:.4f}")
        if verdict.silenced:
            samples["silenced"].append(f"{{{who}}} 1")

    def _add_replicas(self, case: Case) -> None:
        who, counts = _identity(case.target.subject), count_replicas(case)
        self._samples["replicas"] += [
            f'{{{who},state="{state}"}} {counts[state]}' for state in ReplicaState if counts
        ]

    def render(self) -> bytes:
        blocks = []
        for series, explanation in HELP.items():
            name, kind = f"llmhealth_{series}", "counter" if series.endswith("_total") else "gauge"
            if samples := self._samples.pop(series, None):
                head = f"# HELP {name} {explanation}\n# TYPE {name} {kind}"
                blocks.append((f"\n{name}".join([head, *samples]) + "\n").encode())
        return b"".join(blocks)
