"""`llm-health logs`."""

import re
import sys
import time
from collections.abc import Sequence

from rich.console import Console

from llm_health.cli.exit_status import Exit, exit_status
from llm_health.cli.json_output import finding_json, print_json
from llm_health.cli.terminal import print_findings, progress, reading
from llm_health.errors import CouldNotLook
from llm_health.files import DAMAGE, File, Walk, label, why_unread
from llm_health.kinds.controllers import controller_table
from llm_health.logs.diagnosis import diagnose
from llm_health.logs.ledger import TooMuch
from llm_health.logs.lines import read_lines
from llm_health.logs.reader import LogReader, origin_of
from llm_health.settings import Settings
from llm_health.text import count, rfc3339

# What else a must-gather or a CI artifact holds.
_NO_LOG = re.compile(
    r"(\.(ya?ml|json|html|md|xml|png)(\.gz)?|/(timestamp|version|must-gather\.logs)|/\.[^/]*)$"
)
_JSON_LOG = re.compile(rb'(?=.*"level(?:name)?": ?").*"(?:msg|message)": ?"')
_UNKNOWN_FORMAT = "has no line in a format that we know: zap's, klog's, vLLM's, SGLang's or Python's"
_MOST_NAMED = 10


def _is_of_use(file: File) -> bool:
    origin = origin_of(file.name)
    # The cluster's own programs fill a must-gather.
    if origin.namespace.startswith(("kube-", "openshift-")) and not origin.pod.startswith("payload-"):
        return False
    return not _NO_LOG.search(file.name) or bool(_JSON_LOG.match(file.stream.peek(1000)))


class _Run:
    def __init__(self) -> None:
        self.logs = LogReader(time.time())
        self.unseen: list[str] = []
        # Something that the user named is no log at all.
        self.misnamed = False

    def read_path(self, path: str, walk: Walk) -> None:
        before, noted = self.logs.understood, len(self.unseen)
        for file in walk.files():
            if (file.given or _is_of_use(file)) and (problem := self._read(file)):
                self.unseen.append(f"{file.label} {problem}")
        self.unseen += walk.problems
        if self.logs.understood == before:
            self.misnamed = True
            self.unseen += [f"{label(path)} holds no log"] * (len(self.unseen) == noted)

    def _read(self, file: File) -> str:
        """What kept it from being read whole, if anything did."""
        try:
            understood, unknown = self.logs.read(read_lines(file.stream), origin_of(file.name))
        except DAMAGE as error:
            return why_unread(error)
        except TooMuch as error:
            raise CouldNotLook(f"{file.label} is too much at once: {error}. Give it in parts") from None
        if not understood and (unknown or file.given):
            return _UNKNOWN_FORMAT
        if unknown > understood:
            return f"is mostly in no format that we know: {unknown:,} of {unknown + understood:,} lines"
        return ""


def diagnose_logs(paths: Sequence[str], settings: Settings, as_json: bool) -> Exit:
    run = _Run()
    with progress("Reading") as show:
        for path in paths:
            run.read_path(path, Walk(path, reading(path, show)))
    logs, unseen = run.logs, run.unseen
    named = unseen[:_MOST_NAMED] + [f"and {len(unseen) - _MOST_NAMED} more"] * (len(unseen) > _MOST_NAMED)
    if not logs.understood:
        raise CouldNotLook("; ".join(named))
    found = diagnose(logs, controller_table(settings.controllers).values())
    findings = [each.finding for each in found]
    if as_json:
        counts = ({"count": each.tally.count, "last": rfc3339(each.tally.last.time)} for each in found)
        print_json({}, (finding_json(f) | n for f, n in zip(findings, counts, strict=True)), unseen=unseen)
    else:
        print_findings(Console(highlight=False), findings)
        read = f"Read {count(logs.understood, 'log record')}"
        skipped = f", and skipped {count(logs.unknown, 'other line')}" if logs.unknown else ""
        clear = "No stuck reconcile." if logs.ledger.stories else "No failure."
        verdict = "Cannot tell: not all could be read." if unseen else clear
        print(f"\n{read}{skipped}." if findings else f"{verdict} {read}{skipped}.")
    for problem in named:
        print(f"llm-health: {problem}", file=sys.stderr)
    return Exit.COULD_NOT_LOOK if run.misnamed or (unseen and not findings) else exit_status(findings)
