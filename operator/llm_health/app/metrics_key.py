"""The key that opens /metrics and /status. It is in a file, so checking it needs no API server."""

import logging
import re
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

log = logging.getLogger(__name__)

# The API server's service proxy drops Authorization, and passes this on.
KEY_HEADER = "X-LLM-Health-Key"


def parse_key(content: bytes) -> str:
    """Empty unless it fits in a header and is too long to guess."""
    key = content.strip()
    return key.decode() if re.fullmatch(rb"[!-~]{16,1024}", key) else ""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Lock:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._trouble = ""
        # So that the log tells of a missing key even if nobody asks.
        self._read()

    def guard(self, page: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            key = self._read()
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            sent = request.headers.get(KEY_HEADER) or (token.strip() if scheme.lower() == "bearer" else "")
            if key and sent.isascii() and compare_digest(sent, key):
                return await page(request)
            said = self._trouble or "Send llm-health's metrics key as a bearer token."
            return web.Response(status=401, text=f"{said}\n", headers={"WWW-Authenticate": "Bearer"})

        return guarded

    def _read(self) -> str:
        """For each request, since the kubelet replaces the file when its Secret comes or changes."""
        try:
            key, fault = parse_key(self._file.read_bytes()), "must hold 16 to 1024 characters and no space"
        except OSError as error:
            key, fault = "", f"cannot be read ({error.strerror})"
        trouble = (
            f"Nobody can read /metrics or /status: the key file {self._file} {fault}."
            ' Create the Secret: see "The metrics key" in docs/install.md.'
        ) * (not key)
        if trouble and trouble != self._trouble:
            log.error(trouble)
        self._trouble = trouble
        return key
