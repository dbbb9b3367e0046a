"""The table that `check` prints, and the findings under it."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from llm_health.model.findings import Finding, Reconcile, Serving, Severity, Subject, Verdict
from llm_health.model.resources import LEGACY_MODELS, LLM_SERVICES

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
    """A name that `explain` takes."""
    special = {LLM_SERVICES.group: "llmisvc", LEGACY_MODELS.group: "legacymodel"}
    return special.get(subject.group, subject.kind.lower())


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
        heading = Text.assemble(
            styled(finding.severity), " ", (finding.reason, "bold"), f" [{finding.layer}] "
        )
        console.print()
        console.print(heading + Text(str(finding.subject)))
        story, found, command = finding.message.partition("Run: ")
        console.print(Padding.indent(Text(story.strip()), 2))
        # A command that is wrapped cannot be pasted.
        if found:
            console.print(Text(f"  $ {command}", "cyan"), soft_wrap=True)
