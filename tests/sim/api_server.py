"""As much of an API server as the operator uses, with its objects in memory."""

import asyncio
import itertools
import re
from types import SimpleNamespace

import orjson

from llm_health.capture.selectors import selector
from llm_health.cluster.api import Api, ApiError
from llm_health.kinds import KNOWN_CRDS
from tests.rig.objects import ago

_PATH = re.compile(r"/apis?/(?:([^/]+)/)?v1\w*(?:/namespaces/([^/]+)(?=/))?/(\w+)(?:/([^/]+))?(/token)?")
_AWAY = ApiError(0, "the API server does not answer (timed out)")


def _key(body):
    kind, metadata = body["kind"].lower(), body["metadata"]
    return body["apiVersion"].rpartition("/")[0], f"{kind}s", metadata.get("namespace", ""), metadata["name"]


class ApiServer:
    def __init__(self, grants_tokens):
        self._grants_tokens = grants_tokens
        self._objects, self._versions = {}, itertools.count(1)
        self.watches, self.away = [], False
        served = {}
        for crd in KNOWN_CRDS.values():
            served.setdefault(crd.api_version(), []).append({"name": crd.plural, "kind": crd.kind})
            self._objects["apiextensions.k8s.io", "customresourcedefinitions", "", crd.name] = {
                "metadata": {"name": crd.name, "uid": crd.name}
            }
        versions = {}
        for group, version in (name.split("/") for name in served):
            versions.setdefault(group, []).append({"version": version})
        groups = [{"name": group, "versions": found} for group, found in versions.items()]
        pages = {f"/apis/{name}": {"resources": found} for name, found in served.items()}
        self._discovery = {
            path: orjson.dumps(page) for path, page in (pages | {"/apis": {"groups": groups}}).items()
        }

    def apply(self, body, age=0):
        old, version = self._objects.get(_key(body), {}).get("metadata", {}), str(next(self._versions))
        born = {
            "uid": old.get("uid", f"uid-{version}"),
            "creationTimestamp": old.get("creationTimestamp", ago(age)),
        }
        body["metadata"] = {"generation": 1} | born | body["metadata"] | {"resourceVersion": version}
        self._objects[_key(body)] = body
        self._tell(body, present=True)

    def delete(self, body):
        self._tell(self._objects.pop(_key(body)), present=False)

    def _tell(self, body, present):
        for watch in () if self.away else self.watches:
            watch.deliver(body, present)

    def set_away(self, away):
        self.away = away
        for watch in self.watches:
            watch.reconnect()

    def of(self, group, plural, namespace=""):
        return [
            body
            for key, body in self._objects.items()
            if key[:2] == (group, plural) and namespace in ("", key[2])
        ]

    def answer(self, method, path, body, params):
        if path in self._discovery:
            return self._discovery[path]
        group, namespace, plural, name, token = (part or "" for part in _PATH.fullmatch(path).groups())
        if token and self._grants_tokens:
            return orjson.dumps({"status": {"token": "granted"}})
        if method == "GET" and not name:
            # The one field that we select Events by is in all of ours.
            selects = selector(params.get("labelSelector", ""), "")
            return orjson.dumps({"items": list(filter(selects, self.of(group, plural, namespace)))})
        key = (group, plural, namespace, name or body["metadata"]["name"])
        if (key in self._objects) != bool(name):
            raise ApiError(404 if name else 409, f"the API server refuses {method} {path}")
        if method != "GET":
            assert len(body.get("note", "").encode()) <= 1024 and not (method == "PATCH" and "note" in body)
            stored = (self._objects[key] if method == "PATCH" else {}) | body
            metadata = stored["metadata"] | {
                "namespace": namespace,
                "resourceVersion": str(next(self._versions)),
            }
            self._objects[key] = stored | {"metadata": metadata}
        return orjson.dumps(self._objects[key])


class Client(Api):
    """The product's own, down to the bytes of one exchange."""

    def __init__(self, server):
        self._server = server
        self.connection = SimpleNamespace(
            namespace="llm-health", credential=None, refresh=lambda: asyncio.sleep(0), server=server
        )

    async def _send_once(self, method, path, body, params, accept):
        if self._server.away:
            await asyncio.sleep(10)
            raise _AWAY
        return self._server.answer(method, path, body, params or {})


class Watch:
    """In kopf's place. It tells the listener what the real one does, and in the same order."""

    alive = True

    def __init__(self, connection, feed, version, scopes, listener, timeout, pace):
        self.version, self.scopes = version, scopes
        self._server, self._feed, self._listener = connection.server, feed, listener
        self._selects = selector(feed.labels, feed.fields)
        self._server.watches.append(self)
        self.reconnect()

    def reconnect(self):
        feed = self._feed
        if self._server.away:
            self._listener.fail(feed, "", _AWAY)
            return
        bodies = self._server.of(feed.resource.group, feed.resource.plural)
        self._listener.sweep(feed, "", {feed.subject(body) for body in bodies})
        for body in bodies:
            self.deliver(body, present=True)
        self._listener.succeed(feed, "")

    def deliver(self, body, present):
        feed = self._feed
        if _key(body)[:2] == (feed.resource.group, feed.resource.plural) and self._selects(body):
            self._listener.put(feed, feed.subject(body), feed.read(body) if present else None)

    def stop(self):
        self._server.watches.remove(self)
