"""`-o junit` and `-o markdown`, for pipelines."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from llm_health.cli.result import Grade, Result, Row
from llm_health.kinds import short_kind
from llm_health.model.findings import Finding, Severity, Subject
from llm_health.model.steps import shell_line
from llm_health.text import visible


def junit(result: Result) -> str:
    """One test case for each target, and one for each other subject that has a finding."""
    suite = ElementTree.Element("testsuite", name="llm-health")
    rows = {row.subject: row for row in result.rows}
    by_subject: dict[Subject, list[Finding]] = {subject: [] for subject in rows}
    for finding in result.findings:
        by_subject.setdefault(finding.subject, []).append(finding)
    for subject, found in by_subject.items():
        case = ElementTree.SubElement(suite, "testcase", classname=short_kind(subject), name=subject.path)
        _add_outcome(case, rows.get(subject), found)
    if result.is_incomplete:
        case = ElementTree.SubElement(suite, "testcase", classname="llm-health", name="input")
        ElementTree.SubElement(case, "skipped", message="Not all of it could be read")
    ElementTree.SubElement(suite, "system-out").text = "\n".join(
        map(visible, (*result.notes, result.summary))
    )
    counts = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=True)


def _add_outcome(case: ElementTree.Element, row: Row | None, found: Sequence[Finding]) -> None:
    text = "\n".join(f"{f.severity} {f.reason} [{f.layer}] {f.message}" for f in found)
    if worst := next((f for f in found if f.severity is not Severity.INFO), None):
        ElementTree.SubElement(case, "failure", type=worst.reason, message=worst.message).text = text
    elif row and row.grade is not Grade.PASSED:
        tag, kind = ("failure", {"type": "Failed"}) if row.grade is Grade.FAILED else ("skipped", {})
        said = f"It is unverified, since {row.why}" if row.why and row.grade is Grade.UNVERIFIED else row.why
        ElementTree.SubElement(
            case, tag, kind, message=visible(said or f"It is {row.verdict.serving}")
        ).text = text
    if row and row.skipped:
        ElementTree.SubElement(case, "system-out").text = "\n".join(
            f"Not tested: {each}" for each in row.skipped
        )


def escaped(text: str) -> str:
    """Others' text must make no link, image, HTML, formula, mention or table cell."""
    return re.sub(r"([\\`*_\[\]<>|~&#@$]|:(?=//)|(?<=www)\.)", r"\\\1", visible(text))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *(list(map(escaped, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(result: Result) -> str:
    rows = [(s.namespace, s.name, short_kind(s), v.serving, v.reconcile) for s, v, *_ in result.rows]
    blocks = [markdown_table(("Namespace", "Name", "Kind", "Serving", "Reconcile"), rows)] if rows else []
    for finding in result.findings:
        story, command = finding.story, shell_line(finding.command)
        about = escaped(f"[{finding.layer}] {short_kind(finding.subject)} {finding.subject.path}: {story}")
        blocks += [f"**{finding.severity} {finding.reason}** {about}", *[f"    {command}"] * bool(command)]
    return "\n\n".join([*blocks, *map(escaped, (*result.notes, result.summary))])
