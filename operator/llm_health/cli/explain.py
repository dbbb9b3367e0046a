"""`llm-health explain`."""

from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from llm_health.app.capture_scan import CaptureScan
from llm_health.app.live_scan import LiveScan, settings_for_cli
from llm_health.app.scan import Scan
from llm_health.app.selection import Wanted
from llm_health.app.tools import probe_tools
from llm_health.cli.captures import From, as_of, capture_json
from llm_health.cli.curl import curl
from llm_health.cli.exit_status import Exit
from llm_health.cli.json_output import print_result
from llm_health.cli.result import Result, Row, grade_of
from llm_health.cli.rights import in_one_line, with_runnable_commands
from llm_health.cli.terminal import print_command, print_findings, print_wrapped, progress, styled
from llm_health.cluster.api import Api
from llm_health.detectors.trace import Mark, Step, replicas_of, trace
from llm_health.errors import CouldNotLook
from llm_health.kinds import short_kind
from llm_health.model.findings import Finding
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.text import some

_SIGNS = {Mark.OK: "ok", Mark.BROKEN: "BROKEN", Mark.UNKNOWN: "?", Mark.UNUSED: "-"}
_MARGIN = 25


class Explain(NamedTuple):
    # KIND/NAME
    target: str
    namespace: str | None
    allow_billed: bool
    as_json: bool

    async def run(self, api: Api, settings: Settings) -> Exit:
        wanted, namespace = Wanted.parse(self.target), self.namespace or api.connection.namespace
        settings = settings_for_cli(settings, [namespace], self.allow_billed)
        async with probe_tools(api, settings.probe) as tools:
            scan = LiveScan(api, tools, settings, [wanted], reads_logs=True)
            with progress() as show:
                await scan.take(show)
        case = _chosen(scan, wanted)
        findings = await with_runnable_commands(api, scan.findings_of([case]), running="explain")
        return self._print(scan, case, findings, settings)

    def run_on_capture(self, source: From, settings: Settings) -> Exit:
        wanted = Wanted.parse(self.target)
        scan = source.scan(settings, self.namespace, [wanted])
        if len(homes := sorted({case.target.subject.namespace for case in scan.cases})) > 1:
            raise CouldNotLook(f"the capture has one of that name in {some(homes)}; choose with -n")
        case = _chosen(scan, wanted)
        return self._print(scan, case, scan.findings_of([case]), settings)

    def _print(self, scan: Scan, case: Case, findings: list[Finding], settings: Settings) -> Exit:
        probed = min(scan.probed, key=lambda case: not case.verdict.route_finding, default=None)
        steps = trace(case, probed, findings, scan.evaluator.context)
        command = _repeat(probed, settings) if probed else ""
        notes, taken = in_one_line(scan.unseen), {}
        if isinstance(scan, CaptureScan):
            notes, taken = [*notes, as_of(scan)], capture_json(scan)
        row = Row(case.target.subject, case.verdict, grade_of(case.verdict))
        result = Result([row], findings, [each.why for each in scan.unseen])
        if self.as_json:
            path = [{"layer": step.name, "state": step.mark, "seen": step.seen} for step in steps]
            replicas = [
                {"pod": check.pod, "prefill": check.is_prefill, "state": check.state, "seen": check.detail}
                for check in replicas_of(case)
                if check.pod
            ]
            print_result(result, path=path, replicas=replicas, curl=command, **taken)
        else:
            console = Console(highlight=False)
            _print_path(console, case, steps)
            if notes:
                console.print()
            for sentence in notes:
                print_wrapped(console, f"{sentence}.", style="dim")
            print_findings(console, findings)
            if command:
                console.print("\nTo repeat the probe:")
                print_command(console, command)
        return result.exit


def _chosen(scan: Scan, wanted: Wanted) -> Case:
    return min(scan.cases, key=lambda case: wanted.resources.index(case.target.resource))


def _repeat(probed: Case, settings: Settings) -> str:
    last = probed.record.route.last
    if not last:
        return ""
    timeout = probed.target.options.timeout or settings.probe.timeout
    telling = last.failures or [attempt for attempt in last.attempts if attempt.generated] or last.attempts
    return curl(telling[0], settings.probe, timeout)


def _print_path(console: Console, case: Case, steps: list[Step]) -> None:
    subject = case.target.subject
    console.print(Text.assemble(f"{short_kind(subject)} {subject.path} is ", styled(case.verdict.serving)))
    console.print()
    for step in steps:
        label = Text.assemble(styled(_SIGNS[step.mark].ljust(8)), (step.name.ljust(_MARGIN - 8), "bold"))
        rail = Text(("" if step is steps[-1] else "        |").ljust(_MARGIN), "dim")
        for number, sentence in enumerate(step.seen):
            print_wrapped(console, sentence, rail if number else label, rail)
