"""What one tenant's worst costs the process, and how soon a neighbour's hang is found beside it."""

import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench.gateway import Gateway
from hack.bench.measure import await_count, cpu_seconds, memory, populate, report, series
from tests.rig import Cluster, Operator, objects
from tests.rig.flood import FLOODS, Flood

PODS_PER_FLOOD = 5
LONGEST = 150


def run(stack: ExitStack, directory: Path) -> None:
    """All at once: every flood, 520 adapters, and routes past and at the limits, edited each second."""
    cluster, gateway = stack.enter_context(Cluster(directory / "cluster")), Gateway(stack, directory)
    populate(cluster, ["hang-0"], 1)
    cluster.apply(objects.namespace("noisy"))
    settings = gateway.settings
    for number, name in enumerate(FLOODS):
        rule = {"from": f"flood-{number}-*", "to": stack.enter_context(Flood(name)).address}
        settings["probe"]["connectTo"].insert(0, rule)
        for pod in range(PODS_PER_FLOOD):
            cluster.apply(*objects.llm_stack("noisy", f"flood-{number}-{pod}", routed=False))
    adapters = [f"lora-{number}" for number in range(520)]
    edited = [objects.llm_stack("noisy", "adapters", adapters=adapters, model_routing=False)]
    edited += [
        objects.sprawl("noisy", "refused", 30, 128, 16, 64),
        objects.sprawl("noisy", "largest", 1, 4, 16, 64),
    ]
    for bodies in edited:
        cluster.apply(*bodies)
    services = [body for bodies in edited for body in bodies if body["kind"] == "LLMInferenceService"]
    operator = stack.enter_context(Operator(cluster, directory / "operator", **settings)).wait_ready()
    await_count(operator, r'serving_state.*"hang-0".*state="ok"', 1)

    gateway.break_some()
    struck, cpu = time.monotonic(), cpu_seconds(operator.pid)
    while not series(operator, r'serving_state.*"hang-0".*"down"') and time.monotonic() - struck < LONGEST:
        edit = int(time.monotonic())
        cluster.apply(objects.gateway("noisy", "unrelated", host=f"edit-{edit}.example.com"))
        for service in services:
            cluster.patch(service, {"spec": {"replicas": edit}})
        time.sleep(1)
    took = time.monotonic() - struck
    report("time until the neighbour is down", took, "s", 100)
    report("CPU", (cpu_seconds(operator.pid) - cpu) / took, "cores", 0.2)
    report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB", 160)
