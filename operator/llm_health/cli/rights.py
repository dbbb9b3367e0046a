"""Keeps what a user may not run or read out of their way."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

from llm_health.cluster.api import Api, ApiError
from llm_health.kinds import KNOWN_CRDS
from llm_health.model.evidence import Unreadable
from llm_health.model.findings import Finding
from llm_health.model.steps import Command, Step
from llm_health.text import sentences, some

# Past this many, nobody reads the commands one by one.
_MAX_REVIEWS = 20
# For all of them together. A command that we could not ask about is shown.
_PATIENCE = 10
_GROUPS = {"deployments": "apps", "certificates": "cert-manager.io"} | {
    r.plural: r.group for r in KNOWN_CRDS.values() if r.plural != "services"
}


def right_for(words: Command) -> tuple[tuple[str, str], ...] | None:
    """The attributes of an access review. None for one of our own commands."""
    if not words or words[1] == "llm-health":
        return None
    namespace = words[words.index("-n") + 1] if "-n" in words[:-1] else ""
    if words[1] == "logs":
        needs = {"verb": "get", "resource": "pods", "subresource": "log"}
    elif words[1] in ("scale", "rollout"):
        needs = {"verb": "patch", "group": "apps", "resource": "deployments"}
    else:
        kind, _, group = words[2].partition(",")[0].partition(".")
        plural = kind if kind.endswith("s") else re.sub(r"(?<=[^aeiou])y$", "ie", kind) + "s"
        namespace = words[-1] if kind == "namespace" else namespace
        verb = "list" if plural == kind else "get"
        needs = {"verb": verb, "group": group or _GROUPS.get(plural, ""), "resource": plural}
    return (*needs.items(), ("namespace", namespace))


async def with_runnable_commands(
    api: Api, findings: Sequence[Finding], running: str = "", seconds: float = _PATIENCE
) -> list[Finding]:
    """`running` is our command that prints them, which would be no next step."""
    allowed: dict[object, bool] = {}

    async def review(right: tuple[tuple[str, str], ...]) -> None:
        with suppress(ApiError):
            allowed[right] = await api.may(**dict(right))

    rights = list(dict.fromkeys(filter(None, (right_for(finding.command) for finding in findings))))
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, _PATIENCE)):
            await asyncio.gather(*map(review, rights[:_MAX_REVIEWS]))
    kept = []
    for finding in findings:
        right, advice = right_for(finding.command), finding.why.step.advice
        if finding.command[1:3] == ("llm-health", running):
            finding = finding.explained(step=Step(advice))
        elif not allowed.get(right, True):
            finding = finding.explained(step=Step(sentences(advice, "To look further, ask a cluster admin")))
        kept.append(finding)
    return kept


def in_one_line(unseen: Sequence[Unreadable]) -> list[str]:
    """The JSON has the whole list."""
    names = dict.fromkeys(name for each in unseen for name in each.forbidden)
    line = [f"You may not read all that could explain a fault: {some(names, 4)}"] if names else []
    return [*line, *(each.why for each in unseen if not each.forbidden)]
