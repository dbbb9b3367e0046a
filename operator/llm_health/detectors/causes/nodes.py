"""A broken node or GPU under the pods that fail. It explains a finding, and never opens one."""

from collections.abc import Sequence

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.context import Context
from llm_health.kinds import KINDS
from llm_health.model.evidence import NodeOf, Unreadable, WorkloadPods
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity, Topic
from llm_health.model.nodes import Node
from llm_health.model.objects import Pod
from llm_health.model.resources import NODES
from llm_health.state.case import Case

MAX_PODS_LOOKED_AT = 16


def on_broken_node(case: Case, finding: Finding, context: Context) -> Explanation | None:
    why = finding.why
    is_no_fault = finding.severity is Severity.INFO or finding.reason is Reason.ENGINE_SATURATED
    if is_no_fault or not KINDS[case.target.resource].pods:
        return None
    nodes = [_under(replica, context) for replica in _suspects(case, why, context)]
    node = next(filter(None, nodes), None)
    only_there = bool(node) and all(each and node and each.name == node.name for each in nodes)
    earlier = next((old.why.node for old in case.verdict.findings if old.why.only_there), None)
    # Its pods take minutes to load again, there or elsewhere, and that is still the same outage.
    loading = why.layer is Layer.WORKLOAD and not why.hopeless
    if earlier and not node and (loading if nodes else _may_be_broken(earlier, context)):
        node, only_there = earlier, True
    # With no pod named, a broken node under one of several may be chance.
    if not node or not (why.pods or only_there):
        return None
    subject = NODES.subject("", node.name)
    is_shared = only_there and context.open_finding(subject, Topic.NODE)
    # Only the log tells whether it ended for this.
    step = why.step if finding.reason is Reason.ENGINE_RESTARTING else describe(subject)
    return why._replace(node=node, only_there=only_there, step=step, caused_by=subject if is_shared else None)


def _may_be_broken(node: Node, context: Context) -> bool:
    found = context.facts.evidence.ask(NodeOf(node.name))
    return found.passing if isinstance(found, Unreadable) else bool(found and found.fault)


def _suspects(case: Case, why: Explanation, context: Context) -> list[list[Pod]]:
    """Each with the rest of its group. If none is named, any engine may be the one."""
    target = case.target
    found = context.facts.evidence.ask(WorkloadPods(target.subject.namespace, target.resource))
    pods = [] if isinstance(found, Unreadable) else found.get(target.subject, [])
    named = [pod for pod in pods if (pod.name in why.pods if why.pods else pod.role in ("engine", "prefill"))]
    return [
        [pod, *(p for p in pods if pod.group and p.group == pod.group)] for pod in named[:MAX_PODS_LOOKED_AT]
    ]


def _under(replica: Sequence[Pod], context: Context) -> Node | None:
    for pod in (pod for pod in replica[:MAX_PODS_LOOKED_AT] if pod.node):
        found = context.facts.evidence.ask(NodeOf(pod.node))
        node = found if isinstance(found, Node) else Node(pod.node)
        # A condition may be about another pod's GPU, and this is about its own.
        if pod.bad_device:
            return node._replace(fault="a device of the pod is Unhealthy", quote=pod.bad_device)
        if node.fault:
            return node
    return None
