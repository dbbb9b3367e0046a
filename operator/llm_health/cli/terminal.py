"""How findings, commands and progress look: in colour on a terminal, and plain in a pipe."""

import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from rich.console import Console
from rich.text import Text

from llm_health.files import label
from llm_health.kinds import short_kind
from llm_health.model.findings import Finding, Severity
from llm_health.model.steps import shell_line
from llm_health.text import visible

_READABLE_WIDTH = 100
_STYLES = {
    **dict.fromkeys(("down", "critical", "BROKEN"), "bold red"),
    **dict.fromkeys(("degraded", "stuck", "warning"), "yellow"),
    "ok": "green",
}
_SHELL_WORD = re.compile(r"""(?:-\w |--(?:max-time|connect-to|cacert|tail) )?(?:'[^']*'|"[^"]*"|\S)+""")


def styled(word: str) -> Text:
    return Text(word, _STYLES.get(word.strip(), "dim"))


@contextmanager
def progress(first: str = "Reading the cluster") -> Iterator[Callable[[str], None]]:
    """A line that shows what we are doing, and leaves nothing behind. A pipe gets none."""
    with Console(stderr=True).status(first) as status:
        yield lambda doing: status.update(Text(doing))


def news_teller() -> Callable[[str, str], None]:
    """Writes a line on standard error, also into a pipe, when something new is said of a subject."""
    said: dict[str, str] = {}
    began = time.monotonic()

    def tell(subject: str, news: str) -> None:
        if said.get(subject) != news:
            said[subject] = news
            print(
                visible(f"[{time.monotonic() - began:3.0f}s] {subject}: {news}"), file=sys.stderr, flush=True
            )

    return tell


def reading(path: str, show: Callable[[str], None]) -> Callable[[int], None]:
    """Shows how many bytes of a path have been read, each time that the figure changes."""
    update = lru_cache(1)(lambda megabytes: show(f"Reading {label(path)}: {megabytes:,} MB"))
    return lambda size: update(size // 10**6)


def print_findings(console: Console, findings: Iterable[Finding]) -> None:
    for finding in sorted(
        findings, key=lambda f: (list(Severity).index(f.severity), bool(f.caused_by), f.subject[2:])
    ):
        heading = Text.assemble(styled(finding.severity), " ", (finding.reason, "bold"))
        about = f"[{finding.layer}] {short_kind(finding.subject)} {finding.subject.path}"
        console.print()
        print_wrapped(console, about, heading + " ", Text("  "))
        print_wrapped(console, finding.story, Text("  "), Text("  "))
        if finding.command:
            print_command(console, shell_line(finding.command))


def print_wrapped(
    console: Console, text: str, first: Text | None = None, rest: Text | None = None, style: str = ""
) -> None:
    """`first` and `rest` lead the lines. A URL that is broken cannot be pasted, so no word ever is."""
    leads = [first or Text(), rest or Text()]
    lines = textwrap.wrap(
        # A line that starts with a dollar sign would pass for a command, so none is broken there.
        visible(text).replace(" $", "\0$"),
        min(console.width, _READABLE_WIDTH),
        initial_indent=" " * len(leads[0]),
        subsequent_indent=" " * len(leads[1]),
        break_long_words=False,
        break_on_hyphens=False,
    )
    for number, line in enumerate(lines):
        console.print(
            Text.assemble(leads[min(number, 1)], (line.replace("\0", " ").lstrip(), style)), soft_wrap=True
        )


def print_command(console: Console, command: str) -> None:
    """Broken where a shell allows it."""
    lines = ["  $"]
    for word in _SHELL_WORD.findall(command):
        if len(lines[-1]) + len(word) + 3 > console.width:
            lines[-1] += " \\"
            lines.append("     ")
        lines[-1] += f" {word}"
    console.print(Text("\n".join(lines), "cyan"), soft_wrap=True)
