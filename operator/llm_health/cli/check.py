"""`llm-health check`."""

from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from llm_health.app.look import Look, for_one_look
from llm_health.app.tools import probe_tools
from llm_health.cli.exit_status import Exit, exit_status
from llm_health.cli.json_output import finding_json, print_json
from llm_health.cli.table import print_findings, print_targets, worst_first
from llm_health.cluster.api import Api
from llm_health.errors import CouldNotLook
from llm_health.model.findings import Serving
from llm_health.settings import Settings
from llm_health.text import printable


class Check(NamedTuple):
    name: str | None
    namespace: str | None
    all_namespaces: bool
    allow_billed: bool
    as_json: bool

    async def run(self, api: Api, settings: Settings) -> Exit:
        namespaces = [self.namespace] if self.namespace else settings.namespaces or [api.connection.namespace]
        settings = for_one_look(
            settings, settings.namespaces if self.all_namespaces else namespaces, self.allow_billed
        )
        async with probe_tools(api, settings.probe) as tools:
            look = Look(api, tools, settings, lambda target: self.name in (None, target.subject.name))
            await look.take()
        if self.name and not look.cases:
            where = ", ".join(settings.namespaces) or "any namespace"
            raise CouldNotLook(f"no model named {printable(self.name)} in {where}")
        self._print(look)
        return exit_status(look.findings, (case.verdict.serving for case in look.cases))

    def _print(self, look: Look) -> None:
        verdicts = worst_first({case.target.subject: case.verdict for case in look.cases})
        if self.as_json:
            print_json(verdicts, map(finding_json, look.findings), unseen=look.unseen)
            return
        console = Console(highlight=False)
        if verdicts:
            print_targets(console, verdicts)
        print_findings(console, look.findings)
        verified = sum(
            verdict.serving in (Serving.OK, Serving.DEGRADED, Serving.DOWN) for verdict in verdicts.values()
        )
        console.print()
        for sentence in look.unseen:
            console.print(Text(f"{sentence}.", "dim"))
        console.print(f"Verified {verified} of {len(verdicts)} targets.")
