"""Requests to the API server. Objects stay plain dicts, since we keep only a few fields of each."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
import orjson
from kubernetes.aio.utils import retry

from llm_health.backoff import backoff
from llm_health.cluster.connection import Connection
from llm_health.kinds.fields import Body, text
from llm_health.model.resources import Resource
from llm_health.text import printable

# One of KServe's routes takes some 100 kB once parsed, and the process keeps what a page has needed.
PAGE_SIZE = 100
# A longer Retry-After is an error for the caller, who may wait that long or tell the user.
MAX_RETRY_AFTER = 60
_LONGEST_PAUSE = 600
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


class ApiError(Exception):
    """A status of 0 means that there was no answer."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers

    @property
    def retry_after(self) -> float:
        return min(float(retry.retry_after_seconds(self) or 0), _LONGEST_PAUSE)

    def pause(self, failures: int, most: float = 10) -> float:
        return max(backoff(failures, most), self.retry_after)

    @classmethod
    def refusal(cls, response: aiohttp.ClientResponse, body: bytes) -> "ApiError":
        try:
            message = text(orjson.loads(body), "message")
        except orjson.JSONDecodeError:
            message = body[:1000].decode(errors="replace")
        said = f"the API server answered {response.status}: {printable(message, 300)}"
        return cls(response.status, said, response.headers)

    @classmethod
    def silence(cls, error: Exception) -> "ApiError":
        return cls(0, f"the API server does not answer ({printable(str(error)) or 'timed out'})")


@contextmanager
def suppress_status(status: int) -> Iterator[None]:
    """Like `suppress(ApiError)`, for one status alone."""
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise


def _may_wait(error: ApiError) -> bool:
    return bool(retry.is_retry_after_response(error)) and error.retry_after <= MAX_RETRY_AFTER


class Api:
    def __init__(
        self, connection: Connection, timeout: float = 10, headers: Mapping[str, str] | None = None
    ) -> None:
        self.connection = connection
        self._session = connection.session()
        self._session.headers.update(headers or {})
        self._timeout = aiohttp.ClientTimeout(connect=timeout, sock_read=timeout, total=6 * timeout)

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        params: Mapping[str, str] | None = None,
        accept: str = "application/json",
    ) -> dict[str, Any]:
        try:
            return dict(orjson.loads(await self._send(method, path, body, params, accept)))
        except (ValueError, TypeError):
            raise ApiError(0, "the API server's answer is not a JSON object") from None

    async def read(self, path: str, params: Mapping[str, str] | None = None) -> bytes:
        """For a page that is not JSON."""
        return await self._send("GET", path, None, params, "*/*")

    async def _send(
        self, method: str, path: str, body: Body | None, params: Mapping[str, str] | None, accept: str
    ) -> bytes:
        """As kubectl does: up to ten waits for Retry-After, and one new credential after a 401."""
        send = partial(self._send_once, method, path, body, params, accept)
        patiently = partial(retry.on_retry_after_error, retry.DEFAULT_RETRY_AFTER_BACKOFF, _may_wait, send)
        used = self.connection.credential
        try:
            return bytes(await patiently())
        except ApiError as error:
            if error.status != 401 or not await self.connection.renew(used):
                raise
        return bytes(await patiently())

    async def _send_once(
        self, method: str, path: str, body: Body | None, params: Mapping[str, str] | None, accept: str
    ) -> bytes:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            async with self._session.request(
                method,
                self.connection.server + path,
                params={key: value for key, value in (params or {}).items() if value},
                data=orjson.dumps(body) if body else None,
                headers={"Accept": accept, "Content-Type": content_type},
                timeout=self._timeout,
                allow_redirects=False,
            ) as response:
                content = await response.read()
            if response.status >= 300:
                raise ApiError.refusal(response, content)
            return content
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ApiError.silence(error) from None

    async def get(self, path: str, *, metadata_only: bool = False) -> dict[str, Any] | None:
        accept = _METADATA_ONLY.format("") if metadata_only else "application/json"
        with suppress_status(404):
            return await self.request("GET", path, accept=accept)
        return None

    async def each(
        self, path: str, *, labels: str = "", fields: str = "", metadata_only: bool = False
    ) -> AsyncIterator[dict[str, Any]]:
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(PAGE_SIZE)}
        accept = _METADATA_ONLY.format("List") if metadata_only else "application/json"
        while True:
            page = await self.request("GET", path, params=params, accept=accept)
            for item in page.get("items") or ():
                yield item
            params["continue"] = text(page, "metadata", "continue")
            if not params["continue"]:
                return

    async def may_list_everywhere(self, resource: Resource) -> bool:
        return await self.may(group=resource.group, resource=resource.plural, verb="list")

    async def may(self, **attributes: str) -> bool:
        review = await self.request(
            "POST",
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            {"spec": {"resourceAttributes": attributes}},
        )
        return bool(review["status"]["allowed"])
