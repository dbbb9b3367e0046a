import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.settings import BadSettings, Settings, load

CLEAN = "# Ours\nnamespaces: [llm]\nstuck:\n  after: 1h30m\nprobe:\n  interval: 500ms\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "settings.yaml"

    def write_and_load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path)

    return write_and_load


def test_durations_become_seconds_and_the_rest_keeps_its_default(read):
    settings = read(CLEAN)
    assert (settings.stuck.after, settings.probe.interval, settings.namespaces) == (5400, 0.5, ["llm"])
    assert (settings.stuck.startup, settings.probe.timeout) == (1200, 20)


@pytest.mark.parametrize("content", ["", "\n\n", "# Nothing yet\n", "---\n", "probe:\n  # interval: 5s\n"])
def test_an_empty_file_gives_the_defaults(read, content):
    assert read(content) == Settings()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.rstrip(),
        f"---\n{CLEAN}",
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("probe: {intervall: 30s}", "probe.intervall: unknown key"),
        ("_env_file: /etc/passwd", "_env_file: unknown key"),
        ("probe: {interval: 30}", "probe.interval: write a duration"),
        ("probe: {interval: 0s}", "probe.interval"),
        ("probe: {failureThreshold: 0}", "probe.failureThreshold"),
        ("stuck:\n  after:\xa05m", "stuck: must hold keys and values, each colon followed by a plain space"),
        ("listen: nowhere", "listen: write host:port"),
        ("requiredCRDs: [ExternalModel]", "requiredCRDs.0"),
        ("probe: {connectTo: [{from: '*'}]}", "probe.connectTo.0.to"),
        ("probe: {credentials: [{hosts: [a.example.com], tokenFile: /k}]}", "probe.credentials.0.namespaces"),
        ("probe: {listByHeader: never}", "probe.listByHeader"),
        ("controllers: [{name: mine, replaces: theirs}]", "controllers.0.replaces"),
        ("selector: a\nselector: b", "duplicate key"),
        ("probe:\n\tinterval: 30s", "is not valid YAML"),
        ("- a list", "must hold keys and values"),
        ("#" * (1 << 20) + "#", "larger than 1 MiB"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_in_one_line(read, content, words):
    with pytest.raises(BadSettings) as caught:
        read(content)
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("spelling", ["FAILURE_THRESHOLD", "FAILURETHRESHOLD"])
def test_a_variable_overrides_its_own_key_alone(read, monkeypatch, spelling):
    monkeypatch.setenv(f"LLMHEALTH_PROBE__{spelling}", "5")
    monkeypatch.setenv("LLMHEALTH_STUCK__AFTER", "2m")
    settings = read(CLEAN)
    assert (settings.probe.failure_threshold, settings.stuck.after, settings.probe.interval) == (5, 120, 0.5)


def test_a_variable_turns_off_the_list_by_header(read, monkeypatch):
    assert read(CLEAN).probe.list_by_header
    monkeypatch.setenv("LLMHEALTH_PROBE__LIST_BY_HEADER", "false")
    assert not read(CLEAN).probe.list_by_header


def test_a_bad_variable_is_named(read, monkeypatch):
    monkeypatch.setenv("LLMHEALTH_PROBE__INTERVAL", "often")
    with pytest.raises(BadSettings, match=r"probe\.interval"):
        read(CLEAN)


PIECES = [
    "probe",
    "stuck",
    "after",
    ":",
    " ",
    "\n",
    "  ",
    "-",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "!!",
    "1",
    "s",
    "?",
]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_file_loads_or_is_refused_in_one_line(read, content):
    try:
        assert isinstance(read(content), Settings)
    except BadSettings as error:
        assert str(error).isprintable()
