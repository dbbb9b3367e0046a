"""One tenant does its worst, and a neighbour's hang is found all the same."""

from tests.faults.looks import LONG, ever_found, states
from tests.rig import GENERATION, objects, wait_for
from tests.rig.flood import FLOODS, REPLY, Flood


def test_pods_that_never_stop_sending(cluster, namespace, gateway, start_operator, cleanup):
    names = {f"flood-{number}": flood for number, flood in enumerate(FLOODS)}
    for name in names:
        cluster.apply(*objects.llm_stack(namespace, name, routed=False))
    cluster.apply(*objects.llm_stack(namespace, "neighbour"))
    rules = [{"from": f"{name}-*", "to": cleanup.enter_context(Flood(names[name])).address} for name in names]
    gateway.when(suffix=GENERATION).hang()

    operator = start_operator(probe={"timeout": "2s", "interval": "5s", "connectTo": rules})

    wait_for(lambda: operator.reasons("neighbour"), LONG, equals=["RouteTimeout"])
    answering = [name for name, flood in names.items() if FLOODS[flood][0] == REPLY]
    assert [states(operator)[name] for name in answering] == ["ok"] * len(answering)
    assert "ProbeImpaired" not in {reason for _, reason in ever_found(operator)}
    assert operator.metrics().value("process_resident_memory_bytes") < 160 << 20


def test_an_error_that_names_an_api_which_is_down_blinds_no_one(private_cluster, gateway, start_operator):
    cluster = private_cluster()
    spec = {"group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    aggregated = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    absent = {"service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": True}
    cluster.apply(aggregated | {"metadata": {"name": "v1.metrics.example.com"}, "spec": spec | absent})
    error = ("ReconcileError", 'no matches for kind "Usage" in version "metrics.example.com/v1"')
    cluster.apply(*objects.llm_stack("default", "noisy", failing={"HTTPRoutesReady": error}, age=600))
    neighbour = cluster.apply(*objects.llm_stack("default", "neighbour"))
    operator = start_operator(cluster)
    wait_for(lambda: any("metrics.example.com" in each.uri for each in operator.api_requests()), LONG)

    gateway.when(route="neighbour").reply(500)

    wait_for(lambda: cluster.events(neighbour, "RouteError"), LONG)
