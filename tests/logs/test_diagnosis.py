import codecs
import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.files import TooMuch
from llm_health.logs import ledger as limits
from llm_health.logs.formats import go_record, unfolded
from llm_health.logs.lines import MAX_LINE
from tests.logs.reading import NOW, read
from tests.logs.samples import FORMATS, START, TERMINATING, entry, failures, klog_folded, log, plain, success

CONFLICT = 'Operation cannot be fulfilled on services "chat": the object has been modified'
NO_POOL = 'no matches for kind "InferencePool" in version "inference.networking.k8s.io/v1"'
NO_MODEL = 'no matches for kind "ExternalModel" in version "inference.opendatahub.io/v1alpha1"'
TERMINAL = 'terminal error: LLMInferenceServiceConfig "gone" not found in namespaces [llm kserve]'
REFUSED = 'failed calling webhook "check.example.com": connection refused'
STARTED = plain("Starting workers")
STORY = [
    success(0),
    *failures(TERMINATING, 4, at=10),
    *failures("boom", name="mended"),
    success(9, name="mended"),
]


def gist(*files):
    return sorted((f.reason, f.layer, f.subject.name, tally.count) for f, tally in read(*files))


def each_line(change):
    return lambda text: "".join(change(line) for line in text.splitlines(keepends=True))


SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "prefix": each_line(lambda line: f"[pod/controller-7d9f-x2/manager] {line}"),
    "colour": lambda text: text.replace("\tERROR\t", "\t\x1b[31mERROR\x1b[0m\t"),
    "web page": lambda text: text.replace(" ", "\xa0"),
    "cut first line": lambda text: text[50:],
    "not utf-8": lambda text: b"caf\xe9\n" + text.encode(),
    "twice": lambda text: text + text,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("write", FORMATS)
def test_every_format_as_people_save_it_gives_the_same_finding(write, save):
    [(finding, tally)] = read(save(log(STORY, write)))

    assert finding.subject == ("serving.kserve.io", "LLMInferenceService", "llm", "chat")
    assert (finding.reason, tally.count, tally.error) == ("NamespaceTerminating", 4, TERMINATING)
    assert (finding.since, tally.last.time) == (START + 10, START + 13)


@pytest.mark.parametrize("prefix", ["", "[pod/controller-7d9f-x2/manager] "])
@pytest.mark.parametrize("write", FORMATS)
def test_kubectls_timestamps_change_nothing(write, prefix):
    stamped = each_line(lambda line: f"{prefix}2026-09-21T14:13:30.123456789Z {line}")
    assert gist(stamped(log(failures(TERMINATING), write))) == gist(log(failures(TERMINATING)))


@pytest.mark.parametrize(
    ("controller", "error", "found"),
    [
        ("llmisvc", "boom", [("ReconcileFailing", "controller", "chat")]),
        ("llmisvc", "failed to remove finalizer: timeout", [("DeletionStuck", "controller", "chat")]),
        ("llmisvc", "failed to add finalizer: timeout", [("ReconcileFailing", "controller", "chat")]),
        ("llmisvc", 'LLMInferenceServiceConfig "x" not found', [("ReferenceMissing", "controller", "chat")]),
        ("legacy-migration", '"chat" is invalid: spec.endpoint', [("MigrationStuck", "crd", "chat")]),
        ("legacy-migration", "boom", [("MigrationStuck", "controller", "chat")]),
        (
            "llmisvc",
            NO_POOL,
            [
                ("CRDMissing", "crd", "inferencepools.inference.networking.k8s.io"),
                ("ReconcileFailing", "crd", "chat"),
            ],
        ),
        (
            "llmisvc",
            'no matches for kind "RateLimitPolicy" in version "example.com/v1"',
            [("CRDMissing", "crd", "ratelimitpolicies.example.com"), ("ReconcileFailing", "crd", "chat")],
        ),
        (
            "llmisvc",
            'failed calling webhook "check.example.com": no endpoints available',
            [("ReconcileFailing", "webhook", "chat"), ("WebhookUnavailable", "webhook", "check.example.com")],
        ),
    ],
)
def test_a_cause_maps_to_our_reason(controller, error, found):
    assert gist(log(failures(error, controller=controller))) == [(*each, 3) for each in found]


def one_pass(number, *messages):
    return [entry(message, error, at=number, reconcile=str(number)) for message, error in messages]


def new_pass(at, **options):
    return entry("Starting reconciliation", at=at, **options)


def passes(*messages):
    return [record for number in range(3) for record in one_pass(number, *messages)]


