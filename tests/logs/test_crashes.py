import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.logs.crashes import parsed, read_crash
from llm_health.text import rfc3339
from tests.logs.crashes import (
    FAILING,
    HEALTHY,
    KV_CACHE,
    NO_PLUGIN,
    PANIC,
    SERVING,
    engine_fails,
    lines,
    traceback,
    vllm,
)
from tests.logs.reading import NOW, read
from tests.logs.samples import START, log, plain


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


def exported(key="message", **others):
    return lambda text: lines(json.dumps({key: line} | others) for line in text.splitlines())


def stamped(prefix):
    """A second passes for each that the lines' own clocks show."""

    def save(text):
        time, written = START, []
        for line in text.splitlines():
            time = parsed(line, NOW).time or time
            written.append(prefix.format(rfc3339(time).removesuffix("Z")) + line)
        return lines(written)

    return save


SAVED = {
    "clean": lambda text: text,
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "timestamps": stamped("{}.123456789Z "),
    "prefix and timestamps": stamped("[pod/chat-1/main] {}.123456789Z "),
    "the runtime's file": stamped("{}.123456789+00:00 stderr F "),
    "truncated": lambda text: "\0" * 5001 + text,
    "one NUL": lambda text: "\0" + text,
    "exported with an empty error": exported(stream="stdout", error=None),
    "exported": exported(level="default", kubernetes={"pod_name": "chat-1", "container_name": "main"}),
    "exported by Docker": exported("log", stream="stderr", time="2026-09-21T14:13:30Z"),
    "colour": lambda text: text.replace("(EngineCore pid=7)", "\x1b[1;36m(EngineCore pid=7)\x1b[0;0m"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("text", "layer", "quote", "step"), FAILING.values(), ids=FAILING)
def test_the_root_cause_is_found_however_the_log_was_saved(text, layer, quote, step, save):
    [(finding, _)] = read(save(text))
    assert finding.layer == layer
    assert quote in finding.message
    assert step in finding.message.partition(quote)[2]
    assert "Engine core initialization failed" not in finding.message


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
def test_an_error_that_is_survived_is_no_finding(text, save):
    assert read(save(text)) == []


@pytest.mark.parametrize(
    "prefix", ["chat-1 main ", "main-1  | ", "    ", "e2e\tRun tests\t2026-09-21T14:13:30.1234567Z "]
)
@pytest.mark.parametrize("name", ["a panic", "kv cache", "gated", "sglang"])
def test_other_tools_prefixes_hide_no_crash(prefix, name):
    text, _, quote, _ = FAILING[name]
    [(finding, _)] = read(prefixed(prefix)(log([plain("Started")]) + text))
    assert quote in finding.message


MIXED = ["gated", "kv cache", "a plugin", "a panic"]


def test_containers_that_follow_each_other_hide_nothing():
    found = read("".join(FAILING[name][0] for name in MIXED) + SERVING)
    assert [finding.layer for finding, _ in found] == [FAILING[name][1] for name in MIXED]


@given(st.randoms())
def test_lines_with_their_containers_name_may_come_in_any_order(random):
    logs = [prefixed(f"[pod/chat-{n}/main] ")(FAILING[name][0]).splitlines() for n, name in enumerate(MIXED)]
    turns = [each for each in logs for _ in each]
    random.shuffle(turns)
    found = {
        finding.subject.name: finding.message for finding, _ in read(lines(each.pop(0) for each in turns))
    }
    assert all(FAILING[name][2] in found[f"chat-{n}"] for n, name in enumerate(MIXED))


@pytest.mark.parametrize(
    ("said", "is_cause"),
    [
        ("Engine core initialization failed: the driver is too old", True),
        ("Engine core initialization failed. ValueError: no such dtype", True),
        ("Worker initialization failed with error 'the driver is too old'", True),
        (
            "Engine core initialization failed. See root cause above. Failed core proc(s): {'Core_0': 1}",
            False,
        ),
        (
            "WorkerProc initialization failed due to an exception in a background process. See stack trace.",
            False,
        ),
    ],
)
@pytest.mark.parametrize("form", [lambda said: traceback(f"RuntimeError: {said}"), lambda said: [said]])
def test_a_cause_on_the_same_line_is_not_looked_for_elsewhere(said, is_cause, form):
    [(finding, _)] = read(lines(vllm("ERROR", *form(said), "Application startup failed. Exiting.")))
    assert said in finding.message
    assert ("not in this log" not in finding.message) == is_cause


def test_replicas_that_fail_alike_make_one_finding():
    [(finding, tally)] = read(*(prefixed(f"[pod/chat-{n}/main] ")(engine_fails(KV_CACHE)) for n in range(3)))
    assert (finding.subject.name, tally.count) == ("chat-0", 3)
    assert finding.message.endswith("So did chat-1, chat-2.")


def test_a_restart_does_not_undo_a_panic():
    [(finding, _)] = read(PANIC, log([plain("Starting workers", at=60)]))
    assert (finding.reason, finding.severity) == ("ControllerDown", "critical")


@pytest.mark.parametrize(
    "form",
    [
        "hf_{}",
        "{{'api_key': '{}'}}",
        "'hf_token': '{}'",
        "--api-key {}",
        "AWS_SECRET_ACCESS_KEY: {}",
        "X-Amz-Credential={}",
    ],
)
def test_a_crash_is_quoted_without_its_credentials(form):
    [(finding, _)] = read(
        lines(traceback(f"OSError: \x1b]0;x\x07 {form.format('0123456789abcdef')} refused"))
    )
    assert "0123456789" not in finding.message
    assert finding.message.isprintable()


LONG_RECORD = log([plain("Failed", NO_PLUGIN, logger="setup", flags="x" * 3000) | {"stacktrace": "main.run"}])


@pytest.mark.parametrize(
    ("text", "quote", "is_cause"),
    [
        (lines(traceback(KV_CACHE, depth=50), "/lib/x.py:1: UserWarning: leaked"), KV_CACHE, True),
        (engine_fails(KV_CACHE), "RuntimeError: Engine core initialization failed", False),
        (LONG_RECORD, NO_PLUGIN, True),
        ("Loading weights", "Loading weights", False),
        (lines("Error: Boom", ["/app/libggml.so(+0x111b)"] * 12), "Error: Boom", True),
    ],
)
def test_a_termination_message_is_only_the_end_of_a_log(text, quote, is_cause):
    crash = read_crash(text[-2048:].splitlines(), now=1_800_000_000)
    assert (crash.quote[: len(quote)], crash.is_cause) == (quote, is_cause)


PIECES = st.sampled_from([line for text, *_ in FAILING.values() for line in text.splitlines()])


@given(st.lists(st.tuples(PIECES | st.text(), st.integers(0, 90)), max_size=30))
def test_any_lines_give_plain_text_and_hide_no_later_panic(pieces):
    found = read(lines(line[cut:] for line, cut in pieces), PANIC)
    assert all(finding.message.isprintable() for finding, _ in found)
    assert any("nil map" in finding.message for finding, _ in found)
