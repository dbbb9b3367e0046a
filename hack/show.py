"""What the demo and the real-model check share: the terminal, the wait for an Event, and a clean end."""

import shutil
import signal
import sys
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.rig import Cluster, wait_for

WIDTH = min(shutil.get_terminal_size((100, 24)).columns, 100)
# Long enough for a busy machine. A right answer ends the wait at once.
PATIENCE = 120

_console = Console(highlight=False, soft_wrap=True)


def say(words: str = "", style: str = "", indent: int = 2, hang: int = 0) -> None:
    """Wrap at spaces alone, so that names and URLs stay whole."""
    lines = textwrap.wrap(
        words,
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    _console.print(Text("\n".join(lines), style))


def verbatim(output: str) -> None:
    _console.print(Text(textwrap.indent(output.rstrip(), "  ")))


def heading(title: str) -> None:
    say()
    say(f"== {title} ".ljust(WIDTH, "="), "bold", indent=0)


def command(line: str) -> None:
    _console.print(Text(f"  $ {line}", "cyan"))


def event_message(event: dict, indent: int) -> None:
    """A command that is wrapped cannot be pasted, so the next step gets a line of its own."""
    story, found, step = event["note"].partition("Run: ")
    say(story, indent=indent)
    if found:
        _console.print(Text(f"{' ' * indent}Run: {step}", "dim"))


def await_event(cluster: Cluster, subject: dict, reason: str, *words: str, number: int = 1) -> dict:
    """Our latest Event with that reason and all those words, once there are `number` of them."""

    def look() -> dict:
        events = cluster.events(subject)
        fitting = [e for e in events if e["reason"] == reason and all(word in e["note"] for word in words)]
        assert len(fitting) >= number, (
            f"{subject['metadata']['name']} lacks a {reason} Event that says {list(words)};"
            f" it has {[(event['reason'], event['note']) for event in events]}"
        )
        return fitting[-1]

    return wait_for(look, PATIENCE)


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise AssertionError(f"{what} should be {wanted!r}, and is {seen!r}")


def perform(play: Callable[[ExitStack, Path], None]) -> None:
    """Run `play` in a temporary directory. However it ends, all that it put on the stack is stopped."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            play(stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llm-health-"))))
    except AssertionError as error:
        sys.exit(f"\nFAILED: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted. Every process is stopped.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
