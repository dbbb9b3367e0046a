"""Engines that answer 200 with corrupt text, and the healthy ones that look like them."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web
from hypothesis import given, seed
from hypothesis import strategies as st

from llm_health.detectors.waiting import WaitResult, wait_result
from llm_health.model.probing import CORRUPT, Text
from llm_health.probes.corruption import judge_text
from llm_health.probes.output import read_output
from tests.probes.test_replicas import OK, stack, start
from tests.rig import GENERATION, objects, replies

__all__ = ["start"]
JUNK, NOTHING = ("!",) * 16, ("",) * 16
DEGRADED, DOWN = ("degraded", "warning OutputCorrupt"), ("down", "critical OutputCorrupt")
ASKED = {"model": "chat", "max_tokens": 16, "stream": True, "stream_options": {"include_usage": True}}


def judged(tokens, **style):
    return judge_text(read_output(replies.generate("/v1/chat/completions", ASKED, tokens, **style).body))


def writes(server, tokens, **match):
    async def handler(request):
        return replies.generate(request.path, await request.json(), tokens)

    return server.when(suffix=GENERATION, **match).handle(handler)


def questions(server, **match):
    return [each for each in server.seen(suffix=GENERATION, **match) if each.json["max_tokens"] == 16]


@pytest.mark.parametrize(
    ("tokens", "style", "expected"),
    [
        (JUNK, {}, Text.REPEATED),
        (JUNK, {"field": "reasoning"}, Text.REPEATED),
        (JUNK, {"field": "reasoning_content"}, Text.REPEATED),
        (("Once", *JUNK[1:]), {}, Text.REPEATED),
        (("<unk>",) * 16, {}, Text.REPEATED),
        (NOTHING, {}, Text.EMPTY),
        (("Once", *NOTHING[1:]), {}, Text.CUT_SHORT),
        (replies.WORDS, {}, Text.SANE),
        (("", "", *replies.WORDS[2:]), {"field": "reasoning"}, Text.SANE),
        (("safe",), {"finish": "stop"}, Text.SANE),
        (("!",) * 3, {"finish": "stop"}, Text.SANE),
        (tuple("3.14159265358979"), {}, Text.SANE),
        (tuple("从前有一个小女孩她住在山下的村子"), {}, Text.SANE),
        ((" the", " girl", " who", " was") * 4, {}, Text.SANE),
        (("def", " f", "():", "\n", *(" ",) * 8, "return", " 1", "\n", "\n"), {}, Text.SANE),
        pytest.param(("Once",), {}, Text.SANE, id="a server with a lower limit"),
        pytest.param((), {"finish": "stop"}, None, id="an early stop"),
    ],
)
def test_what_is_corrupt(tokens, style, expected):
    assert judged(tokens, **style) is expected


def test_reasoning_that_is_hidden_is_not_corrupt():
    whole, _ = replies.chat("chat", NOTHING)
    whole["usage"]["completion_tokens_details"] = {"reasoning_tokens": 16}
    assert judge_text(read_output(json.dumps(whole).encode())) is None


@seed(1)
@given(st.text(min_size=1, max_size=16))
def test_any_one_token_over_and_over_is_corrupt(token):
    assert judged((token,) * 16) is Text.REPEATED


@seed(1)
@given(
    st.lists(st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=4), min_size=16, unique=True)
)
def test_different_words_in_any_script_are_not(words):
    assert judged([f" {word}" for word in words]) not in CORRUPT


def test_asking_for_text_adds_no_request(start, gateway, engine):
    assert start(stack(2)).rounds(10) == OK
    for server, host in ((gateway, None), (engine, "192.0.2.1"), (engine, "192.0.2.2")):
        assert (len(server.seen(suffix=GENERATION, host=host)), len(questions(server, host=host))) == (10, 2)


def test_a_pod_that_turns_corrupt_is_named_and_its_text_is_not(start, engine):
    watched = start(stack(2))
    assert watched.rounds(1) == OK
    writes(engine, ("zqx",) * 16, host="192.0.2.2")
    assert watched.rounds(5) == DEGRADED
    assert watched.finding.message.startswith(
        "Pod chat-kserve-2 writes one token over and over, while normal text comes from chat-kserve-1."
    )
    assert "zqx" not in watched.finding.message + repr(watched.world.case("chat").record)
    engine.mend()
    assert watched.rounds(2) == OK


@pytest.mark.parametrize("pods", [1, 2])
def test_it_is_down_only_if_it_wrote_sense_before(start, gateway, engine, pods):
    def break_all():
        return [writes(server, JUNK) for server in (gateway, engine)]

    watched, rules = start(stack(pods)), break_all()
    assert watched.rounds(20) == DEGRADED
    assert 'llm-health/output-check: "false"' in watched.finding.message
    for rule in rules:
        rule.mend()
    assert watched.rounds(2) == OK
    break_all()
    assert watched.rounds(2) == DOWN


@pytest.mark.parametrize("words", ["Tell me a story", "Why is the sky blue"])
def test_one_prompt_is_not_enough(start, gateway, words):
    writes(gateway, JUNK, where=lambda request: words in request.json["messages"][0]["content"])
    watched = start(stack(1))
    assert {watched.rounds(1) for _ in range(12)} == {OK}


def test_a_route_to_pods_that_we_cannot_see_is_not_down_while_some_write_sense(start, gateway):
    watched, turns = start(stack(2)[:-2]), itertools.cycle([True] * 4 + [False])
    assert watched.rounds(1) == OK
    writes(gateway, JUNK, where=lambda request: request.json["max_tokens"] > 1 and next(turns))
    assert {watched.rounds(1) for _ in range(20)} == {OK, DEGRADED}


def test_a_prefill_pod_is_never_asked_for_text(start, engine):
    prefill = objects.workload_deployment("llm", "chat", component="workload-prefill")
    assert start([*stack(1), prefill, objects.pod(prefill, 9)]).rounds(2) == OK
    assert engine.seen(host="192.0.2.9", suffix=GENERATION)
    assert [each.host for each in questions(engine)] == ["192.0.2.1:8000"]


def test_a_server_that_refuses_the_longer_request_is_ok(start, gateway):
    gateway.when(where=lambda request: "stream_options" in (request.json or {})).reply(400, "unknown field")
    assert start(stack(1)).rounds(12) == OK


def test_the_annotation_turns_it_off(start, gateway):
    writes(gateway, JUNK)
    watched = start(stack(1, annotations={"llm-health/output-check": "false"}))
    assert (watched.rounds(6), questions(gateway)) == (OK, [])


def test_a_reply_that_hangs_after_its_first_token_is_never_down(start, gateway):
    async def stall(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(replies.event_stream(replies.chat("chat")[1][:2]).body)
        await asyncio.Event().wait()

    watched = start(stack(1), timeout="2s")
    assert watched.rounds(1) == OK
    gateway.when(suffix=GENERATION, where=lambda request: request.json["max_tokens"] > 1).handle(stall)
    assert watched.rounds(5) == DEGRADED
    assert "writes one token and then hangs" in watched.finding.message


def test_a_pod_that_a_picker_chooses_for_the_fixed_question_is_not_all_pods(start, gateway):
    watched, turns = start(stack(2)[:-2]), itertools.cycle([True, False])
    assert watched.rounds(1) == OK
    writes(
        gateway, JUNK, where=lambda r: r.json["max_tokens"] > 1 and ("story" in str(r.json) or next(turns))
    )
    assert {watched.rounds(1) for _ in range(20)} == {OK, DEGRADED}


def test_an_ordinary_error_for_the_second_question_does_not_end_an_outage(start, gateway):
    watched = start(stack(1))
    watched.rounds(1)
    writes(gateway, JUNK)
    assert watched.rounds(6) == DOWN
    error = gateway.when(where=lambda request: "sky" in str(request.json), times=1).reply(500)
    assert (watched.rounds(1), error.hits) == (DOWN, 1)


def test_it_ends_once_the_text_can_no_longer_be_judged(start, gateway):
    writes(gateway, JUNK)
    watched = start(stack(1))
    assert watched.rounds(1) == DEGRADED
    gateway.when(where=lambda request: "stream_options" in (request.json or {})).reply(400, "unknown field")
    assert watched.rounds(2) == OK


def test_it_ends_for_a_pod_that_is_no_longer_asked(start, engine):
    _, deployment, _, _, other = bodies = stack(2)
    writes(engine, JUNK, host="192.0.2.1")
    watched = start(bodies)
    assert watched.rounds(1) == DEGRADED
    watched.world.delete(other)
    deployment["spec"]["replicas"] = 1
    watched.world.apply(objects.with_ready(deployment, 1))
    assert watched.rounds(2) == OK


def test_the_gate_waits_for_the_pods_that_replace_corrupt_ones(start, gateway):
    _, deployment, _ = bodies = stack(2)[:-2]
    writes(gateway, JUNK)
    watched = start(bodies)
    case, context = watched.world.case("chat"), watched.world.evaluator.context
    assert (watched.rounds(12), wait_result(case, context)) == (DEGRADED, WaitResult.HOPELESS)
    gateway.mend()
    watched.world.apply(deployment)
    assert (watched.rounds(1), wait_result(case, context)) == (DEGRADED, WaitResult.PENDING)
