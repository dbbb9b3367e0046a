"""`llm-health status`: the operator's states through the API server, with the messages of its Events."""

import asyncio
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, NamedTuple

from llm_health.app.metrics_key import KEY_HEADER, parse_key
from llm_health.app.selection import Wanted, selects, unmatched
from llm_health.cli.exit_status import Exit
from llm_health.cli.json_output import print_result
from llm_health.cli.result import Result, Row, grade_of
from llm_health.cli.rights import with_runnable_commands
from llm_health.cli.table import print_report
from llm_health.cluster.api import Api, ApiError, suppress_status
from llm_health.errors import CouldNotLook
from llm_health.kinds.fields import text
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Reconcile,
    Serving,
    Severity,
    Subject,
    Verdict,
)
from llm_health.model.resources import SERVICES
from llm_health.model.steps import Step
from llm_health.report.episodes import Event
from llm_health.report.events import FALLBACK_NAMESPACE, read_events
from llm_health.settings import Settings
from llm_health.text import count, printable_name, some

DEFAULT_OPERATOR = "llm-health/llm-health"
# The API server picks a replica at random each time.
_TRIES = 20
_ASK_AN_ADMIN = "An admin can add your group to the chart's statusReaders"


class Status(NamedTuple):
    names: list[str]
    namespace: str | None
    all_namespaces: bool
    # NAMESPACE/NAME of its Service.
    operator: str | None
    as_json: bool

    async def run(self, api: Api, settings: Settings) -> Exit:
        namespace = "" if self.all_namespaces else self.namespace or api.connection.namespace
        wanted = list(map(Wanted.parse, self.names))
        operator = self.operator or await _find_operator(api)
        page = await _ask_leader(api, operator, namespace)
        try:
            verdicts, findings = _read_page(page, wanted, everything=not (namespace or wanted))
        except (KeyError, TypeError, ValueError):
            raise CouldNotLook(f"cannot read the answer of {operator}; use the CLI of its version") from None
        if absent := unmatched(wanted, verdicts):
            names, where = printable_name(", ".join(absent)), namespace or "any namespace"
            raise CouldNotLook(f"the operator knows no model named {names} in {where}")
        findings, closed = await _with_messages(api, findings, namespace)
        findings = await with_runnable_commands(api, findings)
        unseen = [f"You may not read the Events in {some(closed)}, which have the full messages"] * bool(
            closed
        )
        rows = [Row(subject, verdict, grade_of(verdict)) for subject, verdict in verdicts.items()]
        silenced = [subject.path for subject, verdict in verdicts.items() if verdict.silenced]
        notes = [*unseen, *[f"Silenced: {some(sorted(silenced))}"] * bool(silenced)]
        total = f"{count(len(rows), 'target')}, as the operator {operator} sees them now"
        result = Result(rows, findings, unseen, notes, total=total)
        if self.as_json:
            print_result(result)
        else:
            print_report(result, [namespace] if namespace else [])
        return result.exit


async def _find_operator(api: Api) -> str:
    services = []
    with suppress_status(403):
        services = [s async for s in api.each(SERVICES.path(), labels="app.kubernetes.io/name=llm-health")]
    found = ["{namespace}/{name}".format_map(service["metadata"]) for service in services]
    if len(found) > 1:
        raise CouldNotLook(f"several operators run: {some(found)}; choose one with --operator")
    return found[0] if found else DEFAULT_OPERATOR


async def _read_key(api: Api, home: str, name: str) -> tuple[str, str]:
    """Also gives what to say if the operator refuses. Only its answer shows whether it wants a key."""
    secret = f"the Secret {home}/{name}"
    try:
        found = await api.get(f"/api/v1/namespaces/{home}/secrets/{name}")
    except ApiError as error:
        if error.status != 403:
            raise
        return "", f"you may not get {secret}. {_ASK_AN_ADMIN}"
    if key := parse_key(b64decode(text(found or {}, "data", "key"))):
        return key, f"refuses the one in {secret}. A new key takes up to two minutes to reach the pod"
    return "", f'{secret} is missing or holds no valid key. See "The metrics key" in docs/install.md'


