"""The small cluster of docs/tutorial.md: one model, the operator at its default settings, and a pager."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path

from hack.show import PATIENCE, perform, say, verbatim
from tests.monitoring.story import rules
from tests.rig import GENERATION, Cluster, Gateway, Operator, Server, objects, wait_for
from tests.rig.prometheus import Alertmanager, Prometheus
from tests.rig.tools import tool

FROZEN = "playground/frozen"


def play(stack: ExitStack, directory: Path) -> None:
    say("Starting etcd, kube-apiserver, llm-health, Prometheus and Alertmanager ...")
    cluster = stack.enter_context(Cluster(directory, chart=False, tunnel=True))
    cluster.install_chart()
    model = objects.llm_stack("default", "llama", scheduler=True)
    pod = objects.pod(model[1])
    controller = objects.controller_deployment("kserve")
    cluster.apply(objects.namespace("kserve"), controller, *model, pod)
    gateway, engine = (stack.enter_context(Gateway(cluster, record=False)) for _ in range(2))
    operator = Operator(cluster, directory / "operator", gateway=gateway, engine=engine, quick=False)
    stack.enter_context(operator).wait_ready(PATIENCE)
    cluster.expose(operator.url)
    pager = stack.enter_context(Server())
    pager.when().reply()
    alertmanager = stack.enter_context(Alertmanager(directory, pager.url))
    targets = [operator.url.removeprefix("http://")]
    prometheus = stack.enter_context(Prometheus(directory, targets, rules=rules(), alertmanager=alertmanager))
    wait_for(lambda: operator.serving("llama"), PATIENCE, equals="ok")

    path = f"{tool('llm-health').parent}:{tool('kubectl').parent}:$PATH"
    (directory / "env").write_text(
        f"export KUBECONFIG={cluster.kubeconfig} PATH={path}\n"
        f"SETTINGS={operator.config} PROMETHEUS=http://{prometheus.address}\n"
    )
    say("Ready. Pages appear here, and Ctrl-C stops everything. In another terminal, run:")
    verbatim(f". {directory / 'env'}")
    with suppress(KeyboardInterrupt):
        stand_in(cluster, pod, [gateway, engine], pager)


def stand_in(cluster: Cluster, pod: dict, servers: list[Gateway], pager: Server) -> None:
    """For the engine, for the Deployment that replaces its pod, and for the phone."""
    faults, shown = [], 0
    while True:
        found = cluster.list("v1", "Pod", "default")
        frozen = any(FROZEN in each["metadata"].get("annotations", {}) for each in found)
        if not found:
            cluster.apply(pod)
        if frozen and not faults:
            faults = [server.when(suffix=GENERATION).hang() for server in servers]
        while faults and not frozen:
            faults.pop().mend()
        for request in pager.requests[shown:]:
            shown += 1
            for alert in request.json["alerts"]:
                show(alert)
        time.sleep(0.5)


def show(alert: dict) -> None:
    labels, words = alert["labels"], alert["annotations"]
    say()
    say(f"{alert['status'].upper()} {labels['alertname']} ({labels['severity']}): {words['summary']}", "bold")
    if alert["status"] == "firing":
        say(words["description"], indent=4)


if __name__ == "__main__":
    perform(play)
