"""Whatever a server sends, the judge gives a verdict that is fit to print, for a bounded amount of work."""

import itertools
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.model.dialects import Dialect
from llm_health.model.target import Task
from llm_health.probes.judge import judge
from llm_health.probes.transport import MAX_REPLY_BYTES, End, Reply, Request

REQUEST = Request("https://llm.example.com/v1/chat/completions", "llm.example.com", 20)
KEYS = """choices delta message content text finish_reason usage completion_tokens error detail code type
object response status output data embedding results score id parent stop_reason msg"""
WORDS = ["error", "abort", "length", "completed", "content_block_delta", "model not found"]

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
).map(json.dumps)
lines = st.tuples(st.sampled_from(["data: ", "error: ", "event: error\ndata:", ": "]), values).map("".join)
bodies = st.binary() | (values | st.text() | st.lists(lines, max_size=4).map("\n\n".join)).map(str.encode)
statuses = st.sampled_from([200, 200, 204, 302, 400, 401, 402, 404, 429, 500, 999])


def reply(body, status=200, end=End.COMPLETE, cuts=()):
    """Each piece arrives a second after the one before."""
    ends = sorted({*cuts, len(body)})
    return Reply(end, "", status, {}, bytearray(body), [(at, float(n)) for n, at in enumerate(ends)])


@given(bodies, statuses, st.sampled_from([End.COMPLETE, End.TIMEOUT, End.TOO_LARGE, End.CUT]))
def test_any_reply_gets_a_short_printable_verdict(body, status, end):
    for task, external, each in itertools.product((Task.CHAT, Task.MODELS), (False, True), {200, status}):
        attempt = judge(REQUEST._replace(token="a-token"), reply(body, each, end), Dialect(task), external)
        assert attempt.detail.isprintable()
        assert 0 < len(attempt.detail) <= 250
        assert not attempt.generated or each < 300
        assert not attempt.failed or attempt.reason


@given(bodies, statuses)
def test_nothing_of_a_direct_reply_is_quoted(body, status):
    assert '"' not in judge(REQUEST._replace(direct=True), reply(body, status), Dialect(Task.CHAT)).detail


@given(st.text("QWXZ0123456789/+", min_size=8, max_size=3000), st.text(), st.integers(1, 4), statuses)
def test_no_part_of_an_echoed_token_is_quoted(token, before, times, status):
    body = json.dumps({"error": {"message": before + token * times}}).encode()
    detail = judge(REQUEST._replace(token=token), reply(body, status), Dialect(Task.CHAT)).detail
    assert not any(token[at : at + 8] in detail for at in range(len(token) - 7))


UP_TO_THE_TOKEN = (
    b': hi\r\n\r\ndata: {"choices":[{"delta":{"role":"assistant"}}]}\r\n\r\ndata: {"choices":[{"text":"a"}]}'
)
STREAM = UP_TO_THE_TOKEN + b"\r\n\r\ndata: [DONE]"


@given(st.sets(st.integers(1, len(STREAM))))
def test_however_a_stream_is_split_the_piece_that_completes_the_token_is_timed(cuts):
    attempt = judge(REQUEST, reply(STREAM, cuts=cuts), Dialect(Task.CHAT))
    assert attempt.first_token == sum(cut < len(UP_TO_THE_TOKEN) for cut in cuts)


def test_no_stream_that_is_cut_short_passes():
    for length in range(len(STREAM)):
        assert judge(REQUEST, reply(STREAM[:length], end=End.CUT), Dialect(Task.CHAT)).failed


# name: the start of a body, what fills it, and its end
HOSTILE = {
    "empty events": (b"", b"data:\n", b""),
    "tiny events": (b"", b"data:{}\n", b""),
    "names": (b"", b"event:error\r", b""),
    "one line": (b"", b"data:", b""),
    "line ends": (b"", b"\r\n", b""),
    "nesting": (b"", b"[", b""),
    "nested events": (b"", b"data:" + b"[" * 1000 + b"\n", b""),
    "entries": (b'{"data":[', b"{},", b"{}]}"),
    "near misses": (b'{"error":"', b"model usage limit eyJ :// bearer ", b'"}'),
    "control characters": (b"", b"\x00\xff", b""),
}


def hostile(name, size=MAX_REPLY_BYTES):
    start, filling, end = HOSTILE[name]
    return start + filling * ((size - len(start) - len(end)) // len(filling)) + end


def calls_to_judge(body):
    calls = itertools.count()
    sys.setprofile(lambda frame, *_: "llm_health" in frame.f_code.co_filename and next(calls))
    try:
        for status, task in itertools.product((200, 404), (Task.CHAT, Task.MODELS)):
            judge(REQUEST._replace(token="a-token"), reply(body, status), Dialect(task))
    finally:
        sys.setprofile(None)
    return next(calls)


@pytest.mark.parametrize("name", HOSTILE)
def test_a_longer_hostile_reply_costs_no_more_steps(name):
    """Counted, not timed. An event of deep nesting is long, so a short reply has fewer than the limit."""
    slack = 2.1 if name == "nested events" else 1.05
    assert calls_to_judge(hostile(name)) <= slack * calls_to_judge(hostile(name, MAX_REPLY_BYTES // 2))
