"""Finds generated output in a reply's body, whichever API it speaks and whether or not it streams."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from llm_health.kinds.fields import dig, number, text

# A reply may hold 100,000 tiny events or entries, and parsing them all would hold up every other probe.
MAX_EVENTS = 1024
MAX_MODELS = 4096

# Lines end in LF, CRLF or CR. llama.cpp has sent its errors in a field of their own.
_FIELD = re.compile(rb"(?<![^\r\n])(data|error|event):([^\r\n]*)")
_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "tool_calls", "refusal")
_BAD_FINISHES = ("error", "abort")


@dataclass(slots=True)
class Output:
    # How far into the body the first token ends.
    first_token_at: int | None = None
    pieces: int = 0
    finished: bool = False
    streamed: bool = False
    # It has more events than we read.
    overlong: bool = False
    error: str = ""
    # For the APIs that have choices: the first of each event, the last reason to finish, and the usage.
    choices: list[Any] = field(default_factory=list)
    finish: str = ""
    usage: Any = None


def parse_json(body: bytes | bytearray) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None


def read_output(body: bytes | bytearray) -> Output:
    whole = parse_json(body) if body.lstrip()[:1] in (b"{", b"[") else None
    output = Output(finished=whole is not None)
    for end, event in _events(body, output) if whole is None else [(len(body), whole)]:
        choice = _first(dig(event, "choices"))
        finish = text(choice, "finish_reason")
        output.choices.append(choice)
        output.finish, output.usage = finish or output.finish, dig(event, "usage") or output.usage
        bad_finish = f"finish_reason: {finish}" if finish in _BAD_FINISHES else ""
        output.error = output.error or error_of(event) or bad_finish
        generated, finished = (_wrote(event, choice, finish), bool(finish)) if choice else _progress(event)
        output.finished |= finished
        output.pieces += generated
        if generated and output.first_token_at is None:
            output.first_token_at = end
    return output


def _events(body: bytes | bytearray, output: Output) -> Iterator[tuple[int, Any]]:
    count, named_error = 0, False
    for line in _FIELD.finditer(body):
        name, value = line[1], line[2].strip()
        # An event may have a name as well as data.
        count += 1
        if count > 2 * MAX_EVENTS:
            output.overlong = True
            return
        if name == b"event":
            named_error = value == b"error"
            continue
        if (name, value) == (b"data", b"[DONE]"):
            output.streamed = output.finished = True
            continue
        event = parse_json(value)
        # In a reply that is no stream, such a line is just text.
        output.streamed |= name == b"data" or event is not None
        if output.streamed and (named_error or name == b"error") and not error_of(event):
            event = {"error": event or value.decode(errors="replace") or True}
        yield line.end(), event


def error_of(event: Any) -> str:
    """The error that a JSON value reports, if it reports one, with its code."""
    if not isinstance(event, dict):
        return ""
    error = event.get("error") or dig(event.get("response"), "error") or event.get("detail")
    if not error and "error" in (event.get("object"), event.get("type")):
        error = event
    if not error or isinstance(error, str):
        return error or ""
    # FastAPI lists what it finds wrong with a request.
    error = _first(error) or error
    code, message = text(error, "code") or text(error, "type"), text(error, "message") or text(error, "msg")
    return ": ".join(filter(None, (code, message))) or "an error without a message"


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else None


def _wrote(event: Any, choice: Any, finish: str) -> bool:
    message = dig(choice, "delta") or dig(choice, "message")
    if dig(choice, "text") or (isinstance(message, dict) and any(map(message.get, _TEXT_FIELDS))):
        return True
    # A token may be spent on hidden reasoning, or be the end-of-text mark: neither leaves any text.
    return bool(finish) and not _spent_nothing(event.get("usage"))


def _progress(event: Any) -> tuple[bool, bool]:
    """For the APIs that have no choices: whether this event shows generation, and whether it is the last."""
    response = dig(event, "response") or event
    finished = (
        dig(event, "stop_reason")
        or dig(event, "delta", "stop_reason")
        or (dig(response, "status") in ("completed", "incomplete") and dig(response, "output") is not None)
    )
    generated = (
        finished
        or dig(event, "type") in ("content_block_delta", "response.output_text.delta")
        or dig(_first(dig(event, "content")), "text")
        or _first(dig(response, "output"))
        or _scored(event)
    )
    return bool(generated), bool(finished)


def _spent_nothing(usage: Any) -> bool:
    """Some hosts count hidden reasoning in the total alone."""
    hidden = (number(usage, "total_tokens") or 0) > (number(usage, "prompt_tokens") or 0)
    return number(usage, "completion_tokens") == 0 and not hidden


def _scored(event: Any) -> bool:
    """An embedding or a rank. It must be a number, since a model that computes NaN sends null."""
    vector = dig(_first(dig(event, "data")), "embedding")
    # SGLang and TEI give the ranks as a bare list.
    rank = _first(dig(event, "results") or event)
    values = (_first(vector), dig(rank, "relevance_score"), dig(rank, "score"))
    return any(type(value) in (int, float) for value in values) or (isinstance(vector, str) and bool(vector))


def listed_models(body: bytes | bytearray) -> list[str] | None:
    """Base models first. None if this is no model list."""
    entries = dig(parse_json(body), "data")
    if not isinstance(entries, list):
        return None
    entries = sorted(entries[:MAX_MODELS], key=lambda entry: bool(dig(entry, "parent")))
    return [name for entry in entries if (name := text(entry, "id"))]