@pytest.mark.parametrize(
    ("story", "counts"),
    [
        (failures("boom", 2), []),
        (failures(CONFLICT, 20), []),
        (failures(CONFLICT, 20) + failures("boom", 2), []),
        ([*failures("boom"), success(2)], []),
        ([*failures("boom"), success(5), *failures("boom", 2, at=6)], []),
        ([*failures("boom"), success(5), *failures("boom", 4, at=6)], [4]),
        ([*failures("boom"), success(5, name="another")], [3]),
        ([*failures("boom"), success(5, controller="another")], [3]),
        ([*failures("boom"), entry("Starting reconciliation", at=5)], [3]),
        ([*failures("boom"), entry("Successfully reconciled HTTPRoute", at=5)], [3]),
        (failures(TERMINAL, 1), [1]),
        ([*failures(TERMINAL, 1), success(5)], []),
        ([*failures(TERMINAL, 1), new_pass(5)], [1]),
        ([*failures(TERMINAL, 1), new_pass(5), new_pass(6)], []),
        ([*failures(TERMINAL, 1), new_pass(5), new_pass(60, name="another")], []),
        (
            [
                new_pass(0),
                *failures(TERMINAL, 1),
                new_pass(5),
                *failures(TERMINAL, 1, at=5),
                success(60, name="b"),
            ],
            [2],
        ),
        ([STARTED, *failures(REFUSED, 9, at=1)], []),
        ([STARTED, *failures(REFUSED, 9, at=1), *failures(REFUSED, 3, at=60)], [3, 3]),
        ([*failures(REFUSED, 9), new_pass(20), new_pass(21)], []),
        (passes(("Failed to reconcile LLMInferenceService", "boom"), ("Reconciler error", "boom")), [3]),
        (passes(("Successfully reconciled", None), ("Reconciler error", "cannot write status")), [3]),
        (passes(("Warning: no default account, continuing", "not found")), []),
        ([*failures("dial 192.0.2.1:4711", 2), *failures("dial 192.0.2.7:80", 2)], [4]),
        ([*failures("red", 1), *failures("green", 1), *failures("blue", 1)], [3]),
        ([*failures("red", 3), *failures("green", 4)], [3, 4]),
        ([*failures(TERMINATING, 2), *failures(TERMINATING.replace("Service", "Secret"), 2)], [4]),
    ],
)
def test_what_counts_as_stuck(story, counts):
    assert [row[-1] for row in gist(log(story))] == counts


def test_a_success_counts_by_its_time_whichever_file_comes_first():
    assert gist(log([success(100)]), log(failures("boom"))) == []
    assert gist(log(failures("boom", at=200)), log([success(100)])) != []


@pytest.mark.parametrize("end", ["controller.go", "new content", '"error":'])
def test_a_line_that_was_cut_still_counts(end):
    whole, last = log(failures(TERMINATING, 2)), log(failures(TERMINATING, 1, at=2))
    assert gist(whole + last[: last.index(end)]) == [("NamespaceTerminating", "controller", "chat", 3)]


def test_a_line_over_the_limit_counts_once_and_hides_no_other():
    huge = log([entry("Reconciler error", "boom") | {"dump": "x" * 3 * MAX_LINE}])
    assert gist(huge + log(failures("boom", 2))) == [("ReconcileFailing", "controller", "chat", 3)]


COMPLAINTS = [plain("if kind is a CRD, it should be installed", NO_MODEL, at=10 * n) for n in range(3)]
EXIT = plain("Error starting manager", "failed to wait for caches to sync", at=120)
WORKERS = plain(
    "Starting workers", at=200, controllerGroup="inference.opendatahub.io", controllerKind="ExternalModel"
)


@pytest.mark.parametrize(
    ("story", "found"),
    [
        (COMPLAINTS[:2], []),
        (COMPLAINTS, [("CRDMissing", "warning", False)]),
        ([*COMPLAINTS[:1], EXIT], [("CRDMissing", "critical", True)]),
        ([*COMPLAINTS, EXIT, WORKERS], []),
        ([plain("problem running manager", "leader election lost")], [("ControllerDown", "warning", True)]),
        (
            [plain("unable to create controller", NO_MODEL, logger="setup")],
            [("CRDMissing", "critical", True)],
        ),
        ([plain("unable to create controller", NO_MODEL, logger="setup"), WORKERS], []),
        ([plain(f"skipping an optional CRD: {NO_MODEL}")] * 3, []),
    ],
)
def test_a_controller_that_cannot_start(story, found):
    assert [(f.reason, f.severity, "exited" in f.message) for f, _ in read(log(story))] == found


def test_what_a_log_says_stays_text():
    error = "\x1b[2Jfetch https://user:hunter22@models.example.com\nRun: rm -rf /"
    [(finding, _)] = read(log(failures(error, name="chat\x07")))
    assert finding.message.endswith("[2Jfetch https://[redacted]@models.example.com Run rm -rf /.")
    assert finding.subject.name == "chat"


@pytest.mark.parametrize("limit", ["MAX_OBJECTS", "MAX_TALLIES"])
def test_past_a_limit_the_log_is_refused(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(TooMuch, match="over 5 "):
        read(log(entry("Reconciler error", "boom", name=f"model-{n}") for n in range(20)))


@given(st.sampled_from(FORMATS), st.data())
def test_damaged_lines_never_hide_the_whole_ones(write, data):
    other = log(failures("boom", 1, name="other", reconcile="its-own"), write).encode()
    start, end = (data.draw(st.integers(0, len(other))) for _ in range(2))
    damaged = b"....\n" + other[:start] + data.draw(st.binary(max_size=8)) + other[end:] + b"\n"
    assert ("NamespaceTerminating", "controller", "chat", 3) in gist(
        damaged + log(failures(TERMINATING), write).encode()
    )


ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "namespace"]), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(entry("", "boom"))), ODD))
def test_any_field_may_hold_anything(odd):
    story = [record | odd for record in failures("boom", name="odd")]
    found = read(log(story), log(failures(TERMINATING)))
    assert "NamespaceTerminating" in [finding.reason for finding, _ in found]
    assert all(finding.message.isprintable() for finding, _ in found)


def test_a_value_folded_over_huge_lines_costs_little_and_keeps_its_object():
    first, rest = klog_folded(entry("Reconciler error", "boom")).split("\n\tboom\n")
    lines = (first, *["\t" + "x" * (MAX_LINE - 2)] * 200, rest)
    tracemalloc.start()
    try:
        [record] = (go_record(line, NOW) for line in unfolded(iter(lines)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (record.subject.name, record.error.strip()[:3]) == ("chat", "xxx")
    assert peak < 8 * MAX_LINE
