"""The commands in the hands of someone with few rights, a narrow terminal or a typo."""

import os
import subprocess
import sys

import pytest

from tests.rig import GENERATION, call_cli, objects, on_terminal, run_cli, write_settings
from tests.rig.ports import free_port
from tests.rig.tools import tool


def test_a_user_who_may_read_one_kind_in_one_namespace(cluster, namespace, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"), objects.service_account(namespace, "tenant"))
    cluster.kubectl("-n", namespace, "create", "role", "tenant", "--verb=get,list", "--resource=llmisvc")
    account = f"--serviceaccount={namespace}:tenant"
    cluster.kubectl("-n", namespace, "create", "rolebinding", "tenant", "--role=tenant", account)
    as_tenant = {"kubeconfig": cluster.kubeconfig_for(namespace, "tenant"), "probe": {"timeout": "10s"}}

    own = cli("check", "-n", namespace, **as_tenant)
    other = cli("check", "-n", "default", **as_tenant)

    assert (own.code, own.stderr) == (0, "")
    assert own.stdout.count("may not") == 1
    assert own.stdout.endswith("Verified 1 of 1 target.\n")
    assert (other.code, other.stdout, other.stderr.count("\n")) == (2, "", 1)
    assert "403" in other.stderr

    cluster.apply(*objects.llm_stack(namespace, "chat", replicas=2))
    gate = cli("check", "-n", namespace, "--wait", "1m", **as_tenant)
    assert (gate.code, "the old revision may be" in " ".join(gate.stdout.split())) == (3, True)


def test_a_fault_elsewhere_does_not_fail_a_named_check(cluster, namespace, platform, cli):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    cluster.apply(objects.controller_deployment(platform, "maas-controller", replicas=0))

    assert cli("check", "chat", "-n", namespace, probe={"timeout": "10s"}).code == 0
    assert "ControllerDown" in cli("check", "-n", namespace).stdout


def test_a_pipe_is_plain_and_a_terminal_has_colour_and_progress(cluster, namespace, gateway, tmp_path):
    cluster.apply(*objects.llm_stack(namespace, "chat", age=3600))
    cluster.apply(*objects.llm_stack(namespace, "a-model-with-a-very-long-name-for-its-quantised-weights"))
    gateway.when(suffix=GENERATION, model="chat").hang()
    write_settings(config := tmp_path / "settings.yaml", gateway=gateway, platformNamespaces=["ingress"])
    args = ["check", "-n", namespace, "--kubeconfig", cluster.kubeconfig, "--config", config]

    piped = run_cli(*args, env={"COLUMNS": "80"})
    shown = on_terminal(*args)

    assert "\x1b" not in piped.stdout + piped.stderr
    assert max(map(len, piped.stdout.splitlines())) <= 80
    assert "\x1b[1;31mdown" in shown
    assert "Probing" in shown


UNREACHABLE = """
clusters: [{{name: c, cluster: {{server: "https://127.0.0.1:{port}"}}}}]
users: [{{name: u, user: {{token: the-users-token}}}}]
contexts: [{{name: x, context: {{cluster: c, user: u}}}}]
current-context: x
"""


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("check --kubeconfig absent", "no kubeconfig at absent"),
        ("run --kubeconfig absent", "no kubeconfig at absent"),
        ("check --kubeconfig torn", "cannot use torn"),
        ("check --kubeconfig unreachable", "the API server does not answer"),
        ("check --kubeconfig unreachable --context typo", "typo"),
        ("check --kubeconfig unreachable --wait soon", "bad --wait: write a duration"),
        ("check --kubeconfig unreachable -n ../x", "cannot be the name of a namespace"),
        ("explain pod/chat --kubeconfig unreachable", 'no kind is named "pod"; choose from llmisvc'),
        ("run --config typo", "probe.intervall: unknown key"),
        ("logs - --config absent", "cannot read absent"),
    ],
)
def test_not_getting_there_is_one_line_and_status_2(tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unreachable").write_text(UNREACHABLE.format(port=free_port()))
    (tmp_path / "torn").write_text("users: [{user: {token: the-users-token")
    (tmp_path / "typo").write_text("probe: {intervall: 30s}")

    result = call_cli(*args.split())

    assert (result.code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr
    assert "the-users-token" not in result.stderr


@pytest.mark.parametrize("args", ["--help", "--version", "check --help"])
def test_help_loads_neither_kopf_nor_the_kubernetes_client(args):
    command = [sys.executable, "-X", "importtime", "-m", "llm_health", *args.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "llm-health" in done.stdout
    assert loaded & {"typer", "kopf", "kubernetes", "aiohttp"} == {"typer"}


def test_kubectl_finds_the_plugin(tools):
    environment = {"PATH": str(tool("kubectl-llm_health").parent), "KUBECONFIG": os.devnull}
    shown = subprocess.check_output(
        [tool("kubectl"), "llm-health", "check", "-h"], env=environment, text=True
    )
    assert shown.startswith("Usage: kubectl llm-health check")
