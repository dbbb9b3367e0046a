"""What a healthy vLLM, or a provider, answers. Each builder gives the whole reply and its stream events."""

import json
from collections.abc import Sequence

from aiohttp import web

WORD = "Hello"
_MORE = "there . The sky is blue because air scatters short waves of light the most"
WORDS = (WORD, *(f" {word}" for word in _MORE.split()))
USAGE = {"prompt_tokens": 8, "completion_tokens": 1, "total_tokens": 9}


def _usage(tokens: Sequence[str]) -> dict:
    return USAGE | {"completion_tokens": len(tokens), "total_tokens": 8 + len(tokens)}


def chat(
    model: str, tokens: Sequence[str] = (WORD,), field: str = "content", finish: str = "length"
) -> tuple[dict, list]:
    def reply(object_: str, finish: str | None, **choice: dict) -> dict:
        choices = [{"index": 0, "finish_reason": finish} | choice]
        return {"id": "chatcmpl-1", "object": object_, "model": model, "choices": choices}

    whole = reply("chat.completion", finish, message={"role": "assistant", field: "".join(tokens)})
    return whole | {"usage": _usage(tokens)}, [
        # vLLM sends the role before it has generated anything, so this chunk proves nothing.
        reply("chat.completion.chunk", None, delta={"role": "assistant", "content": ""}),
        *(reply("chat.completion.chunk", None, delta={field: token}) for token in tokens if token),
        reply("chat.completion.chunk", finish, delta={}),
        "[DONE]",
    ]


def completion(model: str, tokens: Sequence[str] = (WORD,)) -> tuple[dict, list]:
    choices = [{"index": 0, "text": "".join(tokens), "finish_reason": "length"}]
    whole = {"id": "cmpl-1", "object": "text_completion", "model": model, "choices": choices}
    return whole | {"usage": _usage(tokens)}, [whole, "[DONE]"]


def message(model: str) -> tuple[dict, list]:
    empty = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    usage = {"input_tokens": 8, "output_tokens": 1}
    whole = empty | {"content": [{"type": "text", "text": WORD}], "stop_reason": "max_tokens", "usage": usage}
    return whole, [
        {"type": "message_start", "message": empty},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WORD}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": usage},
        {"type": "message_stop"},
    ]


def response(model: str) -> tuple[dict, list]:
    begun = {"id": "resp_1", "object": "response", "model": model, "status": "in_progress", "output": []}
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": WORD}]}]
    usage = {"input_tokens": 8, "output_tokens": 1}
    whole = begun | {"status": "completed", "error": None, "output": output, "usage": usage}
    return whole, [
        {"type": "response.created", "response": begun},
        {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": WORD},
        {"type": "response.completed", "response": whole},
    ]


def embedding(model: str) -> tuple[dict, list]:
    data = [{"object": "embedding", "index": 0, "embedding": [0.1, -0.2, 0.3]}]
    return {"object": "list", "model": model, "data": data}, []


def rerank(model: str) -> tuple[dict, list]:
    return {"id": "rerank-1", "model": model, "results": [{"index": 0, "relevance_score": 0.9}]}, []


BY_SUFFIX = {
    "/v1/chat/completions": chat,
    "/v1/completions": completion,
    "/v1/messages": message,
    "/v1/responses": response,
    "/v1/embeddings": embedding,
    "/rerank": rerank,
}
# Every path that needs the engine to work, for `server.when(suffix=GENERATION)`.
GENERATION = tuple(BY_SUFFIX)


def generate(path: str, asked: dict, tokens: Sequence[str] = WORDS, **style: str) -> web.Response:
    """It writes as many of the `tokens` as the request allows. `style` is for a chat."""
    build = next(build for suffix, build in BY_SUFFIX.items() if path.endswith(suffix))
    limit = asked.get("max_tokens") or asked.get("max_completion_tokens") or 1
    whole, events = build(asked["model"], *[tokens[:limit]] * (build in (chat, completion)), **style)
    if (asked.get("stream_options") or {}).get("include_usage") and events:
        events.insert(-1, {"choices": [], "usage": whole["usage"]})
    return event_stream(events) if asked.get("stream") and events else web.json_response(whole)


def event_stream(events: list) -> web.Response:
    return web.Response(text="".join(map(_frame, events)), content_type="text/event-stream")


def model_list(models: list[str]) -> web.Response:
    return web.json_response({"object": "list", "data": [{"id": each, "object": "model"} for each in models]})


def unknown_model(model: str) -> web.Response:
    error = {"message": f"The model `{model}` does not exist.", "type": "NotFoundError", "code": 404}
    return web.json_response({"error": error}, status=404)


def engine_metrics(tokens: int, waiting: int) -> web.Response:
    return web.Response(
        text="# TYPE vllm:generation_tokens_total counter\n"
        f'vllm:generation_tokens_total{{engine="0",model_name="model"}} {tokens:.1f}\n'
        "# TYPE vllm:num_requests_waiting gauge\n"
        f'vllm:num_requests_waiting{{engine="0",model_name="model"}} {waiting:.1f}\n'
    )


def request_counters(succeeded: int, failed: int = 0, invalid: int = 0) -> str:
    """As vLLM writes them. A series appears with its first request."""
    counts = {"2xx": succeeded, "4xx": invalid, "5xx": failed}
    series = 'http_requests_total{{handler="/v1/chat/completions",method="POST",status="{}"}} {:.1f}\n'
    return "".join(series.format(status, count) for status, count in counts.items() if count)


def _frame(event: dict | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
