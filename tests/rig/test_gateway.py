"""The stand-in gateway gives the status that Envoy gives, and its engines refuse what vLLM refuses."""

import ssl
from collections import defaultdict
from types import SimpleNamespace

import pytest
import urllib3

from tests.rig import Engine, objects
from tests.rig.objects.routing import MODEL_HEADER

CHAT, LONG_NAME = "/v1/chat/completions", "publishers/llm/models/chat"
HOST, INSIDE = "llm.example.com", "llm-istio.ingress.svc.cluster.local"


def holding(*bodies):
    applied = defaultdict(dict)
    for body in bodies:
        applied[body["kind"]][body["metadata"]["namespace"], body["metadata"]["name"]] = body
    return SimpleNamespace(applied=applied)


def post(server, host, path, model="chat", header=None, **options):
    headers = {"Host": host} | ({MODEL_HEADER: header} if header else {})
    with urllib3.PoolManager(retries=False, **options) as pool:
        return pool.request("POST", server.url + path, json={"model": model}, headers=headers)


@pytest.mark.parametrize(
    ("host", "path", "options", "status", "words"),
    [
        (HOST, f"/llm/chat{CHAT}", {}, 200, "Hello"),
        (HOST, f"/{LONG_NAME}{CHAT}", {"model": LONG_NAME}, 200, "Hello"),
        (HOST, CHAT, {"header": LONG_NAME}, 200, "Hello"),
        (HOST, CHAT, {}, 404, ""),
        (HOST, CHAT, {"header": "chat"}, 404, ""),
        (HOST, f"/llm/chatter{CHAT}", {}, 404, ""),
        (INSIDE, f"/llm/chat{CHAT}", {}, 404, ""),
        (f"{HOST}:81", f"/llm/chat{CHAT}", {}, 404, ""),
        (HOST, f"/llm/rejected{CHAT}", {"model": "rejected"}, 404, ""),
        (HOST, f"/llm/poolless{CHAT}", {"model": "poolless"}, 500, ""),
        (HOST, f"/llm/chat{CHAT}", {"model": "other"}, 404, "The model `other` does not exist"),
        (HOST, "/llm/chat/v1/embeddings", {}, 404, "Not Found"),
        (HOST, f"/llm/speech{CHAT}", {"model": "speech"}, 404, "Not Found"),
        ("chat-kserve-workload-svc.llm.svc:8000", CHAT, {}, 200, "Hello"),
    ],
)
def test_a_request_gets_what_the_routes_and_the_engine_allow(
    start_gateway, host, path, options, status, words
):
    rejected = objects.llm_service("llm", "rejected")
    poolless = objects.llm_service("llm", "poolless", scheduler=True)
    cluster = holding(
        objects.gateway(),
        *objects.llm_stack("llm", "chat"),
        *objects.llm_stack("llm", "speech"),
        *(rejected, objects.http_route(rejected, rejected="NotAllowedByListeners")),
        *(poolless, objects.http_route(poolless, unresolved="BackendNotFound")),
    )
    gateway = start_gateway(cluster=cluster)
    gateway.engines["speech"] = Engine(["speech"], ["/v1/audio/transcriptions"])

    reply = post(gateway, host, path, **options)

    assert reply.status == status
    assert words in reply.data.decode() if words else reply.data == b""


@pytest.mark.parametrize("listener", [HOST, None])
def test_the_certificate_has_the_public_name_and_not_the_services(start_gateway, authority, listener):
    via = objects.gateway(scheme="https", host=listener, address=HOST)
    gateway = start_gateway(cluster=holding(via, *objects.llm_stack("llm", "chat")), authority=authority)
    trust = {"ssl_context": ssl.create_default_context(cafile=authority.ca_file)}

    assert post(gateway, HOST, f"/llm/chat{CHAT}", server_hostname=HOST, **trust).status == 200
    with pytest.raises(urllib3.exceptions.SSLError, match="Hostname mismatch"):
        post(gateway, INSIDE, f"/llm/chat{CHAT}", server_hostname=INSIDE, **trust)
