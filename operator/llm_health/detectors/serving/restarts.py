"""Engines that had served, and keep restarting."""

from collections.abc import Collection, Mapping

from llm_health.detectors.causes.commands import previous_log
from llm_health.detectors.serving.failures import is_flaky
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.model.evidence import Unreadable
from llm_health.model.findings import Explanation, Layer, Reason
from llm_health.model.nodes import Node
from llm_health.model.objects import Pod
from llm_health.model.steps import kubectl
from llm_health.model.target import Target
from llm_health.state.restarts import MAX_RESTARTS, Restart


def was_drained(old_nodes: Mapping[str, Node | Unreadable | None], new_nodes: Collection[str]) -> bool:
    """Of a group of pods that was replaced. Where we may not read a node, to have left it is enough."""
    return any(
        name not in new_nodes if isinstance(node, Unreadable) else node is None or node.cordoned
        for name, node in old_nodes.items()
    )


def replacement(leader: Pod) -> Restart:
    how = "was replaced with its whole group, as when one of its containers exits"
    return Restart(leader.created, leader.name, leader.revision, how, replaced=True)


def explain_restart(restart: Restart, target: Target) -> Explanation:
    step, namespace = previous_log(target, restart.pod), target.subject.namespace
    if restart.replaced:
        advice = "Its old log is gone from the cluster, so look in your log store"
        step = kubectl(
            "get events -n {} --field-selector involvedObject.name={}", namespace, restart.pod, advice=advice
        )
    said = f"Pod {restart.pod} {restart.how or 'restarted'}"
    return Explanation(Layer.ENGINE, "An engine that had served has restarted", said, step, said)


def keep_coming(probed: Probed) -> bool:
    """They explain outages that recur, but not requests that fail while the engines run."""
    route = probed.route
    if not probed.case.record.restarts.are_too_many(probed.context.now):
        return False
    return not (route.some_fail.open or (route.losses.since and is_flaky(probed)))


def restarting(probed: Probed) -> Said:
    restarts = probed.case.record.restarts.within_the_hour(probed.context.now)
    times = f"{'at least ' * (len(restarts) == MAX_RESTARTS)}{len(restarts)} times"
    last = explain_restart(restarts[-1], probed.case.target)
    why = last._replace(
        symptom=f"Its engines have restarted {times} in the last hour, and each restart loses requests",
        brief=f"Its engines keep restarting. {last.brief}",
        pods=tuple(dict.fromkeys(restart.pod for restart in restarts)),
    )
    return Said(Reason.ENGINE_RESTARTING, restarts[0].at, why)
