"""`llm-health logs`."""

import io
import os
import sys
import time
import zlib
from collections.abc import Sequence

from rich.console import Console
from rich.progress import wrap_file

from llm_health.cli.exit_status import Exit, exit_status
from llm_health.cli.json_output import finding_json, print_json
from llm_health.cli.terminal import print_findings
from llm_health.errors import CouldNotLook
from llm_health.kinds.controllers import controller_table
from llm_health.logs.diagnosis import diagnose
from llm_health.logs.formats import records
from llm_health.logs.ledger import Ledger, TooMuch
from llm_health.logs.lines import read_lines
from llm_health.settings import Settings
from llm_health.text import count, printable, rfc3339

_BUFFER = 1 << 20
_UNKNOWN_FORMAT = "has no line in zap's JSON or console format, or in klog's"


def diagnose_logs(files: Sequence[str], settings: Settings, as_json: bool) -> Exit:
    ledger = Ledger(time.time())
    unseen, all_are_logs = [], True
    for name in files:
        before = ledger.recognised
        problem = _read(name, ledger)
        if ledger.recognised == before:
            problem, all_are_logs = problem or _UNKNOWN_FORMAT, False
        unseen += [f"{_label(name)} {problem}"] if problem else []
    if not ledger.recognised:
        raise CouldNotLook("; ".join(unseen))
    source = _label(files[0]) if len(files) == 1 else "these logs"
    found = diagnose(ledger, controller_table(settings.controllers).values(), f"behind {source}")
    findings = [each.finding for each in found]
    if as_json:
        counts = ({"count": each.tally.count, "last": rfc3339(each.tally.last.time)} for each in found)
        print_json({}, (finding_json(f) | n for f, n in zip(findings, counts, strict=True)), unseen=unseen)
    else:
        print_findings(Console(highlight=False), findings)
        read = f"Read {count(ledger.recognised, 'log record')}"
        skipped = f", and skipped {count(ledger.unrecognised, 'other line')}" if ledger.unrecognised else ""
        print(f"\n{read}{skipped}." if findings else f"No stuck reconcile. {read}{skipped}.")
    for problem in unseen:
        print(f"llm-health: {problem}", file=sys.stderr)
    return Exit.COULD_NOT_LOOK if unseen and not (findings and all_are_logs) else exit_status(findings)


def _label(name: str) -> str:
    return "standard input" if name == "-" else printable(name)


def _read(name: str, ledger: Ledger) -> str:
    """What kept it from being read whole, if anything did."""
    console = Console(stderr=True)
    try:
        with open(0 if name == "-" else name, "rb", buffering=0, closefd=name != "-") as file:
            size = os.fstat(file.fileno()).st_size
            hidden = not (size and console.is_terminal)
            with wrap_file(file, size, console=console, transient=True, disable=hidden) as counted:
                stream = io.BufferedReader(counted, _BUFFER)  # type: ignore[type-var]
                for record in records(read_lines(stream), time.time()):
                    ledger.add(record)
    except (EOFError, zlib.error):
        return "is cut short or damaged, and was read as far as it goes"
    except OSError as error:
        return f"cannot be read: {error.strerror or printable(str(error))}"
    except TooMuch as error:
        raise CouldNotLook(f"{_label(name)} is too much at once: {error}. Give it in parts") from None
    return ""
