"""Where the API server is, and who we are to it."""

import logging
import os
import ssl
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import aiohttp
from kubernetes.aio import config as kube_config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from llm_health import USER_AGENT
from llm_health.errors import CouldNotLook
from llm_health.text import printable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

log = logging.getLogger(__name__)


class NoCluster(CouldNotLook):
    """Its text says in one line why there is no cluster to talk to."""


class Connection:
    """Shared by all threads: each makes its own session, and all see a rotated token."""

    def __init__(self, configuration: Any, loader: Any, namespace: str) -> None:
        self._configuration, self._loader = configuration, loader
        self._tls: ssl.SSLContext = RESTClientObject(configuration).ssl_context
        self.server: str = configuration.host.rstrip("/")
        self.namespace = namespace

    @classmethod
    async def open(cls, kubeconfig: Path | None, context: str | None) -> "Connection":
        files = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
        found = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))  # noqa: ASYNC240
        in_pod = not found and not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and not in_pod:
            raise NoCluster(f"no kubeconfig at {files}; set KUBECONFIG or pass --kubeconfig")
        configuration, source = Configuration(), "the pod's service account" if in_pod else files
        try:
            if in_pod:
                kube_config.load_incluster_config(configuration, try_refresh_token=False)
                return cls(configuration, None, _POD_NAMESPACE.read_text().strip())  # noqa: ASYNC240
            loader = await kube_config.load_kube_config(files, context, configuration, persist_config=False)
            return cls(configuration, loader, loader.current_context["context"].get("namespace", "default"))
        except kube_config.ConfigException as error:
            raise NoCluster(f"cannot use {source}: {printable(str(error).partition(' in ')[0])}") from None
        # The loader raises whatever it trips on, and its text may quote a line that holds a key.
        except Exception as error:
            raise NoCluster(f"cannot use {source}: not a valid kubeconfig ({type(error).__name__})") from None

    async def refresh(self) -> None:
        """Rereads the token. A file that is being replaced leaves the old one in use."""
        try:
            if self._loader:
                await self._loader.load_and_set(self._configuration)
            else:
                kube_config.load_incluster_config(self._configuration, try_refresh_token=False)
        except (kube_config.ConfigException, OSError) as error:
            log.warning("cannot reread our token", extra={"error": printable(str(error))})

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
            headers={"User-Agent": USER_AGENT},
            proxy=self._configuration.proxy,
            # It costs each request two trips to a thread, to look for a proxy.
            trust_env=bool(getproxies()),
            middlewares=(*middlewares, self._authorize),
        )

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if token := self._configuration.api_key.get("BearerToken"):
            request.headers["Authorization"] = token.strip()
        request.server_hostname = self._configuration.tls_server_name
        return await send(request)
