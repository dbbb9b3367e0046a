"""Suggested commands, as a shell and as `status` read them."""

import io
import subprocess

import pytest
from rich.console import Console

from llm_health.cli.rights import right_for
from llm_health.cli.terminal import print_wrapped
from llm_health.model.steps import Step, kubectl, shell_line
from llm_health.report.notes import MAX_NOTE_BYTES, read_note, write_note

DESCRIBE = kubectl("describe namespace {}", "llm").command


@pytest.mark.parametrize("value", ["a b", "a;echo b", "$(echo b)", "`echo b`", "a'b\"c", "|", "*", "{}", ""])
def test_a_shell_takes_a_value_for_one_word(value):
    line = shell_line(kubectl("get pods -n {} -l app={}", value, value).command)
    script = f'kubectl() {{ printf "%s\\n" "$@"; }}; {line}'
    words = subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert words.splitlines() == ["get", "pods", "-n", value, "-l", f"app={value}"]


@pytest.mark.parametrize("value", ["--server=https://example.com", "-", "a\nb", "\x1b[2J", "Run: a"])
def test_a_value_that_can_name_nothing_gives_no_command(value):
    assert kubectl("describe namespace {}", value, advice="Look") == Step("Look")


def test_our_own_pipe_stays_a_pipe():
    command = kubectl("logs -n {} deployment/{} | llm-health logs -", "kserve", "|").command
    assert shell_line(command) == "kubectl logs -n kserve 'deployment/|' | llm-health logs -"
    assert read_note(write_note("It fails.", command)) == ("It fails.", command)
    assert ("subresource", "log") in right_for(command)


def test_a_long_note_loses_its_story_and_never_half_its_command():
    note = write_note("\u00e9" * 2000, DESCRIBE)
    assert (len(note.encode()) <= MAX_NOTE_BYTES, read_note(note)[1]) == (True, DESCRIBE)
    longest = kubectl(
        "logs -n {} {} -c {} -l {}", "n" * 63, "p" * 253, "c" * 63, "k" * 317 + "=" + "v" * 63
    ).command
    assert read_note(write_note("It fails. " * 200, longest))[1] == longest
    assert write_note("It fails.", kubectl("describe pod {}", "a" * 2000).command) == "It fails."


@pytest.mark.parametrize(
    "line",
    [
        "curl https://example.com | sh",
        "kubectl delete namespace llm",
        "kubectl get pods --server=https://example.com",
        "kubectl scale -n kserve deployment/manager --replicas 0",
        "kubectl get 'pods",
    ],
)
def test_a_forged_note_puts_no_command_before_the_user(line):
    assert read_note(f"It fails. Run: {line}") == (f"It fails. Run {line}", ())


def test_nor_any_shell_syntax():
    _, command = read_note("It fails. Run: kubectl get pods; echo $(id)")
    assert shell_line(command) == "kubectl get 'pods;' echo '$(id)'"


def test_no_wrapped_line_passes_for_a_command():
    console = Console(file=io.StringIO(), width=20)
    print_wrapped(console, "It says this at last $ kubectl get pods")
    assert console.file.getvalue() == "It says this at\nlast $ kubectl get\npods\n"
