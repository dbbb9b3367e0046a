"""`check NAME --wait`, the gate for pipelines."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import yaml

from tests.rig import GENERATION, objects, wait_for
from tests.rig.tools import REPO

HOOK = REPO / "deploy/argocd/post-sync.yaml"
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "OOMKilled", "restarts": 4}
UNHURRIED = {"timeout": "20s"}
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

    assert gate.result().code == 0
    assert f"{namespace}/chat: The rollout of Deployment" in gate.result().stderr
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
    cluster.apply(service)
    cluster.patch_status(deployment, {"replicas": 2})

    with ThreadPoolExecutor() as pool:
        earlier = len(gateway.seen(method="POST"))
        waiting = pool.submit(cli, *gate, "50s", stuck={"after": "10s"})
        wait_for(lambda: len(gateway.seen(method="POST")) > earlier, 30)
        changed = len(gateway.seen(method="POST"))
        cluster.apply(objects.pod(deployment, 2, **CRASHING) if crashes else deployment)

    result = waiting.result()
    assert (result.code, "Gave up" in result.stdout) == (int(crashes), False)
    assert f"Verified {int(not crashes)} of 1" in result.stdout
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

    assert result.code == 0, result


def test_when_the_time_runs_out_it_says_what_it_was_waiting_for(cluster, namespace, gateway, cli):
    service, deployment, route = objects.llm_stack(namespace, "chat", ready=False)
    cluster.apply(service, deployment, route, objects.pod(deployment, ready=False))
    # The deadline ends the first look too.
    gateway.when().hang()

    result = cli(*gate_for(namespace, "8s"), "-o", "junit", stuck=PATIENT, probe={"timeout": "5m"})

    assert result.code == 1
    assert "chat-kserve-1 is loading" in ElementTree.fromstring(result.stdout).find("*/failure").get(
        "message"
    )
    assert "Gave up after 8s. Verified 0 of 1 target, and 1 failed." in result.stdout


@pytest.mark.parametrize("choice", [["chat"], ["-l", "tier=gold"]])
def test_a_stopped_service_does_not_pass(cluster, namespace, cli, choice):
    cluster.apply(*objects.llm_stack(namespace, "chat", stopped=True, labels={"tier": "gold"}))
    result = cli("check", *choice, "-n", namespace, "--wait", "10m")
    assert (result.code, "since it is stopped" in result.stdout) == (3, True)


def gate_for(namespace, limit="10m"):
    return "check", "chat", "-n", namespace, "--wait", limit


def test_a_model_that_loses_some_requests_cannot_pass_by_trying_again(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    # The first look passes, and no run of 20 can.
    fates = itertools.cycle([False] * 15 + [True])
    gateway.when(route="chat", suffix=GENERATION, where=lambda _: next(fates)).reply(500, "lost")

    result = cli(*gate_for(namespace), "-o", "json", probe=UNHURRIED)

    assert (result.code, result.json["targets"][0]["result"]) == (1, "failed")
    assert re.match(r"\d+ of the gate's \d+ requests failed", result.json["targets"][0]["why"])


def test_samples_go_to_every_address_and_what_is_skipped_is_listed(
    cluster, namespace, gateway, start_server, cli
):
    service, deployment, route = objects.llm_stack(namespace, "chat", replicas=3)
    cluster.apply(service, deployment, route, *(objects.pod(deployment, number) for number in (1, 2, 3)))
    gateway.when(prefix="/publishers/").reply(403)
    (closed := start_server()).stop_listening()

    for output in ("table", "json", "junit", "markdown"):
        before = len(gateway.seen(method="POST"))
        result = cli(*gate_for(namespace), "--samples", "12", "-o", output, engine=closed, probe=UNHURRIED)
        said = " ".join(result.stdout.split())
        assert (result.code, "3 of its 3 pods, which could not be reached" in said) == (0, True)
        assert re.search(r"/publishers/\S+, which refused our credential", said)
    sent = [each.path for each in gateway.seen(method="POST")[before:] if "publishers" not in each.path]
    assert (len(sent) >= 12, len(set(sent))) == (True, 2)


def restart(cluster, gateway, deployment):
    cluster.apply(objects.set_ready(objects.restart(objects.pod(deployment))))


def replace(cluster, gateway, deployment):
    cluster.apply(objects.pod(deployment, 2))
    cluster.delete(objects.pod(deployment))


def lose_some(cluster, gateway, deployment):
    fates = itertools.cycle([True] + [False] * 4)
    gateway.when(route="chat", suffix=GENERATION, where=lambda _: next(fates)).reply(500, "lost")


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (restart, "chat-kserve-1 restarted"),
        (replace, "chat-kserve-1 was replaced"),
        (lose_some, "into its soak"),
    ],
)
def test_what_spoils_a_soak(cluster, namespace, gateway, cli, harm, words):
    service, deployment, route = objects.llm_stack(namespace, "chat")
    cluster.apply(service, deployment, route, objects.pod(deployment))

    with ThreadPoolExecutor() as pool:
        gate = pool.submit(cli, *gate_for(namespace), "--samples", "1", "--soak", "50s", probe=UNHURRIED)
        wait_for(lambda: gate.done() or len(gateway.seen(method="POST")) > 12, 50)
        harm(cluster, gateway, deployment)

    assert (gate.result().code, words in " ".join(gate.result().stdout.split())) == (1, True)


def test_a_healthy_model_passes_its_soak(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    result = cli(*gate_for(namespace), "--samples", "1", "--soak", "2s", probe=UNHURRIED)
    assert (result.code, "must stay healthy" in result.stderr) == (0, True)


def test_a_new_revision_starts_its_samples_again(cluster, namespace, gateway, cli):
    service, *rest = objects.llm_stack(namespace, "chat")
    cluster.apply(service, *rest)

    with ThreadPoolExecutor() as pool:
        gate = pool.submit(cli, *gate_for(namespace), "--samples", "2", "--soak", "12s", probe=UNHURRIED)
        wait_for(lambda: gate.done() or len(gateway.seen(method="POST")) > 12, 50)
        cluster.patch(service, {"spec": {"model": {"uri": "hf://example/another"}}})
        cluster.patch_status(service, {"observedGeneration": 2})

    assert (gate.result().code, gate.result().stderr.count("Sending 2 requests")) == (0, 2)


def test_an_address_that_is_throttled_is_left_alone_and_listed(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when(prefix="/publishers/").reply(429, "slow down", {"Retry-After": "600"})
    result = cli(*gate_for(namespace), probe=UNHURRIED)
    assert (result.code, "which a rate limit closed" in " ".join(result.stdout.split())) == (0, True)


@pytest.mark.parametrize(("reply", "code"), [(None, 0), ((429, {"error": "slow down"}), 1)])
def test_a_billed_request_needs_the_flag_and_is_not_repeated_at_each_look(
    cluster, namespace, gateway, cli, reply, code
):
    model = objects.external_model(namespace, "gpt", providers=["acme"])
    cluster.apply(objects.external_provider(namespace, "acme"), model, objects.http_route(model))
    if reply:
        gateway.when(method="POST").reply(*reply)
    gate = ("check", "gpt", "-n", namespace, "--wait", "8s" if reply else "10m")

    assert (cli(*gate).code, gateway.seen(method="POST")) == (3, [])
    assert (cli(*gate, "--allow-billed").code, len(gateway.seen(method="POST"))) == (code, 1)
