"""Which conditions of a node say that it is broken. A cordon and a taint do not."""

import re

from llm_health.kinds.fields import Body, conditions, dig, items, text
from llm_health.model.nodes import Node
from llm_health.text import printable

# The types of condition, and the statuses that are bad news. Any other type is ignored.
_BROKEN = (
    # NVSentinel
    (r"Gpu[A-Za-z]{1,30}Watch|SysLogs(S?XIDError|GPUFallenOff)", ("True",)),
    # EKS's node monitoring agent
    (r"(AcceleratedHardware|Kernel|Networking|Storage|ContainerRuntime)Ready", ("False",)),
    # node-problem-detector
    (r"KernelDeadlock|ReadonlyFilesystem|Frequent(Kubelet|Containerd)Restart", ("True",)),
    (r"(Kubelet|ContainerRuntime)Unhealthy", ("True",)),
    # It says least, so it comes last.
    (r"Ready", ("False", "Unknown")),
)
# Autoscalers set these in place of a cordon.
_DRAINING = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")


def parse_node(body: Body) -> Node:
    name, found = text(body, "metadata", "name"), conditions(body, "status")
    tainted = any(text(taint, "key") in _DRAINING for taint in items(body, "spec", "taints"))
    node = Node(name, text(body, "metadata", "uid"), tainted or dig(body, "spec", "unschedulable") is True)
    for pattern, bad in _BROKEN:
        for type_, condition in found.items():
            if (status := text(condition, "status")) in bad and re.fullmatch(pattern, type_):
                quote = ": ".join(filter(None, (text(condition, "reason"), text(condition, "message"))))
                return node._replace(fault=f"its condition {type_} is {status}", quote=printable(quote))
    return node
