"""What the API server saw a user do."""

import json
from dataclasses import dataclass
from pathlib import Path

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


class AuditLog:
    def __init__(self, path: Path):
        self.path = path
        path.touch()

    def mark(self) -> int:
        """The present moment, to pass as `since`."""
        return self.path.read_bytes().rfind(b"\n") + 1

    def requests(self, user: str, since: int = 0) -> list[ApiRequest]:
        whole_lines = self.path.read_bytes()[since:].split(b"\n")[:-1]
        # A watch is logged when it opens and again when it closes, under one ID.
        entries = {entry["auditID"]: entry for entry in map(json.loads, whole_lines)}
        return [_parse(entry) for entry in entries.values() if entry["user"].get("username") == user]

    def product_requests(self, user: str, since: int = 0) -> list[ApiRequest]:
        """Those of that user, and those that the product made under any other account."""
        entries = map(json.loads, self.path.read_bytes()[since:].split(b"\n")[:-1])
        return [
            _parse(entry)
            for entry in entries
            if entry["user"].get("username") == user or entry.get("userAgent", "").startswith("llm-health/")
        ]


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
