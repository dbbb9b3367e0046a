import os
import re
import subprocess

import pytest

from tests.rig import GENERATION, objects
from tests.rig.tools import tool

PATH = ["crd", "controller", "object", "route", "gateway", "endpoint picker", "engine"]


def states(result):
    return {step["layer"]: step["state"] for step in result.json["path"]}


@pytest.mark.parametrize("broken", [None, "gateway", "endpoint picker", "engine"])
def test_it_marks_where_a_request_breaks(cluster, namespace, platform, gateway, engine, cli, broken):
    cluster.apply(objects.controller_deployment(platform))
    cluster.apply(*objects.llm_stack(namespace, "chat", scheduler=True, age=3600))
    if broken:
        gateway.when(suffix="" if broken == "gateway" else GENERATION).reply(502)
    if broken == "engine":
        engine.when(suffix=GENERATION).reply(500)

    result = cli("explain", "llmisvc/chat", "-n", namespace, "-o", "json", probe={"timeout": "10s"})

    assert list(states(result)) == PATH
    assert [layer for layer, state in states(result).items() if state == "broken"] == [broken] * bool(broken)
    assert broken or set(states(result).values()) == {"ok"}
    assert result.code == bool(broken)


def test_a_refused_route_breaks_at_the_route(cluster, namespace, gateway, engine, cli):
    service, deployment, _ = objects.llm_stack(namespace, "chat", age=3600)
    cluster.apply(service, deployment, objects.http_route(service, rejected="NotAllowedByListeners"))

    result = cli("explain", "LLMInferenceService/chat", "-n", namespace, "-o", "json")

    assert [layer for layer, state in states(result).items() if state == "broken"] == ["route"]


@pytest.mark.parametrize("kind", ["externalmodel", "externalprovider", "legacymodel"])
def test_an_external_model_ends_at_its_provider_and_bills_nothing(cluster, namespace, gateway, cli, kind):
    legacy = objects.legacy_model(namespace, "gpt")
    provider, model = objects.migrated(legacy)
    cluster.apply(legacy, provider, model, objects.http_route(model))

    result = cli("explain", f"{kind}/gpt", "-n", namespace, "-o", "json", probe={"timeout": "10s"})

    assert (result.code, states(result)["gateway"], states(result)["provider"]) == (3, "ok", "unknown")
    assert "--allow-billed" in result.json["path"][-1]["seen"][0]
    assert gateway.seen(method="POST") == []


def test_its_curl_repeats_the_probe_and_holds_no_token(cluster, namespace, gateway, cli, tmp_path):
    cluster.apply(*objects.llm_stack(namespace, "chat", model="it's $(odd)", age=3600))
    gateway.when(suffix=GENERATION).reply(500, "boom")
    key = tmp_path / "key"
    key.write_text("the-probes-key")
    credentials = [{"hosts": ["*"], "namespaces": [namespace], "tokenFile": key}]
    probe = {"credentials": credentials, "tokensOverHTTP": True, "timeout": "10s"}

    shown = cli("explain", "llmisvc/chat", "-n", namespace, probe=probe, env={"COLUMNS": "80"}).stdout
    command = shown.partition("To repeat the probe:\n  $ ")[2]
    assert f"--connect-to ::{gateway.address}" in command
    probed = gateway.seen(prefix=f"/{namespace}/chat/", suffix=GENERATION)[-1]
    environment = {"PATH": str(tool("curl").parent) + os.pathsep + os.defpath, "TOKEN": "my-own"}
    reply = subprocess.run(["sh", "-c", command], env=environment, capture_output=True, text=True)

    repeated = gateway.requests[-1]
    assert reply.stdout.endswith("boom")
    assert (repeated.host, repeated.path, repeated.json) == (probed.host, probed.path, probed.json)
    assert (probed.headers["Authorization"], repeated.headers["Authorization"]) == (
        "Bearer the-probes-key",
        "Bearer my-own",
    )
    assert "the-probes-key" not in shown
    assert repeated.model == "it's $(odd)"


@pytest.mark.parametrize("picks", ["....", "xxxxxxxx", ".xxx", "x.x.", "x..xxx"])
def test_one_hung_replica_gives_the_same_answer_whichever_the_picker_chooses(
    cluster, namespace, gateway, engine, cli, picks
):
    stack = objects.llm_stack(namespace, "chat", replicas=2, scheduler=True, age=3600)
    cluster.apply(*stack, objects.pod(stack[1], 1), objects.pod(stack[1], 2))
    engine.when(host="192.0.2.2", suffix=GENERATION).hang()
    coming = iter(picks)
    gateway.when(suffix=GENERATION, where=lambda _: next(coming, ".") == "x").hang()

    result = cli("explain", "llmisvc/chat", "-n", namespace, "-o", "json", probe={"timeout": "2s"})

    assert (result.code, result.stderr, result.json["targets"][0]["serving"]) == (1, "", "degraded")
    assert [finding["reason"] for finding in result.json["findings"]] == ["ReplicaFailing"]
    listed = [(replica["pod"], replica["state"]) for replica in result.json["replicas"]]
    assert listed == [("chat-kserve-1", "ok"), ("chat-kserve-2", "failing")]


def test_a_rule_with_no_backend_is_the_routes_fault_and_not_the_pickers(
    cluster, namespace, gateway, engine, cli
):
    service, deployment, route = objects.llm_stack(namespace, "chat", scheduler=True)
    for rule in route["spec"]["rules"]:
        if rule["backendRefs"][0]["kind"] == "InferencePool":
            del rule["backendRefs"]
    cluster.apply(service, deployment, route, objects.pod(deployment))
    gateway.when(method="POST").reply(500, "")

    result = cli("explain", "llmisvc/chat", "-n", namespace)

    assert (result.code, re.findall(r"^BROKEN +(\w+)", result.stdout, re.MULTILINE)) == (1, ["route"])
    assert "has no backend" in " ".join(result.stdout.split())
