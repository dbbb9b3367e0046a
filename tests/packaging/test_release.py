"""A release's life on a real API server, in a namespace that enforces restricted Pod Security."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from llm_health import __version__
from llm_health.app.metrics_key import parse_key
from llm_health.settings import Settings
from tests.chart.helm import CHART, ROOT, helm, of_kind, only
from tests.rig import ApiError, Cluster, objects, wait_for
from tests.rig.ports import free_port
from tests.rig.tools import tool

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
CONTROLLERS = ["deployment-controller", "replicaset-controller", "garbage-collector-controller"]
EVERYTHING = {
    "replicaCount": 2,
    "probeAccounts": ["llm"],
    "networkPolicy": {"enabled": True, "from": [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]},
    "config": {"namespaces": ["llm"], "platformNamespaces": [objects.GATEWAY_NAMESPACE]},
}


def render_with_hooks(**values):
    text = helm("template", "llm-health", CHART, "--namespace", "llm-health", values=values)
    return list(filter(None, yaml.safe_load_all(text)))


class Release:
    """In a restricted namespace of its own name. Controllers make its pods, which no kubelet starts."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        cluster.create(objects.namespace(name, labels=RESTRICTED))

    def helm(self, verb, *args, **options):
        return self.cluster.helm(verb, self.name, *args, "--namespace", self.name, **options)

    def install(self, values):
        self.helm(
            "upgrade",
            CHART,
            "--install",
            "--reset-then-reuse-values",
            "--values",
            "-",
            stdin=json.dumps(values),
        )

    def list(self, api_version, kind):
        return self.cluster.list(api_version, kind, self.name)

    def hooks(self):
        return list(
            filter(None, yaml.safe_load_all(self.cluster.helm("get", "hooks", self.name, "-n", self.name)))
        )

    def objects(self, kinds):
        label = f"app.kubernetes.io/instance={self.name}"
        return self.cluster.kubectl("get", ",".join(kinds), "-A", "-l", label, "-o", "name").split()


@pytest.fixture(scope="module")
def plane(tools, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("releases"), chart=False, controllers=CONTROLLERS) as cluster:
        cluster.create(objects.namespace("llm"))
        yield cluster


@pytest.mark.slow
def test_the_operators_pod_and_the_hooks_are_admitted(plane):
    release = Release(plane, "admitted")
    release.install({"extraCA": {"configMap": "company"}, "keySecrets": ["maas"]})

    (pod,) = wait_for(lambda: release.list("v1", "Pod"), 60)
    hook = plane.create(only(release.hooks(), "Pod"))
    assert hook["spec"]["containers"][0]["image"] == pod["spec"]["containers"][0]["image"]


@pytest.mark.slow
def test_both_are_refused_with_a_looser_security_context(plane):
    release = Release(plane, "refused")
    release.install({"securityContext": {"allowPrivilegeEscalation": True}})

    wait_for(lambda: "violates PodSecurity" in str(release.list("apps/v1", "ReplicaSet")), 60)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        plane.create(only(release.hooks(), "Pod"))
    assert release.list("v1", "Pod") == []


@pytest.mark.slow
def test_an_upgrade_rolls_the_pods_and_an_uninstall_leaves_nothing(plane):
    kinds = {"Pod", "ReplicaSet"} | {obj["kind"] for obj in render_with_hooks(**EVERYTHING)}
    release = Release(plane, "lifetime")
    release.install({})
    wait_for(lambda: release.list("v1", "Pod"), 60)

    release.install(EVERYTHING)

    def checksums():
        return {pod["metadata"]["annotations"]["checksum/config"] for pod in release.list("v1", "Pod")}

    wait_for(lambda: len(checksums()), 60, equals=2)
    assert "serviceaccount/llm-health-probe" in release.objects(kinds)

    release.helm("uninstall")

    wait_for(lambda: release.objects(kinds), 90, equals=[])
    assert release.list("v1", "Secret") == []


