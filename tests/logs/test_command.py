"""`llm-health logs` as a process."""

import gzip
import json

import pytest

from tests.logs.crashes import FAILING, HEALTHY, SERVING
from tests.logs.samples import TERMINATING, failures, log, success
from tests.rig import call_cli, on_terminal, run_cli
from tests.rig.tools import REPO

INCIDENTS = REPO.parent / "shared/incidents"
EXPECTED = {
    "terminating-namespace": [("NamespaceTerminating", "ipp-route-d7a9b9", 10, "being terminated")],
    "migration-loop": [
        (
            "MigrationStuck",
            name,
            count,
            'spec.auth.type: Unsupported value: "apikey": supported values: "simple"',
        )
        for name, count in (("e2e-cleanup-test", 11), ("e2e-external-model", 13))
    ],
    "crds-missing": [
        ("CRDMissing", f"{plural}.inference.opendatahub.io", count, "exited because of that")
        for plural, count in (("externalmodels", 12), ("externalproviders", 24))
    ],
    "quiet-controller": [],
}


@pytest.mark.skipif(not INCIDENTS.is_dir(), reason="the real incidents' logs are not beside the checkout")
@pytest.mark.parametrize("incident", EXPECTED)
def test_a_real_incident(incident):
    result = call_cli("logs", INCIDENTS / f"{incident}.log", "-o", "json")
    found = sorted(result.json["findings"], key=lambda finding: finding["name"])

    assert result.code == bool(EXPECTED[incident])
    for finding, (reason, name, count, words) in zip(found, EXPECTED[incident], strict=True):
        assert (finding["reason"], finding["name"], finding["count"]) == (reason, name, count)
        assert words in finding["message"]


def test_standard_input_is_diagnosed_in_plain_text():
    result = run_cli("logs", "-", stdin=log(failures(TERMINATING)))

    assert (result.code, result.stderr) == (1, "")
    assert "warning NamespaceTerminating [controller] llmisvc llm/chat\n" in result.stdout
    assert "3 times from 2026-09-21T14:13:20Z to 2026-09-21T14:13:22Z" in result.stdout
    assert "  $ kubectl describe namespace llm\n" in result.stdout


def test_a_healthy_log_says_how_much_was_read():
    result = run_cli("logs", "-", stdin=log([success(0)]) + "noise\n")
    assert (result.code, result.stdout) == (
        0,
        "No stuck reconcile. Read 1 log record, and skipped 1 other line.\n",
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no line in"),
        (b'hello\n{"a": 1}\n', "has no line in"),
        (b"[2026-09-21 14:13:20.123][7][error][main] no listener\n", "has no line in"),
        (None, "cannot be read: No such file"),
    ],
)
def test_what_is_no_log_is_never_healthy(tmp_path, content, words):
    file = tmp_path / "controller.log"
    if content is not None:
        file.write_bytes(content)

    alone, beside = call_cli("logs", file), run_cli("logs", file, "-", stdin=log([success(0)]))

    assert (alone.code, alone.stdout, beside.code) == (2, "", 2)
    assert run_cli("logs", file, "-", stdin=log(failures(TERMINATING, 5))).code == 2
    assert alone.stderr.startswith(f"llm-health: {file} {words}")
    assert alone.stderr.count("\n") == 1


def test_a_download_that_was_cut_gives_what_it_holds(tmp_path):
    file = tmp_path / "controller.log.gz"
    file.write_bytes(gzip.compress(log(failures(TERMINATING, 500)).encode())[:-200])

    result = call_cli("logs", file, "-o", "json")

    assert [finding["reason"] for finding in result.json["findings"]] == ["NamespaceTerminating"]
    assert (result.code, "is cut short" in result.stderr) == (1, True)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    file = tmp_path / "controller.log"
    file.write_text(log([success(0)]))
    assert "Reading" in on_terminal("logs", file)


def test_a_log_that_is_mostly_in_another_format_gets_no_all_clear():
    result = run_cli("logs", "-", stdin=log([success(0)]) + "192.0.2.9 GET / 503 UH\n" * 5)
    assert (result.code, result.stdout.startswith("Cannot tell")) == (2, True)
    assert "5 of 6 lines" in result.stderr


def test_an_all_clear_counts_the_errors_that_it_set_aside():
    result = run_cli("logs", "-", stdin=HEALTHY["an absent metric"])
    assert (result.code, "No failure. Read 4 log records. Set aside 3 errors" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([{"message": SERVING, "time": f"2026-09-21T14:13:2{n}Z"} for n in (3, 2, 1)], "newest line first"),
        ([{"message": "out of disk", "level": "kaput"}], "no line in a format"),
    ],
)
def test_json_that_we_do_not_understand_gets_no_all_clear(entries, words):
    result = run_cli("logs", "-", stdin="\n".join(map(json.dumps, entries)))
    assert (result.code, words in result.stderr) == (2, True)


def test_a_folder_gives_a_finding_for_each_process_that_failed(tmp_path):
    pods = tmp_path / "namespaces/llm/pods"
    files = {
        "chat-1/main/main/logs/previous.log": FAILING["kv cache"][0],
        "chat-1/main/main/logs/current.log": "",
        "chat-1/chat-1.yaml": "kind: Pod\n",
        "fine-1/main/main/logs/current.log": SERVING,
        "picker-1/main/logs/current.json": FAILING["a plugin"][0],
        "../../openshift-etcd/pods/etcd-1/etcd/etcd/logs/previous.log": FAILING["a panic"][0],
    }
    for name, content in files.items():
        (pods / name).parent.mkdir(parents=True, exist_ok=True)
        (pods / name).write_text(content)

    result = call_cli("logs", tmp_path, "-o", "json")

    found = [(f["reason"], f["layer"], f["namespace"], f["name"]) for f in result.json["findings"]]
    assert (result.code, result.json["unseen"]) == (1, [])
    assert "left out the cluster's own programs in openshift-etcd" in result.stderr
    assert found == [
        ("ProcessFailing", "engine", "llm", "chat-1"),
        ("ProcessFailing", "endpoint-picker", "llm", "picker-1"),
    ]
