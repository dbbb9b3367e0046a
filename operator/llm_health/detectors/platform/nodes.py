"""A broken node that explains the findings of several models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.context import Context
from llm_health.model.evidence import NodeOf
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Subject,
    Topic,
    TopicStatus,
)
from llm_health.model.nodes import Node
from llm_health.model.resources import NODES
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import count, some


def check_nodes(context: Context, cases: Iterable[Case]) -> Iterator[TopicStatus]:
    on_node: dict[str, dict[Case, Finding]] = defaultdict(dict)
    # One that serves as another has copied its finding.
    for case in (case for case in cases if not case.probed_as):
        for finding in case.verdict.findings:
            if (
                finding.why.node
                and finding.why.only_there
                and finding.caused_by in (None, _subject(finding.why.node))
            ):
                on_node[finding.why.node.name].setdefault(case, finding)
    was_open = {
        finding.subject.name: context.shared[finding.subject, Topic.NODE]
        for finding in context.open_findings(Topic.NODE)
    }
    for name, findings in on_node.items():
        # Models recover one by one, and the last of them must not page by itself.
        if len(findings) > 1 or name in was_open:
            yield _unhealthy(findings)
    for name in was_open.keys() - on_node.keys():
        ended = was_open[name]
        yield TopicStatus(
            ended.subject, Topic.NODE, None, _is_mended(name, context), ended.uid, ended.api_version
        )


def _is_mended(name: str, context: Context) -> bool:
    """Its models may only have moved away."""
    node = context.facts.evidence.ask(NodeOf(name))
    return isinstance(node, Node) and not node.fault


def _subject(node: Node) -> Subject:
    return NODES.subject("", node.name)


def _unhealthy(findings: dict[Case, Finding]) -> TopicStatus:
    first = min(findings.values(), key=lambda finding: finding.since)
    node = first.why.node
    assert node
    heard = [finding for case, finding in findings.items() if not case.verdict.silenced]
    pages = any(finding.pages for finding in heard or findings.values())
    paths = sorted(finding.subject.path for finding in findings.values())
    models = f"The failing pods of {count(len(paths), 'model')} are on it: {some(paths)}"
    why = Explanation(
        first.layer if first.why.has_layer else Layer.WORKLOAD,
        f"Node {node.name} is broken: {node.said}",
        models,
        Step("Drain it, so that the pods start elsewhere", describe(_subject(node)).command),
        f"It is broken: {node.fault}. {models}",
    )
    severity = Severity.CRITICAL if pages else Severity.WARNING
    finding = Finding(_subject(node), Reason.NODE_UNHEALTHY, severity, first.since, why, silenced=not heard)
    return TopicStatus(finding.subject, Topic.NODE, finding, False, node.uid, NODES.api_version())
