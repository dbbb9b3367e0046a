"""What kubectl saves of a real API server gives the findings that the server itself gives."""

import pytest

from tests.logs.crashes import KV_CACHE, engine_fails
from tests.rig import objects
from tests.rig.must_gather import write

KINDS = "llmisvc,httproutes,gateways,deployments,pods,leases,events,externalproviders"


@pytest.fixture(autouse=True)
def at_that_time():
    """Here the API server sets the times."""


def gist(result):
    return sorted((f["reason"], f["layer"], f["name"]) for f in result.json["findings"])


def crashing(namespace, name):
    stack = objects.llm_stack(namespace, name, ready=False, age=3600)
    return [*stack, objects.pod(stack[1], waiting="CrashLoopBackOff", last_exit="Error", restarts=4)]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_kubectls_output_gives_what_the_cluster_gave(private_cluster, cli, gateway, tmp_path, form):
    cluster = private_cluster(chart=False)
    gone = {"PresetsCombined": ("ConfigNotFound", 'LLMInferenceServiceConfig "gone" not found')}
    controller = objects.controller_deployment("kserve")
    cluster.apply(objects.namespace("llm"), objects.namespace("kserve"), controller, objects.pod(controller))
    cluster.apply(objects.lease("kserve", duration=15, age=3600), *crashing("llm", "crash"))
    cluster.apply(
        *objects.llm_stack("llm", "fine"), objects.llm_service("llm", "lost", failing=gone, age=3600)
    )
    saved = write(tmp_path / "saved", cluster.kubectl("get", KINDS, "-A", "-o", form))

    live = cli("check", "-A", "-o", "json", cluster=cluster, stuck={"after": "5m"})
    gateway.requests.clear()
    captured = cli("check", "--from", saved, "-o", "json", cluster=cluster, stuck={"after": "5m"})

    assert [reason for reason, *_ in gist(captured)] == [
        "ControllerDown",
        "ReferenceMissing",
        "StartupStalled",
    ]
    assert (gist(captured), gateway.requests) == (gist(live), [])


def test_explain_reads_the_log_of_a_crash_with_the_users_rights(
    private_cluster, cli, start_server, authority
):
    cluster = private_cluster(tunnel=True)
    kubelet = start_server(certificate=authority.issue("example.com"))
    kubelet.when(suffix="/llm/chat-kserve-1/main").reply(200, engine_fails(KV_CACHE))
    address = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
    status = address | {"daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}}}
    *stack, pod = crashing("llm", "chat")
    pod["spec"] = pod["spec"] | {"nodeName": "node"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": status}
    cluster.apply(objects.namespace("llm"), node, *stack, pod)

    def run(command, name, **options):
        return cli(command, name, "-n", "llm", "-o", "json", cluster=cluster, **options).json

    assert run("check", "chat")["findings"][0]["message"].endswith("--previous")
    as_operator = run("explain", "llmisvc/chat", kubeconfig=cluster.kubeconfig_for())
    assert ("llm-health may not read the logs in llm" in as_operator["unseen"], kubelet.requests) == (
        True,
        [],
    )
    assert "KV cache is needed" in run("explain", "llmisvc/chat")["findings"][0]["message"]
