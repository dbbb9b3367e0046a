"""No healthy reply raises an alarm, and no broken one passes."""

import asyncio
import json

import pytest
from aiohttp import web

from llm_health.model.probing import Outcome
from llm_health.probes.output import MAX_EVENTS
from tests.rig import GENERATION


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def whole(finish, usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def sse(*events, end="\n", space=" "):
    texts = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data:{space}{text}{end}{end}" for text in texts)


ROLE, WORD, END, DONE = chunk(role="assistant", content=""), chunk(content="Hi"), chunk("length"), "[DONE]"
NO_TOKENS = {"prompt_tokens": 8, "completion_tokens": 0, "total_tokens": 8}
HEALTHY = {
    "CRLF": sse(ROLE, WORD, END, DONE, end="\r\n"),
    "CR": sse(ROLE, WORD, END, DONE, end="\r"),
    "no space after the colon": sse(WORD, END, space=""),
    "keep-alive comments": ": ping\n\n" * 5000 + sse(WORD) + ": error: none\n\n" + sse(END, DONE),
    "named events": "event: ping\ndata: {}\n\nevent: message\n" + sse(WORD, END),
    "no DONE": sse(WORD, END),
    "no finish reason": sse(WORD, DONE),
    "chunks without choices": sse({"choices": []}, WORD, END, {"choices": [], "usage": {}}, DONE),
    "a null error": sse(WORD | {"error": None}, END, DONE),
    "the word error": sse(chunk("length", content="error: data: [DONE]"), DONE),
    "reasoning_content": sse(chunk(content=None, reasoning_content="Hm"), DONE),
    "reasoning": sse(chunk(content=None, reasoning="Hm"), DONE),
    "a hidden think tag": sse(ROLE, END, DONE),
    "end of text at once": sse(ROLE, chunk("stop", content=""), DONE),
    "the limit ignored": sse(*[WORD] * 3 * MAX_EVENTS, END, DONE),
    "streaming ignored": whole("length", content="Hi"),
    "blank lines before the JSON": "\n\n " + json.dumps(whole("length", content="Hi")),
    "null content": whole("length", {"completion_tokens": 1}, content=None),
    "reasoning counted in the total alone": whole("length", NO_TOKENS | {"total_tokens": 9}),
}
ERROR = {"message": "EngineCore died", "type": "InternalServerError", "code": 500}
# name: the body of a 200, and what the message must say
BROKEN = {
    "HTML": ("<!doctype html><title>Sign in</title>", "with an HTML page"),
    "plain text": ("OK", '"OK", but generated nothing'),
    "nothing": ("", "empty"),
    "other JSON": ({"status": "ok"}, "generated nothing"),
    "no choices": ({"choices": []}, "generated nothing"),
    "an error object": ({"error": ERROR}, "EngineCore died"),
    "older vLLM's error": ({"object": "error"} | ERROR, "EngineCore died"),
    "FastAPI's error": ({"detail": [{"msg": "Field required"}]}, "Field required"),
    "an error event": (sse({"error": ERROR}, DONE), "EngineCore died"),
    "an error after a token": (sse(WORD, {"error": ERROR}, DONE), "EngineCore died"),
    "TGI's error": (sse({"error": "CUDA out of memory", "error_type": "generation"}), "out of memory"),
    "llama.cpp's error": (sse(WORD) + f"error: {json.dumps(ERROR)}\n\n" + sse(DONE), "EngineCore died"),
    "a named error": (sse(WORD) + "event: error\n" + sse("it broke", DONE), "it broke"),
    "aborted": (sse(ROLE, chunk("abort"), DONE), "abort"),
    "failed after a token": (sse(WORD, chunk("error"), DONE), "finish_reason: error"),
    "only the role": (sse(ROLE, DONE), "empty stream"),
    "only comments": (": ping\n\n", "generated nothing"),
    "cut after a token": (sse(ROLE, WORD), "cut"),
    "cut JSON": (json.dumps(whole("length", content="Hi"))[:-5], "generated nothing"),
    "no token spent": (whole("stop", NO_TOKENS, content=""), "generated nothing"),
    "an embedding of NaN": ({"data": [{"embedding": [None, None]}]}, "generated nothing"),
    "a rank of NaN": ({"results": [{"relevance_score": None}]}, "generated nothing"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_reply_proves_generation(gateway, client, name):
    gateway.when(suffix=GENERATION).reply(200, HEALTHY[name])
    assert client.probe().outcome is Outcome.GENERATED
    assert len(gateway.requests) == 1


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_200_is_a_bad_response(gateway, client, name):
    body, words = BROKEN[name]
    gateway.when(suffix="/chat/completions").reply(200, body)
    attempt = client.probe()
    assert (attempt.outcome, attempt.reason) == (Outcome.FAILED, "RouteBadResponse")
    assert words in attempt.detail


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (204, "", "RouteBadResponse"),
        (401, "", "ProbeUnauthorized"),
        (403, "RBAC: access denied", "ProbeUnauthorized"),
        (404, "model chat not found", "RouteError"),
        (404, {"error": {"message": "The model `chat` does not exist."}}, "ModelNotServed"),
        (400, {"error": {"message": "model 'chat' not found"}}, "ModelNotServed"),
        (429, {"error": "Model is overloaded"}, "ProbeThrottled"),
        (500, whole("length", content="Hi"), "RouteError"),
        (503, {"error": {"message": "Loading model"}}, "RouteError"),
    ],
)
def test_a_status_has_its_reason(gateway, client, status, body, reason):
    gateway.when(suffix=GENERATION).reply(status, body)
    attempt = client.probe()
    assert (attempt.reason, attempt.status) == (reason, status)
    assert attempt.failed != reason.startswith("Probe")


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0)])
def test_retry_after_is_passed_on(gateway, client, header, seconds):
    gateway.when().reply(429, headers={"Retry-After": header})
    assert client.probe().retry_after == seconds


def in_steps(*steps):
    """Sends each text, and pauses for each number."""

    async def handler(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for step in steps:
            await (response.write(step.encode()) if isinstance(step, str) else asyncio.sleep(step))
        return response

    return handler


@pytest.mark.parametrize("sent", ["", ": ping\n\n", sse(ROLE), sse(ROLE, WORD), '{"choices": ['])
def test_a_reply_that_stalls_is_a_time_out(gateway, connect, sent):
    gateway.when().handle(in_steps(sent, 600))
    assert connect(gateway, timeout="500ms").probe().reason == "RouteTimeout"


def test_the_first_token_is_timed_and_not_the_role(gateway, client):
    gateway.when().handle(in_steps(sse(ROLE), 0.6, sse(WORD, END, DONE)))
    assert client.probe().first_token >= 0.3
