"""`check NAME --wait`, the gate for pipelines."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import GENERATION, objects, wait_for

PATIENT = {"after": "2s", "startup": "1h"}


def test_it_passes_once_the_service_really_generates(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat", ready=False))
    loading = gateway.when().reply(503, "no healthy upstream")

    with ThreadPoolExecutor() as pool:
        gate = pool.submit(cli, "check", "chat", "-n", namespace, "--wait", "10m", stuck=PATIENT)
        wait_for(lambda: loading.hits >= 3, 40)
        assert not gate.done()
        cluster.apply(*objects.llm_stack(namespace, "chat"))
        gateway.mend()

    assert (gate.result().code, gate.result().stderr) == (0, "")
    assert gate.result().stdout.endswith("Verified 1 of 1 target.\n")


def test_it_fails_early_on_a_ready_service_that_hangs(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when(suffix=GENERATION).hang()

    result = cli("check", "chat", "-n", namespace, "--wait", "10m")

    assert result.code == 1
    assert "critical RouteTimeout [engine]" in result.stdout


def test_it_fails_early_on_a_pod_that_cannot_start(cluster, namespace, gateway, cli):
    service, deployment, route = objects.llm_stack(namespace, "chat", ready=False)
    cluster.apply(service, deployment, route, objects.pod(deployment, unschedulable="Insufficient gpu"))
    gateway.when().reply(503)

    result = cli("check", "chat", "-n", namespace, "--wait", "10m", stuck=PATIENT)

    assert result.code == 1
    assert "StartupStalled [workload]" in result.stdout
    assert "Insufficient gpu" in " ".join(result.stdout.split())


def test_running_out_of_time_is_a_failure(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat", ready=False))
    gateway.when().reply(503)

    result = cli("check", "chat", "-n", namespace, "--wait", "2s", stuck=PATIENT)

    assert result.code == 1
    assert result.stdout.endswith("Gave up after 2s. Verified 0 of 1 target.\n")


def test_a_stopped_service_does_not_pass(cluster, namespace, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat", stopped=True))
    assert cli("check", "chat", "-n", namespace, "--wait", "10m").code == 3


@pytest.mark.parametrize(("reply", "code"), [(None, 0), ((429, {"error": "slow down"}), 1)])
def test_a_billed_request_needs_the_flag_and_is_not_repeated_at_each_look(
    cluster, namespace, gateway, cli, reply, code
):
    model = objects.external_model(namespace, "gpt", providers=["acme"])
    cluster.apply(objects.external_provider(namespace, "acme"), model, objects.http_route(model))
    if reply:
        gateway.when(method="POST").reply(*reply)
    gate = ("check", "gpt", "-n", namespace, "--wait", "3s")

    assert (cli(*gate).code, gateway.seen(method="POST")) == (3, [])
    assert (cli(*gate, "--allow-billed").code, len(gateway.seen(method="POST"))) == (code, 1)
