"""What a probe sends, and what it learns of how a server likes to be asked."""

import re

import pytest

from llm_health.model.target import Task
from tests.probes.client import route
from tests.rig import GENERATION, wait_for

CHAT, COMPLETION, EMBEDDING, RERANK = "/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/rerank"


def error(message):
    return {"error": {"message": message}}


UNSUPPORTED = error("The model does not support this API")
NO_LOGITS = (500, error("the current context does not logits computation. skipping"))
NO_PATH = (404, "")
# name: the answers that differ from a healthy one, and the path that works
SERVERS = {
    "vLLM, no template": ({CHAT: (400, error("default chat template is no longer allowed"))}, COMPLETION),
    "TGI, no template": ({CHAT: (422, {"error": "Template error: template not found"})}, COMPLETION),
    "a 500 for no template": ({CHAT: (500, error("tokenizer.chat_template is not set"))}, COMPLETION),
    "a model's template not found": ({CHAT: (400, error("model x: chat template not found"))}, COMPLETION),
    "embedding, by 400": (dict.fromkeys((CHAT, COMPLETION), (400, UNSUPPORTED)), EMBEDDING),
    "embedding, by 200": (dict.fromkeys((CHAT, COMPLETION), (200, UNSUPPORTED)), EMBEDDING),
    "embedding, by 501": (dict.fromkeys((CHAT, COMPLETION), (501, UNSUPPORTED)), EMBEDDING),
    "embedding, by 404": (dict.fromkeys((CHAT, COMPLETION), NO_PATH), EMBEDDING),
    "llama.cpp, embedding": (dict.fromkeys((CHAT, COMPLETION), NO_LOGITS), EMBEDDING),
    "llama.cpp, rerank": ({CHAT: NO_LOGITS, COMPLETION: NO_LOGITS, EMBEDDING: (501, UNSUPPORTED)}, RERANK),
    "ranks as a bare list": (
        dict.fromkeys((CHAT, COMPLETION, EMBEDDING), (400, UNSUPPORTED)) | {RERANK: (200, '[{"score": 0}]')},
        RERANK,
    ),
    "TEI, rerank": (
        {"/rerank": (200, '[{"index": 0, "score": 0.4}]')}
        | dict.fromkeys((CHAT, COMPLETION, RERANK), NO_PATH)
        | {EMBEDDING: (424, {"message": "Model is not an embedding model", "type": "Backend"})},
        "/chat/rerank",
    ),
}


def test_the_request_is_one_streamed_token_behind_a_new_nonce(gateway, client):
    client.probe(), client.probe()
    first, second = (request.json for request in gateway.requests)
    [prompt], [other] = first.pop("messages"), second.pop("messages")
    assert first == {"model": "chat", "max_tokens": 1, "stream": True}
    assert re.fullmatch("[0-9a-f]{8} ping", prompt["content"])
    assert prompt["content"][:8] != other["content"][:8]


@pytest.mark.parametrize("name", SERVERS)
def test_the_task_is_found_once(gateway, client, name):
    answers, path = SERVERS[name]
    for suffix, answer in answers.items():
        gateway.when(suffix=suffix).reply(*answer)
    assert client.probe().generated
    gateway.requests.clear()
    assert client.probe().generated
    [request] = gateway.requests
    assert request.path.endswith(path)
    assert ("texts" in request.json) == name.startswith("TEI")


def test_each_complaint_about_the_request_is_obeyed_once(gateway, client):
    complaints = {
        "Use 'max_completion_tokens' instead of 'max_tokens'": lambda r: "max_tokens" in r.json,
        "Invalid output tokens: expected a value >= 16": lambda r: r.json.get("max_completion_tokens") == 1,
        "Streaming is not allowed": lambda r: r.json["stream"],
    }
    for message, applies in complaints.items():
        gateway.when(where=applies).reply(400, error(message))
    assert client.probe().generated
    assert client.probe().generated
    assert [request.path.endswith(CHAT) for request in gateway.requests] == [True] * 5
    assert gateway.requests[-1].json["max_completion_tokens"] == 16


def test_a_fault_is_not_taken_for_the_wrong_task(gateway, client):
    gateway.when(suffix=CHAT).reply(500, error("EngineCore died"))
    assert client.probe().failed
    assert len(gateway.requests) == 1


