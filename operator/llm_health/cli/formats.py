"""`-o junit` and `-o markdown`, for pipelines."""

import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree import ElementTree

from llm_health.kinds import short_kind
from llm_health.model.findings import Finding, Serving, Severity, Subject, Verdict
from llm_health.model.steps import shell_line
from llm_health.text import visible

_NOT_TESTED = (Serving.UNKNOWN, Serving.STARTING, Serving.STOPPED, Serving.IDLE)


def junit(verdicts: Mapping[Subject, Verdict], findings: Sequence[Finding], gave_up: str) -> str:
    """One test case for each target, and one for each other subject that has a finding."""
    suite = ElementTree.Element("testsuite", name="llm-health")
    by_subject: dict[Subject, list[Finding]] = {subject: [] for subject in verdicts}
    for finding in findings:
        by_subject.setdefault(finding.subject, []).append(finding)
    for subject, found in by_subject.items():
        case = ElementTree.SubElement(suite, "testcase", classname=short_kind(subject), name=subject.path)
        text = "\n".join(f"{f.severity} {f.reason} [{f.layer}] {f.message}" for f in found)
        if worst := next((f for f in found if f.severity is not Severity.INFO), None):
            ElementTree.SubElement(case, "failure", type=worst.reason, message=worst.message).text = text
        elif (
            subject in verdicts and verdicts[subject].serving in _NOT_TESTED and not verdicts[subject].passes
        ):
            ElementTree.SubElement(case, "skipped", message=f"It is {verdicts[subject].serving}").text = text
    if gave_up:
        case = ElementTree.SubElement(suite, "testcase", classname="llm-health", name="--wait")
        ElementTree.SubElement(case, "failure", type="Timeout", message=gave_up)
    counts = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=True)


def escaped(text: str) -> str:
    """Others' text must make no link, image, HTML, formula, mention or table cell."""
    return re.sub(r"([\\`*_\[\]<>|~&#@$]|:(?=//)|(?<=www)\.)", r"\\\1", visible(text))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *(list(map(escaped, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(verdicts: Mapping[Subject, Verdict], findings: Sequence[Finding], notes: Sequence[str]) -> str:
    rows = ((s.namespace, s.name, short_kind(s), v.serving, v.reconcile) for s, v in verdicts.items())
    blocks = [markdown_table(("Namespace", "Name", "Kind", "Serving", "Reconcile"), rows)] if verdicts else []
    for finding in findings:
        story, command = finding.story, shell_line(finding.command)
        about = escaped(f"[{finding.layer}] {short_kind(finding.subject)} {finding.subject.path}: {story}")
        blocks += [f"**{finding.severity} {finding.reason}** {about}", *[f"    {command}"] * bool(command)]
    return "\n\n".join([*blocks, *map(escaped, notes)])
