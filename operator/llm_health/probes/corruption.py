"""Tells whether generated text shows a broken engine, as when its logits are NaN. Pure."""

import re
from typing import Any

from llm_health.kinds.fields import dig, number, text
from llm_health.model.dialects import TEXT_TOKENS
from llm_health.model.probing import Text
from llm_health.probes.output import Output

# A few tokens may print nothing, such as those that begin reasoning.
_MOST = TEXT_TOKENS * 3 // 4
# The first token may be right, since it comes from the prefill.
_ONE_TOKEN_REPEATED = re.compile(rf".{{0,16}}?(.{{1,32}}?)\1{{{_MOST - 1},}}", re.DOTALL)
_LONGEST_TEXT = 1024


def judge_text(output: Output, stalled: bool = False) -> Text | None:
    """None if the reply shows neither. To stop early is healthy. One that has `stalled` never went on."""
    pieces = list(filter(None, map(_piece, output.choices)))
    written, spent = "".join(pieces), number(output.usage, "completion_tokens")
    if len(written) <= _LONGEST_TEXT and output.finish != "stop" and _ONE_TOKEN_REPEATED.fullmatch(written):
        return Text.REPEATED
    # In every script, a token that prints is at least a byte.
    is_one_token = len(pieces) == 1 and len(written.encode()) < _MOST
    if not output.finished:
        return Text.STALLED if stalled and is_one_token else None
    # A server may hide its reasoning, or have a lower limit than ours.
    hidden = number(output.usage, "completion_tokens_details", "reasoning_tokens")
    if output.finish == "length" and (spent is None or spent >= _MOST) and not hidden:
        if not written:
            return Text.EMPTY
        if is_one_token and (spent or len(output.choices)) >= _MOST:
            return Text.CUT_SHORT
    return Text.SANE if written.strip() else None


def _piece(choice: Any) -> str:
    """Some releases of vLLM write their reasoning under both names."""
    message = dig(choice, "delta") or dig(choice, "message")
    reasoning = text(message, "reasoning") or text(message, "reasoning_content")
    return text(choice, "text") + reasoning + text(message, "content")
