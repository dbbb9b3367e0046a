"""The table that `check` prints."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.cli.terminal import short_kind, styled
from llm_health.model.findings import Reconcile, Serving, Subject, Verdict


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
