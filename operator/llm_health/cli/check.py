"""`llm-health check`."""

from collections import defaultdict
from typing import NamedTuple

from rich.console import Console

from llm_health.app.gate import wait_until_served
from llm_health.app.look import Look, settings_for_cli
from llm_health.app.memory import tune_memory
from llm_health.app.tools import probe_tools
from llm_health.cli.exit_status import Exit, exit_status
from llm_health.cli.json_output import finding_json, print_json
from llm_health.cli.table import print_targets, worst_first
from llm_health.cli.terminal import print_findings, print_wrapped, progress
from llm_health.cluster.api import Api
from llm_health.detectors.trace import why_unprobed
from llm_health.model.findings import Serving
from llm_health.settings import Settings
from llm_health.text import count, some, span

_VERIFIED = (Serving.OK, Serving.DEGRADED, Serving.DOWN)


class Check(NamedTuple):
    name: str | None
    namespace: str | None
    all_namespaces: bool
    allow_billed: bool
    as_json: bool
    wait: float | None

    async def run(self, api: Api, settings: Settings) -> Exit:
        tune_memory()
        namespaces = [self.namespace] if self.namespace else settings.namespaces or [api.connection.namespace]
        namespaces = settings.namespaces if self.all_namespaces else namespaces
        settings = settings_for_cli(settings, namespaces, self.allow_billed, gate=self.wait is not None)
        async with probe_tools(api, settings.probe) as tools:
            look = Look(api, tools, settings, self.name)
            with progress() as show:
                await look.take(show)
                in_time = self.wait is None or await wait_until_served(look, self.wait, show)
        self._print(look, "" if in_time else f"Gave up after {span(self.wait or 0)}.", namespaces)
        states = [case.verdict.serving for case in look.cases]
        # A gate passes on output alone, and to see no target is not to see that there is none.
        if (self.wait and self.name and Serving.OK not in states) or (not states and look.misses_targets):
            states.append(Serving.UNKNOWN)
        return exit_status(look.findings, states) if in_time else Exit.FINDING

    def _print(self, look: Look, outcome: str, namespaces: list[str]) -> None:
        verdicts = worst_first({case.target.subject: case.verdict for case in look.cases})
        if self.as_json:
            print_json(verdicts, map(finding_json, look.findings), unseen=look.unseen)
            return
        console = Console(highlight=False)
        if verdicts:
            print_targets(console, verdicts)
        else:
            print_wrapped(console, f"No models in {some(namespaces) or 'any namespace'}.")
        print_findings(console, look.findings)
        console.print()
        for sentence in (*_unverified(look), *look.unseen):
            print_wrapped(console, f"{sentence}.", style="dim")
        verified = sum(verdict.serving in _VERIFIED for verdict in verdicts.values())
        print_wrapped(console, f"{outcome} Verified {verified} of {count(len(verdicts), 'target')}.")


def _unverified(look: Look) -> list[str]:
    """Why targets are unknown, where no finding says so."""
    by_reason = defaultdict(list)
    for case in look.cases:
        if case.verdict.serving is not Serving.UNKNOWN or case.verdict.route_finding:
            continue
        if not case.plan:
            why = why_unprobed(case, look.evaluator.context)
        elif case.plan.billed and not case.record.billed:
            why = "a real request costs money and needs --allow-billed"
        else:
            last = case.record.route.last
            why = f"its probe {last.attempts[0].detail}" if last else "it was not probed"
        by_reason[why].append(case.target.subject.path)
    return [f"Unverified: {some(sorted(paths))}, since {why}" for why, paths in by_reason.items()]
