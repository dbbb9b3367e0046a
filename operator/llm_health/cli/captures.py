"""What `--from` means to `check` and `explain`."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from llm_health.app.capture_scan import CaptureScan, believed_controllers
from llm_health.app.selection import Wanted
from llm_health.capture.loading import FROM_CONTENT, FROM_FLAG, load
from llm_health.cli.terminal import progress, reading
from llm_health.errors import CouldNotLook
from llm_health.kinds.fields import moment
from llm_health.model.findings import Reconcile
from llm_health.settings import Settings
from llm_health.text import rfc3339


class From(NamedTuple):
    paths: list[str]
    at: str | None

    def scan(self, settings: Settings, namespace: str | None, wanted: Sequence[Wanted]) -> CaptureScan:
        """A capture has no current namespace, so without one all are meant."""
        if self.at is not None and not moment(self.at):
            raise CouldNotLook("bad --at: write a time with its zone, such as 2030-01-31T18:00:00Z")
        with progress("Reading") as show:
            loaded = load(
                self.paths, settings, believed_controllers, moment(self.at), lambda path: reading(path, show)
            )
            narrowed = settings.model_copy(update={"namespaces": [namespace]}) if namespace else settings
            scan = CaptureScan(loaded, narrowed, wanted)
            asyncio.run(scan.take())
        return scan


def as_of(scan: CaptureScan) -> str:
    source = scan.loaded.time_from
    said = f"As of {rfc3339(scan.loaded.capture.time)}, {'from ' * (source != FROM_CONTENT)}{source}"
    undecided = any(case.verdict.reconcile is Reconcile.PROGRESSING for case in scan.cases)
    return said + ". If it was taken later, say when with --at" * (source == FROM_CONTENT and undecided)


def capture_json(scan: CaptureScan) -> dict[str, object]:
    sources = {FROM_CONTENT: "latest", FROM_FLAG: "at"}
    time = rfc3339(scan.loaded.capture.time)
    return {"capture": {"time": time, "timeFrom": sources.get(scan.loaded.time_from, "timestamp")}}
