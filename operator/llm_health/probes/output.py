"""Finds generated output in a reply's body, whichever API it speaks and whether or not it streams."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from llm_health.kinds.fields import dig, number, text

_DATA_LINE = re.compile(rb"^data:(.*)$", re.MULTILINE)
_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "tool_calls", "refusal")
_BAD_FINISHES = ("error", "abort")


@dataclass(slots=True)
class Output:
    # How far into the body the first token ends.
    first_token_at: int | None = None
    pieces: int = 0
    finished: bool = False
    streamed: bool = False
    is_json: bool = False
    error: str = ""


def parse_json(body: bytes | bytearray) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None


def read_output(body: bytes | bytearray) -> Output:
    whole = parse_json(body) if body.lstrip()[:1] in (b"{", b"[") else None
    output = Output(is_json=whole is not None, finished=whole is not None)
    for end, event in [(len(body), whole)] if output.is_json else _events(body, output):
        output.error = output.error or error_of(event)
        generated, finished = _progress(event)
        output.finished |= finished
        output.pieces += generated
        if generated and output.first_token_at is None:
            output.first_token_at = end
    return output


def _events(body: bytes | bytearray, output: Output) -> Iterator[tuple[int, Any]]:
    for line in _DATA_LINE.finditer(body):
        output.streamed = True
        output.finished |= line[1].strip() == b"[DONE]"
        yield line.end(), parse_json(line[1])


def error_of(event: Any) -> str:
    """The error that a JSON value reports, if it reports one, with its code."""
    error = dig(event, "error") or dig(event, "response", "error") or dig(event, "detail")
    if not error and "error" in (dig(event, "object"), dig(event, "type")):
        error = event
    if not error or isinstance(error, str):
        return error or ""
    code = text(error, "code") or text(error, "type")
    return ": ".join(filter(None, (code, text(error, "message")))) or "an error without a message"


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else None


def _progress(event: Any) -> tuple[bool, bool]:
    """Whether this event shows generation, and whether it is the last."""
    if choice := _first(dig(event, "choices")):
        message = dig(choice, "delta") or dig(choice, "message")
        finish = text(choice, "finish_reason")
        wrote = bool(dig(choice, "text")) or any(dig(message, name) for name in _TEXT_FIELDS)
        # A token may be spent on hidden reasoning, or be the end-of-text mark: neither leaves any text.
        spent = (
            bool(finish) and finish not in _BAD_FINISHES and number(event, "usage", "completion_tokens") != 0
        )
        return wrote or spent, bool(finish) and finish not in _BAD_FINISHES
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
        or dig(_first(dig(event, "data")), "embedding")
        or dig(_first(dig(event, "results")), "relevance_score") is not None
    )
    return bool(generated), bool(finished)


def listed_models(body: bytes | bytearray) -> list[str] | None:
    """Base models first. None if this is no model list."""
    entries = dig(parse_json(body), "data")
    if not isinstance(entries, list):
        return None
    return [
        name for entry in sorted(entries, key=lambda e: bool(dig(e, "parent"))) if (name := text(entry, "id"))
    ]
