"""What `check` and `status` print."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.cli.result import Result
from llm_health.cli.terminal import print_findings, print_wrapped, styled
from llm_health.kinds import short_kind
from llm_health.text import some


def print_report(result: Result, namespaces: list[str]) -> None:
    console, table = Console(highlight=False), Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("NAMESPACE", "NAME", "KIND", "SERVING", "RECONCILE"):
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("NAMESPACE", "NAME"))
    for subject, verdict, *_ in result.rows:
        names = map(Text, (subject.namespace, subject.name, short_kind(subject)))
        table.add_row(*names, styled(verdict.serving), styled(verdict.reconcile))
    if result.rows:
        console.print(table)
    else:
        print_wrapped(console, f"No models in {some(namespaces) or 'any namespace'}.")
    print_findings(console, result.findings)
    console.print()
    for note in result.notes:
        print_wrapped(console, note)
    print_wrapped(console, result.summary)
