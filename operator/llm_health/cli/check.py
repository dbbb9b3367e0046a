"""`llm-health check`."""

import sys
from collections import defaultdict
from typing import NamedTuple

from llm_health.app.capture_scan import CaptureScan
from llm_health.app.gate import wait_until_served
from llm_health.app.live_scan import LiveScan, settings_for_cli
from llm_health.app.memory import tune_memory
from llm_health.app.scan import Scan
from llm_health.app.selection import Wanted, unmatched
from llm_health.app.tools import probe_tools
from llm_health.cli.captures import From, as_of, capture_json
from llm_health.cli.exit_status import Exit, exit_status
from llm_health.cli.formats import junit, markdown
from llm_health.cli.json_output import finding_json, print_json
from llm_health.cli.rights import in_one_line, with_runnable_commands
from llm_health.cli.table import print_report, worst_first
from llm_health.cli.terminal import progress
from llm_health.cluster.api import Api
from llm_health.detectors.trace import why_unprobed
from llm_health.detectors.waiting import hides_its_rollout
from llm_health.errors import CouldNotLook
from llm_health.model.findings import Finding, Serving
from llm_health.settings import Settings
from llm_health.text import count, some, span, visible

_VERIFIED = (Serving.OK, Serving.DEGRADED, Serving.DOWN)


class Check(NamedTuple):
    names: list[str]
    selector: str
    namespace: str | None
    all_namespaces: bool
    allow_billed: bool
    output: str
    wait: float | None

    async def run(self, api: Api, settings: Settings) -> Exit:
        tune_memory()
        wanted, gate = list(map(Wanted.parse, self.names)), self.wait is not None
        namespaces = [self.namespace] if self.namespace else settings.namespaces or [api.connection.namespace]
        namespaces = settings.namespaces if self.all_namespaces else namespaces
        settings = settings_for_cli(settings, namespaces, self.allow_billed, gate)
        async with probe_tools(api, settings.probe) as tools:
            scan = LiveScan(api, tools, self._narrowed(settings), wanted, gate=gate)
            with progress() as show:
                await scan.take(show)
                if gate and not scan.cases:
                    raise CouldNotLook(
                        f"there is no model to wait for in {some(namespaces) or 'any namespace'}"
                    )
                in_time = self.wait is None or await wait_until_served(scan, self.wait, show)
        findings = await with_runnable_commands(api, scan.findings)
        self._print(scan, findings, "" if in_time else f"Gave up after {span(self.wait or 0)}.", namespaces)
        verdicts = [case.verdict for case in scan.cases]
        # A gate passes on proof alone, and to see no target is not to see that there is none.
        served = [case.target.subject for case in scan.cases if case.verdict.passes]
        unproven = gate and unmatched(wanted, served)
        unsure = unproven or self._hidden_rollouts(scan) or (not verdicts and scan.misses_targets)
        return exit_status(findings, verdicts, unsure) if in_time else Exit.FINDING

    def run_on_capture(self, source: From, settings: Settings) -> Exit:
        scan = source.scan(self._narrowed(settings), self.namespace, list(map(Wanted.parse, self.names)))
        self._print(scan, scan.findings, "", [self.namespace or "the capture"])
        verdicts = [case.verdict for case in scan.cases]
        unsure = scan.loaded.problems or (not verdicts and scan.misses_targets)
        return exit_status(scan.findings, verdicts, unsure)

    def _narrowed(self, settings: Settings) -> Settings:
        selector = ",".join(filter(None, (settings.selector, self.selector)))
        return settings.model_copy(update={"selector": selector})

    def _hidden_rollouts(self, scan: Scan) -> list[str]:
        hidden = [c.target.subject.path for c in scan.cases if hides_its_rollout(c, scan.evaluator.context)]
        why = "you may not list its workloads, so the old revision may be what answers"
        return [f"Unverified: {some(hidden)}, since {why}"] if hidden and self.wait is not None else []

    def _print(self, scan: Scan, findings: list[Finding], gave_up: str, namespaces: list[str]) -> None:
        verdicts = worst_first({case.target.subject: case.verdict for case in scan.cases})
        notes = [
            f"{sentence}."
            for sentence in (*_unverified(scan), *self._hidden_rollouts(scan), *in_one_line(scan.unseen))
        ]
        verified = sum(verdict.serving in _VERIFIED or verdict.says_ready for verdict in verdicts.values())
        total = f"{gave_up} Verified {verified} of {count(len(verdicts), 'target')}.".lstrip()
        more = capture_json(scan) if isinstance(scan, CaptureScan) else {}
        if isinstance(scan, CaptureScan):
            total = f"{count(len(verdicts), 'target')}. {as_of(scan)}."
        if self.output == "json":
            print_json(
                verdicts, map(finding_json, findings), unseen=[each.why for each in scan.unseen], **more
            )
        elif self.output == "junit":
            if more:
                print(*map(visible, notes), total, sep="\n", file=sys.stderr)
            print(junit(verdicts, findings, gave_up))
        elif self.output == "markdown":
            print(markdown(verdicts, findings, [*notes, total]))
        else:
            print_report(verdicts, findings, notes, total, namespaces)


def _unverified(scan: Scan) -> list[str]:
    """Why targets are unknown, where no finding says so."""
    by_reason = defaultdict(list)
    for case in scan.cases:
        explained = case.verdict.route_finding or (case.plan and scan.evaluator.context.cut_off)
        if case.verdict.serving is not Serving.UNKNOWN or explained or case.verdict.says_ready:
            continue
        if not case.plan:
            why = why_unprobed(case, scan.evaluator.context)
        elif scan.evaluator.context.captured:
            why = "a capture cannot show that requests succeed"
        elif case.plan.billed and not case.record.billed:
            why = "a real request costs money and needs --allow-billed"
        else:
            last = case.record.route.last
            why = f"its probe {last.attempts[0].detail}" if last else "it was not probed"
        by_reason[why].append(case.target.subject.path)
    notes = [f"Unverified: {some(sorted(paths))}, since {why}" for why, paths in by_reason.items()]
    ready = sorted(case.target.subject.path for case in scan.cases if case.verdict.says_ready)
    return notes + [f"Ready, which is all that a predictive model can show: {some(ready)}"] * bool(ready)
