"""`llm-health logs`."""

import re
import sys
import time
from collections.abc import Sequence
from functools import partial

from rich.console import Console

from llm_health.cli.exit_status import Exit
from llm_health.cli.json_output import finding_json, print_result
from llm_health.cli.result import Result
from llm_health.cli.terminal import print_findings, progress, reading
from llm_health.errors import CouldNotLook
from llm_health.files import File, Walk, label
from llm_health.kinds.controllers import controller_table
from llm_health.logs.diagnosis import diagnose
from llm_health.logs.lines import read_lines
from llm_health.logs.process import Origin
from llm_health.logs.reader import LogReader, origin_of
from llm_health.settings import Settings
from llm_health.text import count, printable_name, rfc3339, some

# What else a must-gather or a CI artifact holds.
_NO_LOG = re.compile(
    r"(\.(ya?ml|json|html|md|xml|png)(\.gz)?|/(timestamp|version|must-gather\.logs)|/\.[^/]*)$"
)
_JSON_LOG = re.compile(rb'\0*\{.*"(?:msg|message|log|line|textPayload)": ?"')
_OURS = re.compile(r"payload-|kserve|llmisvc|-predictor-|maas-|-epp|router-scheduler|vllm|sglang")
_UNKNOWN_FORMAT = "has no line in a format that we know: zap's, klog's, vLLM's, SGLang's or Python's"
_MOST_NAMED = 10


def _is_the_clusters_own(origin: Origin) -> bool:
    """Those programs fill a must-gather."""
    return origin.namespace.startswith(("kube-", "openshift-")) and not _OURS.search(origin.pod)


def _read(logs: LogReader, left_out: set[str], file: File) -> str:
    """What kept it from being understood, if anything did."""
    origin = origin_of(file.name)
    if not file.given:
        if _NO_LOG.search(file.name) and not _JSON_LOG.match(file.stream.peek(1000)):
            return ""
        if _is_the_clusters_own(origin):
            left_out.add(printable_name(origin.namespace))
            return ""
    read = logs.read(read_lines(file.stream), origin)
    return _UNKNOWN_FORMAT if not read.understood and (read.unknown or file.given) else read.problem


def diagnose_logs(paths: Sequence[str], settings: Settings, as_json: bool) -> Exit:
    logs, unseen, misnamed = LogReader(time.time()), list[str](), False
    left_out: set[str] = set()
    with progress("Reading") as show:
        for path in paths:
            before = logs.understood
            problems = Walk(path, reading(path, show)).read_each(partial(_read, logs, left_out))
            # Something that the user named is no log at all.
            if logs.understood == before:
                misnamed, problems = True, problems or [f"{label(path)} holds no log"]
            unseen += problems
    named = unseen[:_MOST_NAMED] + [f"and {len(unseen) - _MOST_NAMED} more"] * (len(unseen) > _MOST_NAMED)
    own = f"left out the cluster's own programs in {some(sorted(left_out))}. To read one, name its file"
    named += [own] if left_out else []
    if not logs.understood:
        raise CouldNotLook("; ".join(named))
    found = diagnose(logs, controller_table(settings.controllers).values())
    findings = [each.finding for each in found]
    if as_json:
        counts = ({"count": each.tally.count, "last": rfc3339(each.tally.last.time)} for each in found)
        counted = [finding_json(f) | n for f, n in zip(findings, counts, strict=True)]
        print_result(Result([], [], unseen), findings=counted)
    else:
        print_findings(Console(highlight=False), findings)
        read = f"Read {count(logs.understood, 'log record')}"
        skipped = f", and skipped {count(logs.unknown, 'other line')}" if logs.unknown else ""
        clear = "No stuck reconcile." if logs.ledger.stories else "No failure."
        verdict = "Cannot tell: not all could be read." if unseen else clear
        aside = f" Set aside {count(logs.errors, 'error')} that did not last, or looked harmless." * bool(
            logs.errors
        )
        print(f"\n{read}{skipped}." if findings else f"{verdict} {read}{skipped}.{aside}")
    for problem in named:
        print(f"llm-health: {problem}", file=sys.stderr)
    return Exit.COULD_NOT_LOOK if misnamed or (unseen and not findings) else Result([], findings).exit
