"""Runs a command against the cluster, and turns each way of not getting there into one line."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import uvloop

from llm_health import settings as settings_file
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.connection import Connection
from llm_health.errors import CouldNotLook
from llm_health.settings import Settings

T = TypeVar("T")


def with_cluster(
    command: Callable[[Api, Settings], Awaitable[T]],
    config: Path | None,
    kubeconfig: Path | None,
    context: str | None,
) -> T:
    async def connected() -> T:
        settings = settings_file.load(config)
        api = Api(await Connection.open(kubeconfig, context))
        try:
            return await command(api, settings)
        except ApiError as error:
            raise CouldNotLook(f"{api.connection.server}: {error}") from None
        finally:
            await api.close()

    return uvloop.run(connected())
