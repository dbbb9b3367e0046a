"""What `check` and `status` print."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.cli.terminal import print_findings, print_wrapped, styled
from llm_health.kinds import short_kind
from llm_health.model.findings import Finding, Reconcile, Serving, Subject, Verdict
from llm_health.text import some


def worst_first(verdicts: Mapping[Subject, Verdict]) -> dict[Subject, Verdict]:
    def rank(subject: Subject) -> tuple[object, ...]:
        serving = list(Serving).index(verdicts[subject].serving)
        stuck = verdicts[subject].reconcile is Reconcile.STUCK
        # A stuck target comes after those that are down or degraded, and before all others.
        return min(serving, 2), not stuck, serving, subject.path, subject

    return {subject: verdicts[subject] for subject in sorted(verdicts, key=rank)}


def print_targets(console: Console, verdicts: Mapping[Subject, Verdict]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("NAMESPACE", "NAME", "KIND", "SERVING", "RECONCILE"):
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("NAMESPACE", "NAME"))
    for subject, verdict in verdicts.items():
        names = map(Text, (subject.namespace, subject.name, short_kind(subject)))
        table.add_row(*names, styled(verdict.serving), styled(verdict.reconcile))
    console.print(table)


def print_report(
    verdicts: Mapping[Subject, Verdict],
    findings: Iterable[Finding],
    notes: Iterable[str],
    total: str,
    namespaces: list[str],
) -> None:
    console = Console(highlight=False)
    if verdicts:
        print_targets(console, verdicts)
    else:
        print_wrapped(console, f"No models in {some(namespaces) or 'any namespace'}.")
    print_findings(console, findings)
    console.print()
    for note in notes:
        print_wrapped(console, note, style="dim")
    print_wrapped(console, total)
