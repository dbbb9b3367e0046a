"""The running order of the demo. It exits 1 as soon as the product says something else than it should."""

import argparse
import signal
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from hack.demo import cast, incidents, views
from hack.demo.incidents import Stage
from hack.show import PATIENCE, await_event, command, heading, perform, say, verbatim
from tests.rig import Cluster, Gateway, Operator, objects, wait_for
from tests.rig.cluster import OPERATOR_USER
from tests.rig.rules import Rule
from tests.rig.tools import tool

SETTINGS = {"probe": {"interval": "2s", "timeout": "3s"}, "stuck": {"after": "3s", "startup": "20m"}}


def play(stack: ExitStack, directory: Path, keep: bool) -> None:
    began = time.monotonic()
    stage = set_up(stack, directory)
    incidents.quiet_controller(stage)
    incidents.crds_missing(stage)
    incidents.migration_loop(stage)
    incidents.terminating_namespace(stage)
    frozen = incidents.ready_but_silent(stage)
    incidents.no_gpu(stage)

    views.check(stage)
    views.status(stage)
    views.capture(stage, directory)
    heading("The Event, where people look first")
    views.describe(stage, "RouteTimeout")
    heading("The metrics, for alerts")
    views.metrics(stage, "finding[{]|serving_up", "llama|mistral", 1, 0, 1)
    mend(stage, frozen)
    incidents.no_false_alarm(stage)

    heading(f"Done in {time.monotonic() - began:.0f} s")
    if keep:
        stay_up(stage)
    stack.close()
    say("Every process is stopped." + ("" if keep else " To explore the cluster, run: make demo KEEP=1"))


def set_up(stack: ExitStack, directory: Path) -> Stage:
    heading("llm-health: five real incidents, replayed on loopback")
    say("Real:      etcd, kube-apiserver, kubectl, Helm, the chart's RBAC and llm-health itself.", hang=11)
    say(
        "Stand-ins: the gateway, the models, and the upstream controllers with their CRDs. There is no"
        " kubelet, so no pod runs, and the operator is a local process.",
        hang=11,
    )
    say("Shortened: a probe times out after 3 s, not 20 s; stuck means 3 s, not 5 minutes.", hang=11)
    say()
    say("Starting etcd and kube-apiserver ...")
    cluster = stack.enter_context(Cluster(directory, without=incidents.NEW_CRDS, chart=False, tunnel=True))
    say(f"Installing the chart on Kubernetes {cluster.api.request('GET', '/version')['gitVersion']} ...")
    cluster.install_chart()

    serving = [*cast.HEALTHY["ok"], cast.HUNG_ENGINE, cast.HUNG_PICKER, cast.HELD]
    resting = [each for state, stacks in cast.HEALTHY.items() if state != "ok" for each in stacks]
    cluster.apply(*map(objects.namespace, cast.NAMESPACES), *cast.CONTROLLERS)
    for bodies in serving + resting:
        cluster.apply(*bodies)

    say(f"Starting the operator as {OPERATOR_USER} ...")
    gateway, engine = (stack.enter_context(Gateway(cluster, record=False)) for _ in range(2))
    for route in cast.WITHOUT_READY_POD:
        gateway.when(route=route).reply(503, "no healthy upstream")
    operator = Operator(cluster, directory / "operator", gateway=gateway, engine=engine, **SETTINGS)
    stack.enter_context(operator).wait_ready(PATIENCE)
    cluster.expose(operator.url)
    for service, *_ in serving:
        wait_for(partial(operator.serving, service["metadata"]["name"]), PATIENCE, equals="ok")
    say(
        f"{len(serving)} services generate tokens. One more is loading, one is stopped, one is idle.", "green"
    )
    return Stage(cluster, operator, gateway, engine)


def mend(stage: Stage, frozen: list[Rule]) -> None:
    heading("The mend: llama's engine generates again")
    for fault in frozen:
        fault.mend()
    await_event(stage.cluster, cast.HUNG_ENGINE[0], "Recovered")
    views.describe(stage, "RouteTimeout", "Recovered")
    say()
    views.metrics(stage, "finding[{]|serving_up", "llama", 1)


def stay_up(stage: Stage) -> None:
    say("The cluster and the operator stay up until you press Ctrl-C. In another terminal:")
    say()
    verbatim(
        f"export KUBECONFIG={stage.cluster.kubeconfig}\n"
        f"export PATH={tool('llm-health').parent}:{tool('kubectl').parent}:$PATH\n"
        f"SETTINGS={stage.operator.config}"
    )
    say()
    command("llm-health check -A --config $SETTINGS")
    command("kubectl describe llmisvc granite -n chat")
    command("kubectl events -A")
    command(f"curl -s {stage.operator.url}/metrics")
    command(f"tail -f {stage.operator.log_file}")
    say()
    with suppress(KeyboardInterrupt):
        say("The settings file sends every probe to the stand-ins, so give it to each llm-health command.")
        signal.pause()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m hack.demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up at the end, until Ctrl-C")
    perform(partial(play, keep=parser.parse_args().keep))
