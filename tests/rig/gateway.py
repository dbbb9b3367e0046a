"""The cluster's data plane: its Gateways, and the workloads behind them."""

import dataclasses
import re
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any

from aiohttp import web
from yarl import URL

from tests.rig import routes
from tests.rig.engine import Engine
from tests.rig.predictor import Predictor
from tests.rig.rules import Request
from tests.rig.server import Server
from tests.rig.tls import Authority, server_context

_BACKEND = re.compile(r"(.+)-(?:kserve-workload-svc|inference-pool)")
_CLASSIC = "serving.kserve.io/inferenceservice"


class Gateway(Server):
    """Routes by the objects applied to `cluster`, and refuses what matches nothing as Envoy does.

    A request to port 8000 has passed no Gateway, and goes to the engine of that Service or pod. Rules come
    first, as a gateway's filters do, and can match the `route` that a request takes. With an
    `authority` it speaks TLS, and shows the certificate of a listener, whichever name it is asked for.
    """

    def __init__(self, cluster: Any = None, *, authority: Authority | None = None, **options: Any):
        super().__init__(**options)
        self.cluster = cluster
        # By service name, for an engine that does not serve what its spec says.
        self.engines: dict[str, Engine | Predictor] = {}
        self._authority = authority
        self._context_for = cache(lambda host: server_context(authority.issue(host)))

    def _tls(self) -> ssl.SSLContext | None:
        if not self._authority:
            return super()._tls()

        def choose(connection: ssl.SSLObject, name: str | None, _: object) -> None:
            taking = routes.listeners(self._applied("Gateway"), "https", name or "nameless.example.com")
            names = [each.get("hostname") or g["status"]["addresses"][0]["value"] for g, each in taking]
            connection.context = self._context_for(min(names, key=lambda n: n != name, default="example.com"))

        context = server_context(self._authority.issue("example.com"))
        context.sni_callback = choose
        return context

    def _applied(self, kind: str) -> list[dict]:
        return list(self.cluster.applied[kind].values())

    def _directed(self, request: Request) -> Request:
        host, _, port = request.host.partition(":")
        if port == "8000":
            return dataclasses.replace(request, forward=self._to_workload(host, request))
        if forward := self._to_predictor(host, port, request):
            return dataclasses.replace(request, forward=forward)
        scheme = "https" if self._authority or self.certificate else "http"
        table = self._applied("Gateway"), self._near(request)
        if not (forward := routes.forward(*table, scheme, request.method, request.path, request.headers)):
            return request
        owner = _BACKEND.sub(r"\1", forward.backend).removeprefix("maas-")
        return dataclasses.replace(request, forward=forward, route=f"{forward.namespace}/{owner}")

    def _near(self, request: Request) -> list[dict]:
        """Saves time on a shared cluster: a path or a header that names a namespace is for that one."""
        words = {*request.path.split("/"), *request.headers.get("X-Gateway-Model-Name", "").split("/")}
        every = self._applied("HTTPRoute")
        return [route for route in every if route["metadata"]["namespace"] in words] or every

    def _to_workload(self, host: str, request: Request) -> routes.Forward | None:
        if host.endswith(".svc"):
            backend, namespace, _ = host.split(".")
            return routes.Forward(namespace, backend, request.path)
        # The builders' pods share addresses, so the model tells them apart, and else the newest is meant.
        pods = [pod["metadata"] for pod in self._applied("Pod") if pod["status"].get("podIP") == host]
        found = [
            routes.Forward(pod["namespace"], f"{_owner(pod['labels'])}-kserve-workload-svc", request.path)
            for pod in reversed(pods)
        ]
        serving = (each for each in found if request.model in (self._engine(each) or Engine([])).models)
        return next(serving, next(iter(found), None))

    def _to_predictor(self, host: str, port: str, request: Request) -> routes.Forward | None:
        """At its Service, whose port 80 an auth sidecar replaces, or at a pod's port 8080."""
        for (namespace, name), service in self.cluster.applied["InferenceService"].items():
            address = URL(service.get("status", {}).get("address", {}).get("url", ""))
            hosts = (address.host, f"{name}-predictor.{namespace}.svc")
            at_service = host in hosts and int(port or 80) == (address.explicit_port or 80)
            pods = (pod for pod in self._applied("Pod") if pod["status"].get("podIP") == host)
            owners = ((pod["metadata"]["namespace"], pod["metadata"]["labels"].get(_CLASSIC)) for pod in pods)
            if at_service or (port == "8080" and (namespace, name) in owners):
                return routes.Forward(namespace, f"{name}-predictor", request.path)
        return None

    def _engine(self, forward: routes.Forward) -> Engine | None:
        owner = _BACKEND.fullmatch(forward.backend)
        service = self.cluster.applied["LLMInferenceService"].get((forward.namespace, owner[1]))
        return self.engines.get(owner[1]) or (service and Engine.of(service))

    def _answer(self, request: Request) -> web.Response:
        forward = request.forward
        if not forward or not forward.backend:
            return web.Response(status=500 if forward else 404)
        classic = (forward.namespace, forward.backend.removesuffix("-predictor"))
        if service := self.cluster.applied["InferenceService"].get(classic):
            return (self.engines.get(classic[1]) or Predictor.of(service)).answer(request, forward.path)
        # Any other backend is an external provider.
        if not _BACKEND.fullmatch(forward.backend) or forward.path in ("/health", "/metrics"):
            return super()._answer(request)
        if engine := self._engine(forward):
            return engine.answer(request, forward.path)
        return web.Response(status=503, text="no healthy upstream")


def _owner(labels: Mapping[str, str]) -> str:
    return labels.get("app.kubernetes.io/name", "nobody")
