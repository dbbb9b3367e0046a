"""`llm-health check`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from llm_health.app.gate import Gate, Terms
from llm_health.app.live_scan import LiveScan, settings_for_cli
from llm_health.app.memory import tune_memory
from llm_health.app.scan import Scan
from llm_health.app.selection import Wanted
from llm_health.app.tools import probe_tools
from llm_health.cli.captures import From, as_of, capture_json
from llm_health.cli.exit_status import Exit
from llm_health.cli.formats import junit, markdown
from llm_health.cli.json_output import print_result
from llm_health.cli.result import Grade, Result, Row, grade_of
from llm_health.cli.rights import in_one_line, with_runnable_commands
from llm_health.cli.table import print_report
from llm_health.cli.terminal import news_teller, progress
from llm_health.cluster.api import Api
from llm_health.detectors.gate import Standing
from llm_health.detectors.skipped import skipped_parts, why_unknown
from llm_health.detectors.waiting import WaitResult
from llm_health.errors import CouldNotLook
from llm_health.model.findings import Finding, Subject
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.text import count, some, span

_ONLY_READY = "It says that it is ready, which is all that a predictive model can show"
_WORST_FIRST = (WaitResult.HOPELESS, WaitResult.PENDING, WaitResult.UNVERIFIABLE, WaitResult.SERVES)


class Check(NamedTuple):
    names: list[str]
    selector: str
    namespace: str | None
    all_namespaces: bool
    allow_billed: bool
    output: str
    # None unless it is a gate.
    terms: Terms | None

    async def run(self, api: Api, settings: Settings) -> Exit:
        tune_memory()
        namespaces = [self.namespace] if self.namespace else settings.namespaces or [api.connection.namespace]
        namespaces = settings.namespaces if self.all_namespaces else namespaces
        settings = self._narrowed(settings_for_cli(settings, namespaces, self.allow_billed, bool(self.terms)))
        async with probe_tools(api, settings.probe) as tools:
            scan = LiveScan(api, tools, settings, list(map(Wanted.parse, self.names)), gate=bool(self.terms))
            if not self.terms:
                with progress() as show:
                    await scan.take(show)
                result = _result(scan, await with_runnable_commands(api, scan.findings))
                return self._print(result, namespaces)
            gate = Gate(scan, tools.transport.stalls, self.terms, news_teller())
            await gate.wait()
        if not scan.cases:
            raise CouldNotLook(f"there is no model to wait for in {some(namespaces) or 'any namespace'}")
        standings = gate.standings()
        # A route's own finding says more than the gate's count of failures.
        lost = [s.finding for c, s in standings.items() if s.finding and not c.verdict.route_finding]
        findings = await with_runnable_commands(api, [*scan.findings, *lost], seconds=gate.left)
        result = _result(scan, findings, standings, gate.gave_up)
        result.gave_up = f"Gave up after {span(self.terms.limit)}" * gate.gave_up
        return self._print(result, namespaces)

    def run_on_capture(self, source: From, settings: Settings) -> Exit:
        scan = source.scan(self._narrowed(settings), self.namespace, list(map(Wanted.parse, self.names)))
        result = _result(scan, scan.findings)
        result.is_incomplete |= bool(scan.loaded.problems)
        result.total = f"{count(len(result.rows), 'target')}. {as_of(scan)}"
        return self._print(result, [self.namespace or "the capture"], **capture_json(scan))

    def _narrowed(self, settings: Settings) -> Settings:
        selector = ",".join(filter(None, (settings.selector, self.selector)))
        return settings.model_copy(update={"selector": selector})

    def _print(self, result: Result, namespaces: list[str], **more_json: Any) -> Exit:
        if self.output == "json":
            print_result(result, **more_json)
        elif self.output == "table":
            print_report(result, namespaces)
        else:
            print(junit(result) if self.output == "junit" else markdown(result))
        return result.exit


def _result(
    scan: Scan,
    findings: list[Finding],
    standings: Mapping[Case, Standing] | None = None,
    gave_up: bool = False,
) -> Result:
    rows = [
        _gated(row, [standings[each] for each in cases], gave_up) if standings else row
        for row, cases in _rows(scan)
    ]
    unseen = [each.why for each in scan.unseen]
    return Result(rows, findings, unseen, in_one_line(scan.unseen), not rows and scan.misses_targets)


def _rows(scan: Scan) -> Iterator[tuple[Row, list[Case]]]:
    """Each with its own case, and those that took requests for it."""
    context, probed = scan.evaluator.context, {case.target.subject: case for case in scan.probed}
    models: dict[Subject | None, list[Case]] = defaultdict(list)
    for case in probed.values():
        models[case.target.provider].append(case)
    for case in scan.cases:
        subject, verdict, grade = case.target.subject, case.verdict, grade_of(case.verdict)
        stand_in = probed.get(case.probed_as or subject, case)
        why = why_unknown(case, context) if grade is Grade.UNVERIFIED else _ONLY_READY * verdict.says_ready
        skipped = tuple(skipped_parts(stand_in, context)) if verdict.passes else ()
        yield Row(subject, verdict, grade, why, skipped), [case, stand_in, *models[subject]]


def _gated(row: Row, standings: list[Standing], gave_up: bool) -> Row:
    """A gate passes on proof alone."""
    worst = min(standings, key=lambda each: (_WORST_FIRST.index(each.result), each.only_unfinished))
    is_pending = worst.result is WaitResult.PENDING
    if worst.result is WaitResult.HOPELESS or (is_pending and gave_up and not worst.only_unfinished):
        return row._replace(grade=Grade.FAILED, why=worst.why, skipped=())
    if row.grade is Grade.FAILED:
        return row
    if worst.result is WaitResult.SERVES:
        skipped = dict.fromkeys((*row.skipped, *(part for each in standings for part in each.skipped)))
        return row._replace(
            why=next(filter(None, (each.why for each in standings)), row.why), skipped=tuple(skipped)
        )
    ended = f"the time ran out. {worst.why}" if gave_up else "the wait ended for another target"
    why = ended if is_pending else worst.why
    return row._replace(
        grade=Grade.UNVERIFIED, why=why or row.why or f"it is {row.verdict.serving}", skipped=()
    )
