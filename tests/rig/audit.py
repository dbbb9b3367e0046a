"""What the API server saw a user do."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.rig.json_lines import JsonLines

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


@dataclass(frozen=True)
class ApiRequest:
    verb: str
    group: str
    resource: str  # With its subresource, as in "serviceaccounts/token"; empty for discovery.
    namespace: str
    name: str
    code: int
    uri: str

    @property
    def writes(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class _Entry(NamedTuple):
    id: str
    user: str
    agent: str
    request: ApiRequest


class AuditLog:
    def __init__(self, path: Path):
        self.path = path
        path.touch()
        self._entries = JsonLines(path, _entry)

    def mark(self) -> int:
        """The present moment, to pass as `since`."""
        return len(self._entries.read())

    def requests(self, user: str, since: int = 0) -> list[ApiRequest]:
        # A watch is logged when it opens and again when it closes, under one ID.
        by_id = {entry.id: entry.request for entry in self._entries.read()[since:] if entry.user == user}
        return list(by_id.values())

    def product_requests(self, user: str, since: int = 0) -> list[ApiRequest]:
        """Those of that user, and those that the product made under any other account."""
        entries = self._entries.read()[since:]
        return [each.request for each in entries if each.user == user or each.agent.startswith("llm-health/")]


def _entry(entry: dict) -> _Entry:
    return _Entry(entry["auditID"], entry["user"].get("username"), entry.get("userAgent", ""), _parse(entry))


def _parse(entry: dict) -> ApiRequest:
    subject = entry.get("objectRef", {})
    return ApiRequest(
        verb=entry["verb"],
        group=subject.get("apiGroup", ""),
        resource="/".join(subject[key] for key in ("resource", "subresource") if key in subject),
        namespace=subject.get("namespace", ""),
        name=subject.get("name", ""),
        code=entry.get("responseStatus", {}).get("code", 0),
        uri=entry["requestURI"],
    )
