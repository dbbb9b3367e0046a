"""Which token may go to which route."""

import logging
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from llm_health.probes.guard import matches
from llm_health.settings import Probe

MAX_TOKEN_BYTES = 16384

log = logging.getLogger(__name__)


class AccountTokens(Protocol):
    async def get(self, namespace: str, refused: bool = False) -> str | None: ...


class Credentials:
    def __init__(self, settings: Probe, accounts: AccountTokens) -> None:
        self._settings, self._accounts = settings, accounts
        self._unusable: set[Path] = set()

    def from_file(self, url: str, namespace: str) -> str | None:
        for entry in self._settings.credentials if self._may_carry_token(url) else ():
            if matches(namespace, entry.namespaces) and matches(urlsplit(url).hostname or "", entry.hosts):
                return self._read(entry.token_file)
        return None

    async def of_account(self, url: str, namespace: str, refused: bool = False) -> str | None:
        return await self._accounts.get(namespace, refused) if self._may_carry_token(url) else None

    def _may_carry_token(self, url: str) -> bool:
        return url.startswith("https:") or self._settings.tokens_over_http

    def _read(self, path: Path) -> str | None:
        """Read at each use: that costs microseconds, and sees a rotated Secret at once."""
        try:
            with path.open(encoding="utf-8-sig") as file:
                token = file.read(MAX_TOKEN_BYTES + 1).strip()
            usable = 0 < len(token) <= MAX_TOKEN_BYTES and token.isascii() and token.isprintable()
            problem = "" if usable else "it must hold one line of ASCII, of at most 16 KiB"
        except (OSError, UnicodeError) as error:
            problem = getattr(error, "strerror", "it is not UTF-8")
        if not problem:
            self._unusable.discard(path)
            return token
        if path not in self._unusable:
            self._unusable.add(path)
            log.warning("cannot use a token file", extra={"file": str(path), "error": problem})
        return None
