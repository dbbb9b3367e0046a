"""The table that `check` prints, and the findings under it."""

import textwrap
from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from llm_health.model.findings import Finding, Reconcile, Serving, Severity, Subject, Verdict
from llm_health.model.resources import CRDS, LEGACY_MODELS, LLM_SERVICES
from llm_health.text import split_command

_READABLE_WIDTH = 100
_STYLES = {
    "down": "bold red",
    "critical": "bold red",
    "degraded": "yellow",
    "stuck": "yellow",
    "warning": "yellow",
    "ok": "green",
}


def styled(word: str) -> Text:
    return Text(word, _STYLES.get(word, "dim"))


def short_kind(subject: Subject) -> str:
    """A name that kubectl takes or, for the legacy kind that shares its name with another, `explain`."""
    special = {(LLM_SERVICES.group, LLM_SERVICES.kind): "llmisvc", (CRDS.group, CRDS.kind): "crd"}
    special[LEGACY_MODELS.group, LEGACY_MODELS.kind] = "legacymodel"
    return special.get(subject[:2], subject.kind.lower())


def worst_first(verdicts: Mapping[Subject, Verdict]) -> dict[Subject, Verdict]:
    def rank(subject: Subject) -> tuple[object, ...]:
        serving = list(Serving).index(verdicts[subject].serving)
        return (
            min(serving, 2),
            verdicts[subject].reconcile is not Reconcile.STUCK,
            serving,
            subject[2:],
            subject,
        )

    return {subject: verdicts[subject] for subject in sorted(verdicts, key=rank)}


def print_targets(console: Console, verdicts: Mapping[Subject, Verdict]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("NAMESPACE", "NAME", "KIND", "SERVING", "RECONCILE"):
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("NAMESPACE", "NAME"))
    for subject, verdict in verdicts.items():
        names = map(Text, (subject.namespace, subject.name, short_kind(subject)))
        table.add_row(*names, styled(verdict.serving), styled(verdict.reconcile))
    console.print(table)


def print_findings(console: Console, findings: Iterable[Finding]) -> None:
    for finding in sorted(
        findings, key=lambda f: (list(Severity).index(f.severity), bool(f.cause), f.subject[2:])
    ):
        heading = Text.assemble(styled(finding.severity), " ", (finding.reason, "bold"))
        about = f" [{finding.layer}] {short_kind(finding.subject)} {finding.subject.path}"
        console.print()
        console.print(heading + Text(about), soft_wrap=True)
        print_message(console, finding.message)


def print_message(console: Console, message: str, indent: str = "  ") -> None:
    """A URL or a command that is broken over lines cannot be pasted, so neither ever is."""
    story, command = split_command(message)
    width = min(console.width, _READABLE_WIDTH) - len(indent)
    for line in textwrap.wrap(story, width, break_long_words=False, break_on_hyphens=False):
        console.print(Text(indent + line), soft_wrap=True)
    if command:
        console.print(Text(f"{indent}$ {command}", "cyan"), soft_wrap=True)