async def _ask_leader(api: Api, operator: str, namespace: str) -> dict[str, Any]:
    home, _, name = operator.partition("/")
    path = f"{SERVICES.path(home, f'{name}:metrics')}/proxy/status"
    key, if_refused = await _read_key(api, home, f"{name}-metrics")
    # For the operator's pages alone. The API server keeps the user's own credential to itself.
    keyed = Api(api.connection, headers={KEY_HEADER: key})
    try:
        for _ in range(_TRIES):
            page = await keyed.request("GET", path, params={"namespace": namespace})
            if not page.get("standby"):
                return page
    except ApiError as error:
        raise CouldNotLook(_explain(error, operator, if_refused)) if error.status else error from None
    finally:
        await keyed.close()
    raise CouldNotLook(f"no replica of {operator} leads, so nothing is being probed")


def _explain(error: ApiError, operator: str, if_refused: str) -> str:
    instead = "`kubectl llm-health check` needs no operator"
    if error.status == 401:
        return f"the operator wants a key, and {if_refused}. {instead}"
    if error.status == 403:
        return f"you may not get services/proxy on {operator}:metrics. {_ASK_AN_ADMIN}. {instead}"
    if error.status == 404 and str(error).endswith('" not found'):
        return f"no operator is installed as {operator}; name another with --operator. {instead}"
    if error.status == 404:
        return f"the operator {operator} is too old for this command. {instead}"
    if "no endpoints available" in str(error):
        return f"no operator runs: the Service {operator} has no ready pod. {instead}"
    return f"cannot reach the operator {operator}: {error}"


def _read_page(
    page: dict[str, Any], wanted: Sequence[Wanted], everything: bool
) -> tuple[dict[Subject, Verdict], list[Finding]]:
    verdicts, near = {}, set()
    for target in page["targets"]:
        if selects(wanted, subject := _subject(target["subject"])):
            states = Serving(target["serving"]), Reconcile(target["reconcile"])
            verdicts[subject] = Verdict(
                *states, silenced=target["silenced"], says_ready=bool(target.get("saysReady"))
            )
            near |= {subject, *map(_subject, target["causes"])}
    findings = [
        Finding(
            subject,
            Reason(found["reason"]),
            Severity(found["severity"]),
            float(found["since"]),
            Explanation(Layer(found["layer"]), printable_name(found["detail"], 500)),
        )
        for found in page["findings"]
        if (subject := _subject(found["subject"])) in near or everything
    ]
    return verdicts, findings


def _subject(parts: list[str]) -> Subject:
    return Subject(*(printable_name(part, 253) for part in parts))


async def _with_messages(
    api: Api, findings: list[Finding], namespace: str
) -> tuple[list[Finding], list[str]]:
    """Read with the user's own rights. Also gives the namespaces whose Events they may not read."""
    homes = {finding.subject.namespace or FALLBACK_NAMESPACE for finding in findings}
    closed: list[str] = []

    async def read(home: str) -> list[Event]:
        with suppress_status(403):
            return await read_events(api, home)
        closed.append(home or "all namespaces")
        return []

    lists = await asyncio.gather(*map(read, homes if namespace or len(homes) < 10 else [""]))
    events = sorted((event for found in lists for event in found), key=lambda event: event.last)
    latest = {(event.about.subject, event.reason, event.layer): event for event in events}
    return [_with_note(f, latest.get((f.subject, f.reason, f.layer))) for f in findings], sorted(closed)


def _with_note(finding: Finding, event: Event | None) -> Finding:
    """A silenced finding has no Event, and a new one may have none yet."""
    if not (event and event.note):
        return finding
    return finding.explained(symptom=event.note, step=Step(command=event.command))
