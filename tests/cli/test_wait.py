"""`check NAME --wait`, the gate for pipelines."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.rig import GENERATION, objects, wait_for
from tests.rig.tools import REPO

HOOK = REPO / "deploy/argocd/post-sync.yaml"
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "OOMKilled", "restarts": 4}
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


@pytest.mark.parametrize("crashes", [False, True])
def test_the_old_revision_does_not_pass_for_the_new(cluster, namespace, gateway, cli, crashes):
    service, deployment, route = objects.llm_stack(namespace, "chat", age=3600)
    cluster.apply(service, deployment, route, objects.pod(deployment))
    cluster.patch(service, {"spec": {"model": {"uri": "hf://example/another"}}})
    gate = ("check", "chat", "-n", namespace, "--wait")
    assert "Gave up" in cli(*gate, "1s", stuck={"after": "1h"}).stdout

    cluster.apply(service)
    cluster.patch_status(deployment, {"replicas": 2})
    assert "Gave up" in cli(*gate, "1s", stuck={"after": "1h"}).stdout

    with ThreadPoolExecutor() as pool:
        earlier = len(gateway.seen(method="POST"))
        waiting = pool.submit(cli, *gate, "50s", stuck={"after": "10s"})
        wait_for(lambda: len(gateway.seen(method="POST")) > earlier, 30)
        changed = len(gateway.seen(method="POST"))
        cluster.apply(objects.pod(deployment, 2, **CRASHING) if crashes else deployment)

    result = waiting.result()
    assert (result.code, "Gave up" in result.stdout) == (int(crashes), False)
    if crashes:
        assert re.search(r"(?s)RolloutStalled.*chat-kserve-2.*OOMKilled", result.stdout)
    else:
        assert len(gateway.seen(method="POST")) > changed


def test_nothing_to_look_at_is_status_2(namespace, cli):
    nowhere, nothing = (
        cli("check", "-n", "typo", namespaces=[]),
        cli("check", "-n", namespace, "--wait", "1m"),
    )
    assert (nowhere.code, nowhere.stderr) == (2, "llm-health: there is no namespace typo\n")
    assert (nothing.code, "no model to wait for" in nothing.stderr) == (2, True)


def test_the_argo_cd_hook_passes_under_its_own_role(cluster, namespace, cli):
    *rights, job = yaml.safe_load_all(HOOK.read_text().replace("namespace: llm", f"namespace: {namespace}"))
    cluster.apply(*rights, *objects.llm_stack(namespace, "chat"))
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    pod = job["spec"]["template"]["spec"]
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": job["metadata"], "spec": pod})
    cluster.create(job)

    args = [namespace if arg == "llm" else arg for arg in pod["containers"][0]["args"]]
    result = cli(
        *args,
        kubeconfig=cluster.kubeconfig_for(namespace, pod["serviceAccountName"]),
        probe={"timeout": "10s"},
    )

    assert (result.code, result.stderr) == (0, "")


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
