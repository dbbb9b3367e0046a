"""Queries to Prometheus, or to Thanos before it."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import orjson
from yarl import URL

from llm_health import USER_AGENT
from llm_health.errors import CouldNotLook
from llm_health.kinds.fields import dig, text
from llm_health.text import printable, printable_name

MAX_ANSWER_BYTES = 256 << 20
_TIMEOUT = 120
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Series(NamedTuple):
    labels: dict[str, str]
    # Each is a time and a value.
    samples: list[tuple[float, float]]


class Prometheus:
    def __init__(self, url: str, token: str, ca_file: Path | None, tenant: str) -> None:
        """OpenShift's tenancy port wants to be told whose series are meant. Prometheus ignores that."""
        # What it has said about answers that lack some data.
        self.warnings: dict[str, None] = {}
        try:
            self._url = URL(url)
            self._url = self._url.with_query({"namespace": tenant, **self._url.query})
            tls = ssl.create_default_context(cafile=ca_file)
        except ValueError:
            raise CouldNotLook("--prometheus is not a URL") from None
        except OSError as error:
            raise CouldNotLook(f"cannot use --ca-file {ca_file}: {error.strerror}") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise CouldNotLook("--prometheus must start with http:// or https://")
        if token and self._url.scheme == "http" and self._url.host not in _LOOPBACK:
            raise CouldNotLook("a token is sent only over https, or to this machine")
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            headers={"User-Agent": USER_AGENT} | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT),
            trust_env=not token or self._url.scheme == "https",
        )
        self._token = token

    async def aclose(self) -> None:
        await self._session.close()

    async def at(self, query: str, time: float) -> list[Series]:
        return await self._ask("query", query=query, time=time)

    async def over(self, query: str, start: float, end: float, step: float) -> list[Series]:
        return await self._ask("query_range", query=query, start=start, end=end, step=step)

    async def _ask(self, path: str, **fields: Any) -> list[Series]:
        where, body = self._url.with_user(None).origin(), bytearray()
        url = (self._url / "api/v1" / path).with_query({**self._url.query, **fields})
        try:
            async with self._session.get(url, allow_redirects=False) as response:
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > MAX_ANSWER_BYTES:
                        raise CouldNotLook(
                            f"{where} answered with over 256 MiB; ask for less with -n or --since"
                        )
        except aiohttp.ClientConnectorCertificateError:
            raise CouldNotLook(
                f"the certificate of {where} does not verify; give its CA with --ca-file"
            ) from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise CouldNotLook(f"{where} does not answer ({type(error).__name__})") from None
        if response.status in (401, 403):
            advice = "the token was refused" if self._token else "give a token with --token-file"
            tenant = self._url.query["namespace"]
            advice += f". On OpenShift's tenancy port it must let you view {tenant}: see --operator-namespace"
            raise CouldNotLook(f"{where} answered {response.status}: {advice}")
        try:
            answer = orjson.loads(body)
            if problem := text(answer, "error"):
                raise CouldNotLook(f"{where} refused a query: {self._quote(problem)}")
            # Prometheus 3 also gives advice on the query there.
            warnings = (each for each in dig(answer, "warnings") or () if not each.startswith("PromQL "))
            self.warnings |= dict.fromkeys(map(self._quote, warnings))
            return [_series(each) for each in dig(answer, "data", "result")]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise CouldNotLook(f"{where} answered {response.status}, and not as Prometheus does") from None

    def _quote(self, said: str) -> str:
        return printable(said.replace(self._token, "[redacted]") if self._token else said)


def _series(result: dict[str, Any]) -> Series:
    labels = {name: printable_name(value, 500) for name, value in result["metric"].items()}
    return Series(
        labels, [(float(at), float(value)) for at, value in result.get("values") or [result["value"]]]
    )
