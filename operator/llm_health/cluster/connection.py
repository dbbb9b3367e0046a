"""Where the API server is, and who we are to it."""

import asyncio
import base64
import logging
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import ConfigException, load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from kubernetes.client.rest import should_bypass_proxies

from llm_health import USER_AGENT
from llm_health.cluster.login_plugin import LoginPlugin
from llm_health.errors import CouldNotLook
from llm_health.text import printable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

log = logging.getLogger(__name__)


def proxy_for(server: str, proxies: Mapping[str, str]) -> str | None:
    """`proxies` are HTTPS_PROXY, NO_PROXY and the like, by the first word of their names."""
    if not (proxy := proxies.get(server.partition(":")[0])):
        return None
    if should_bypass_proxies(server, proxies.get("no", "").replace("*.", ".")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _version(files: str) -> list[bytes]:
    paths = (Path(file).expanduser() for file in files.split(os.pathsep))
    return [path.read_bytes() for path in paths if path.is_file()]


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    def __init__(self, files: str, context: str | None, plugin: LoginPlugin) -> None:
        super().__init__(KubeConfigMerger(files).config, context, config_base_path=None)
        self._plugin, self.version = plugin, _version(files)

    async def load_from_exec_plugin(self) -> bool:
        """Writes the plugin's credential into the user, where the loader looks next."""
        user = self._user.value
        status = await self._plugin.credential(
            user["exec"], Path(self._user.path).parent, self._cluster.value
        )
        user.pop("token", None)
        if status.get("token"):
            user["token"] = status["token"]
        for key, name in (
            ("client-certificate-data", "clientCertificateData"),
            ("client-key-data", "clientKeyData"),
        ):
            if status.get(name):
                user[key] = base64.b64encode(status[name].encode()).decode()
        # The loader keeps the first certificate that it has seen.
        self.__dict__.pop("cert_file", None)
        return False


class Connection:
    """Shared by all threads: each makes its own session, and all see a rotated token."""

    def __init__(self, files: str, context: str | None) -> None:
        """With no files, it is the pod's own account."""
        self._files, self._context = files, context
        self._plugin, self._loading = LoginPlugin(), asyncio.Lock()
        self._loader: _Loader | None = None
        self._configuration: Any = None
        self._certificate: bytes | None = None
        self.server = self.namespace = ""

    @classmethod
    async def open(cls, kubeconfig: Path | None, context: str | None) -> "Connection":
        files = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
        found = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))  # noqa: ASYNC240
        in_pod = not found and not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and not in_pod:
            raise CouldNotLook(f"no kubeconfig at {files}; set KUBECONFIG or pass --kubeconfig")
        connection = cls("" if in_pod else files, context)
        await connection._load()
        return connection

    @property
    def credential(self) -> object:
        return self._configuration.api_key.get("BearerToken"), self._certificate

    async def refresh(self) -> None:
        """Rereads the credential. A file that is being replaced leaves the old one in use."""
        try:
            async with self._loading:
                await self._load()
        except CouldNotLook as error:
            log.warning("cannot renew our credential: %s", error)

    async def renew(self, refused: object) -> bool:
        """Whether there is now another credential than the one that the API server has refused."""
        if self.credential == refused and not self._loading.locked():
            self._plugin.forget()
        await self.refresh()
        return self.credential != refused

    async def _load(self) -> None:
        configuration, source = Configuration(), self._files or "the pod's service account"
        try:
            if self._files:
                # A loader holds what an OIDC provider has given it, so it stays while its files do.
                if not self._loader or self._loader.version != _version(self._files):
                    self._loader = _Loader(self._files, self._context, self._plugin)
                loader = self._loader
                await loader.load_and_set(configuration)
                # Or `kubectl config use-context` would hand us another cluster's credential.
                self._context = loader.current_context["name"]
                namespace = loader.current_context["context"].get("namespace", "default")
            else:
                load_incluster_config(configuration, try_refresh_token=False)
                namespace = _POD_NAMESPACE.read_text().strip()  # noqa: ASYNC240
            self._adopt(configuration, namespace)
        except CouldNotLook:
            raise
        except ConfigException as error:
            raise CouldNotLook(f"cannot use {source}: {printable(str(error).partition(' in ')[0])}") from None
        # The loader raises whatever it trips on, and its text may quote a line that holds a key.
        except Exception as error:
            why = f"not a valid kubeconfig ({type(error).__name__})"
            raise CouldNotLook(f"cannot use {source}: {why}") from None

    def _adopt(self, configuration: Any, namespace: str) -> None:
        server = configuration.host.rstrip("/")
        if self.server and server != self.server:
            raise CouldNotLook(f"{self._files} now names another server")
        certificate = Path(configuration.cert_file).read_bytes() if configuration.cert_file else b""
        if certificate != self._certificate:
            tls: ssl.SSLContext = RESTClientObject(configuration).ssl_context
            # Go trusts an intermediate CA, and does not insist on the extensions that Python 3.13 does.
            tls.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
            self._tls, self._certificate = tls, certificate
        self.server, self.namespace = server, self.namespace or namespace
        self._configuration = configuration

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
            headers={"User-Agent": USER_AGENT},
            proxy=self._configuration.proxy or proxy_for(self.server, getproxies()),
            middlewares=(*middlewares, self._authorize),
        )

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if token := self._configuration.api_key.get("BearerToken"):
            request.headers["Authorization"] = token.strip()
        # Connections are pooled by their TLS context, so a new certificate gets new ones.
        request._ssl = self._tls
        request.server_hostname = self._configuration.tls_server_name
        return await send(request)
