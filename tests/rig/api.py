"""Plain HTTP to the API server, as its admin. It shares no code with the client under test."""

import json
from pathlib import Path
from typing import Any

import urllib3


class ApiError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, url: str, ca_file: Path, token: str):
        self._url = url
        self._token = token
        self._pool = urllib3.PoolManager(ca_certs=str(ca_file), maxsize=16, retries=False, timeout=60)
        self._resources: dict[tuple[str, str], tuple[str, str]] = {}

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Raises ApiError for an error status, and ConnectionError for no answer."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        data = None if body is None else json.dumps(body)
        try:
            reply = self._pool.request(method, self._url + path, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {path}: {error}") from None
        if reply.status >= 400:
            raise ApiError(reply.status, f"{method} {path}: {reply.status} {reply.data.decode()}")
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()

    def find(self, path: str) -> Any:
        """GET, with None for what does not exist."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def collection(self, api_version: str, kind: str, namespace: str | None) -> tuple[str, str]:
        """The served apiVersion of a kind, and the path of its objects.

        Another version stands in for one that is not served, so that one scenario runs on old CRDs too.
        """
        if (api_version, kind) not in self._resources:
            self._resources[api_version, kind] = self._discover(api_version, kind)
        served, plural = self._resources[api_version, kind]
        scope = f"/namespaces/{namespace}" if namespace else ""
        return served, f"{_root(served)}{scope}/{plural}"

    def forget_discovery(self) -> None:
        self._resources.clear()

    def resources(self, api_version: str) -> dict[str, str]:
        """The plural of each kind that discovery lists now."""
        listed = (self.find(_root(api_version)) or {}).get("resources", [])
        return {resource["kind"]: resource["name"] for resource in listed if "/" not in resource["name"]}

    def _discover(self, api_version: str, kind: str) -> tuple[str, str]:
        group = self.find(f"/apis/{api_version.partition('/')[0]}") or {"versions": []}
        for candidate in (api_version, *(version["groupVersion"] for version in group["versions"])):
            if plural := self.resources(candidate).get(kind):
                return candidate, plural
        raise ApiError(404, f"{api_version} {kind} is not served")


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
