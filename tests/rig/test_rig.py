"""The rig's own claims, so that a failing scenario points at the product."""

import ssl

import pytest
import urllib3

from tests.rig import GENERATION, ApiError, crds, objects, wait_for


def one_of_everything(namespace):
    secure = objects.gateway(namespace, "secure", scheme="https", host=None, address="192.0.2.200")
    legacy = objects.legacy_model(namespace, "legacy")
    model = objects.external_model(
        namespace, "claude", api_format="messages", failing=("ReconcileFailed", "no")
    )
    workload = objects.workload_deployment(namespace, "rolling", stalled=True)
    return [
        secure,
        *objects.llm_stack(namespace, "plain"),
        *objects.llm_stack(namespace, "full", adapters=["sql"], scheduler=True, via=secure),
        *objects.llm_stack(namespace, "starting", ready=False),
        *objects.llm_stack(namespace, "stopped", stopped=True),
        *objects.llm_stack(namespace, "idle", replicas=0),
        *objects.llm_stack(namespace, "unrouted", routed=False),
        objects.llm_service(
            namespace, "broken", failing={"PresetsCombined": ("ConfigNotFound", "no such config")}
        ),
        objects.llm_config(namespace, "preset"),
        legacy,
        *objects.migrated(legacy, auth="simple"),
        objects.http_route(legacy, hostnames=("tenant.example.com",)),
        model,
        objects.http_route(model, rejected="NotAllowedByListeners"),
        objects.external_provider(namespace, "claude"),
        objects.controller_deployment(namespace, ready=0),
        workload,
        objects.pod(workload),
        objects.pod(workload, 2, unschedulable="Insufficient nvidia.com/gpu"),
        objects.pod(workload, 3, waiting="CrashLoopBackOff", last_exit="OOMKilled", restarts=4),
        objects.service_account(namespace),
    ]


def lost(sent, stored, path=""):
    """The fields that the API server pruned."""
    if isinstance(sent, list):
        return [field for pair in zip(sent, stored, strict=True) for field in lost(*pair, f"{path}[]")]
    if isinstance(sent, dict):
        kept = [
            field for key in sent if key in stored for field in lost(sent[key], stored[key], f"{path}.{key}")
        ]
        return kept + [f"{path}.{key}" for key in sent if key not in stored and sent[key]]
    return []


@pytest.mark.every_crd_set
def test_every_builder_is_accepted(cluster, namespace, crd_set):
    for body in one_of_everything(namespace):
        cluster.apply(body)
        stored = cluster.apply(body)
        if crd_set != "older":  # That release has fewer status fields.
            assert lost(body, stored) == [], body["metadata"]["name"]


@pytest.mark.parametrize("crd_set", [name for name in crds.EVERY_SET if name.endswith("older")])
def test_the_older_provider_crd_refuses_what_the_migration_writes(cluster, namespace):
    provider, _ = objects.migrated(objects.legacy_model(namespace, "legacy"))
    with pytest.raises(ApiError, match="Unsupported value"):
        cluster.create(provider)


def test_an_account_outlasts_an_api_server_restart_and_is_audited(private_cluster):
    cluster = private_cluster(chart=False)
    cluster.create(objects.service_account("default", "nobody"))
    kubeconfig = cluster.kubeconfig_for("default", "nobody")

    cluster.stop_api_server()
    cluster.start_api_server()

    with pytest.raises(RuntimeError, match="Forbidden"):
        cluster.kubectl("--kubeconfig", kubeconfig, "get", "pods")

    def refused():
        requests = cluster.audit.requests("system:serviceaccount:default:nobody")
        return [(request.verb, request.resource) for request in requests if request.code == 403]

    wait_for(refused, equals=[("list", "pods")])


def post(server, path, **options):
    with urllib3.PoolManager(retries=False, **options) as pool:
        return pool.request("POST", server.url + path, json={"model": "chat", "stream": True})


@pytest.mark.parametrize("path", GENERATION)
def test_the_server_generates_over_tls(start_server, authority, path):
    server = start_server(certificate=authority.issue())
    trust = ssl.create_default_context(cafile=authority.ca_file)

    assert post(server, f"/llm/chat{path}", ssl_context=trust).status == 200
    assert [request.model for request in server.seen(suffix=path)] == ["chat"]


def test_the_server_fails_as_told_and_is_mended(start_server):
    gateway = start_server()
    gateway.when(prefix="/hung/").hang()
    gateway.when(prefix="/flaky/", times=1).reply(503, "no healthy upstream")

    assert [post(gateway, "/flaky/v1/completions").status for _ in range(2)] == [503, 200]
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        post(gateway, "/hung/v1/completions", timeout=0.2)

    gateway.stop_listening()
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        post(gateway, "/hung/v1/completions")

    gateway.listen()
    gateway.mend()
    assert post(gateway, "/hung/v1/completions").status == 200