@pytest.mark.slow
def test_the_plain_manifest_is_applied_as_the_docs_say(plane):
    (commands,) = re.findall(r"(?s)## With kubectl.*?```sh(.*?)```", (ROOT / "docs/install.md").read_text())
    env = {
        "PATH": f"{tool('kubectl').parent}:{os.defpath}",
        "HOME": plane.directory,
        "KUBECONFIG": plane.kubeconfig,
        "REGISTRY": "registry.example.com/ops",
    }
    subprocess.run(["sh", "-ec", commands], cwd=ROOT, env=env, check=True)

    (pod,) = wait_for(lambda: plane.list("v1", "Pod", "llm-health"), 60)
    assert pod["spec"]["containers"][0]["image"] == f"registry.example.com/ops/llm-health:{__version__}"
    assert parse_key(plane.metrics_key().encode())


@pytest.mark.slow
def test_helm_test_runs_the_hook_and_clears_it_away(plane, cleanup):
    release = Release(plane, "tested")
    release.install(EVERYTHING | {"probeAccounts": []})
    hooks = release.hooks()
    pod = only(hooks, "Pod")

    test = cleanup.enter_context(ThreadPoolExecutor(1)).submit(release.helm, "test", "--timeout", "90s")

    wait_for(lambda: plane.get(pod), 60)
    assert plane.get(only(hooks, "NetworkPolicy"))
    plane.patch_status(pod, {"phase": "Succeeded"})
    assert "Succeeded" in test.result()
    wait_for(lambda: [plane.get(hook) for hook in hooks], equals=[None, None])


def test_the_hook_asks_the_service_and_is_let_in_but_is_not_behind_it():
    rendered = render_with_hooks(**EVERYTHING, service={"port": 9100})
    pod = only(rendered, "Pod")
    labels = pod["metadata"]["labels"].items()
    operator = only(rendered, "Service")["spec"]["selector"]
    policies = {obj["metadata"]["name"]: obj["spec"] for obj in of_kind(rendered, "NetworkPolicy")}
    policy = policies["llm-health-test"]

    assert pod["spec"]["containers"][0]["args"][0] == "http://llm-health.llm-health.svc:9100"
    assert not labels >= operator.items()
    assert policy["podSelector"]["matchLabels"] == operator
    assert labels >= policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"].items()


def run_hook(url, seconds, key_file=os.devnull):
    (container,) = only(render_with_hooks(), "Pod")["spec"]["containers"]
    _python, *arguments = (
        word.replace(str(Settings().key_file), str(key_file)) for word in container["command"]
    )
    command = [sys.executable, *arguments, url, str(seconds)]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def test_the_hook_passes_on_a_working_operator_with_its_key(start_operator, tmp_path):
    (key_file := tmp_path / "key").write_text("a-key-for-this-test\n")
    operator = start_operator(wait=False, listen=f"0.0.0.0:{free_port()}", keyFile=key_file)
    passed = (0, "llm-health is ready, and none of its watches is failing\n")
    assert run_hook(operator.url, 60, key_file) == passed

    code, output = run_hook(operator.url, 0, tmp_path / "absent")
    assert (code, "Secret llm-health-metrics" in output, "401" in output) == (1, True, True)


def test_the_hook_names_what_the_operator_may_not_watch(cluster, namespace, start_operator):
    cluster.create(objects.service_account(namespace, "powerless"))
    operator = start_operator(kubeconfig=cluster.kubeconfig_for(namespace, "powerless"))
    code, output = run_hook(operator.url, 0)
    assert code == 1
    assert output.startswith("llm-health cannot watch ")
    assert "llminferenceservices.serving.kserve.io" in output


def test_the_hook_fails_in_one_line_with_no_operator(tools):
    url = f"http://127.0.0.1:{free_port()}"
    code, output = run_hook(url, 0)
    (line,) = output.splitlines()
    assert code == 1
    assert line.startswith(f"llm-health is not ready at {url}: ")