@pytest.mark.parametrize("status", [200, 500])
def test_the_fault_of_the_right_task_is_the_one_reported(gateway, client, status):
    gateway.when(suffix=(CHAT, COMPLETION)).reply(400, UNSUPPORTED)
    gateway.when(suffix=EMBEDDING).reply(status, error("CUDA out of memory"))
    assert "out of memory" in client.probe().detail


def test_where_no_task_works_the_chat_refusal_is_reported(gateway, client):
    gateway.when().reply(404, "no route")
    attempt = client.probe()
    assert (attempt.reason, attempt.task) == ("RouteError", Task.CHAT)


def test_a_broken_chat_endpoint_stays_broken_until_the_spec_changes(gateway, client):
    assert client.probe().generated
    gateway.when(suffix=CHAT).reply(400, error("no chat template"))
    assert client.probe().failed
    client.annotate(silence_until=1, timeout=30)
    assert client.probe().failed
    client.change_spec()
    attempt = client.probe()
    assert (attempt.generated, attempt.task) == (True, Task.COMPLETION)


def test_a_lost_model_stays_lost_until_the_spec_changes(gateway, client):
    client.plan = client.plan._replace(model_is_certain=False)
    gateway.models = ["granite"]
    assert client.probe().model == "granite"
    gateway.models = ["other"]
    assert client.probe().reason == "ModelNotServed"
    client.change_spec()
    attempt = client.probe()
    assert (attempt.generated, attempt.model) == (True, "other")


def test_what_the_old_pods_taught_is_dropped_when_the_rollout_ends(gateway, client):
    client.plan = client.plan._replace(model_is_certain=False, rolling=True)
    gateway.models = ["old"]
    assert client.probe().model == "old"
    gateway.models = ["new"]
    client.plan = client.plan._replace(rolling=False)
    attempt = client.probe()
    assert (attempt.generated, attempt.model) == (True, "new")


@pytest.mark.parametrize(
    ("certain", "listed", "expected"),
    [
        (True, [{"id": "granite"}], "chat"),
        (False, [{"id": "granite"}, {"id": "chat"}], "chat"),
        (False, [{"id": "sql", "parent": "granite"}, {"id": "granite"}], "granite"),
        (False, [{"id": "publishers/team/models/granite"}, {"id": "granite"}], "granite"),
        (False, [{"id": "a\r\nb"}, {"id": 1}, None], "chat"),
        (False, None, "chat"),
    ],
)
def test_the_name_is_from_the_status_else_the_list_else_the_spec(gateway, client, certain, listed, expected):
    client.plan = client.plan._replace(model_is_certain=certain)
    gateway.when(suffix="/v1/models").reply(200, {"data": listed})
    client.probe()
    assert gateway.requests[-1].model == expected


def test_annotations_override_what_was_learnt(gateway, client):
    client.probe()
    client.annotate(model="granite", task=Task.EMBEDDING)
    assert client.probe().generated
    assert gateway.seen(suffix=EMBEDDING, model="granite")
    gateway.when(suffix=EMBEDDING).reply(400, UNSUPPORTED)
    assert client.probe().failed


def test_a_service_that_may_sleep_is_only_listed_unless_annotated(gateway, client):
    client.plan = client.plan._replace(may_sleep=True)
    assert client.probe().outcome == "answered"
    gateway.models = ["other"]
    assert client.probe().reason == "ModelNotServed"
    assert gateway.seen(suffix=GENERATION) == []
    client.annotate(task=Task.CHAT, model="other")
    assert client.probe().generated


def ports(server):
    return [request.peer_port for request in server.requests]


def test_the_connection_is_kept_but_not_for_a_retry(gateway, client):
    client.probe(), client.probe(), client.probe(retry=True)
    first, second, retry = ports(gateway)
    assert first == second != retry


def test_a_connection_that_the_server_closed_is_no_failure(gateway, client):
    client.probe()
    gateway.stop_listening()
    gateway.listen()
    assert client.probe().generated


def test_a_busy_connection_shows_its_certificate_and_has_a_bounded_life(start_server, connect, authority):
    server = start_server(certificate=authority.issue())
    client = connect(server, interval="500ms", caFile=authority.ca_file)
    assert client.probe(route("https")).certificate
    wait_for(lambda: client.probe(route("https")).generated and len(set(ports(server))) > 1)
