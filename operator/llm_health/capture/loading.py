"""Reads paths into a capture: first the objects, and then the logs that those make worth reading."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, NamedTuple

from llm_health.capture.documents import Unparsed, holds_objects, read_whole
from llm_health.capture.intake import Intake
from llm_health.capture.pod_logs import PodLogs
from llm_health.capture.store import Capture
from llm_health.capture.times import stamped_times
from llm_health.errors import CouldNotLook
from llm_health.files import File, Walk, is_pipe, label, open_path, spooled
from llm_health.kinds import KINDS
from llm_health.kinds.controllers import controller_table, known_homes, parse_controller
from llm_health.logs.reader import LogReader
from llm_health.model.findings import Subject
from llm_health.model.resources import DEPLOYMENTS
from llm_health.settings import Controller, Settings
from llm_health.text import some

# Gives the Deployments that are controllers, by the rule that holds in a live cluster.
Believed = Callable[[Capture, Settings], Collection[Subject]]

_TIMESTAMP_BYTES = 1 << 20

FROM_FILE, FROM_CONTENT, FROM_FLAG = "its timestamp file", "the latest time in it", "--at"


class Loaded(NamedTuple):
    capture: Capture
    # Of the controllers.
    logs: LogReader
    time_from: str
    # The files that could not be read, as sentences.
    problems: list[str]


class _Path:
    def __init__(self, path: str, stack: ExitStack, on_read: Callable[[int], None]) -> None:
        self.name, self._on_read = path, on_read
        self.problems: list[str] = []
        # By folder, the times in its timestamp file.
        self._stamps: dict[str, list[float]] = {}
        self.latest, self.found, self.has_logs = 0.0, 0, False
        self._copy: IO[bytes] | None = None
        if path == "-" or is_pipe(path):
            with open_path(path) as pipe:
                self._copy = stack.enter_context(spooled(pipe, path))

    @property
    def stamped(self) -> list[float]:
        """must-gather's outer file is by the client's clock, and the ones below it by the cluster's."""
        depth = max((folder.count("/") for folder in self._stamps), default=0)
        return [
            time for folder, times in self._stamps.items() if folder.count("/") == depth for time in times
        ]

    def _each(self, read: Callable[[File], str]) -> None:
        if self._copy:
            self._copy.seek(0)
        self.problems += Walk(self.name, self._on_read).read_each(read, self._copy)

    def _read_file(self, intake: Intake, file: File) -> str:
        folder, _, name = file.name.rpartition("/")
        try:
            if name == "timestamp":
                written = read_whole(file)[-_TIMESTAMP_BYTES:].decode(errors="replace")
                if not (times := stamped_times(written)):
                    return "holds no time that we can read"
                self._stamps[folder] = times
            elif holds_objects(file):
                content = read_whole(file)
                self.has_logs |= b"==== START logs" in content
                self.found += intake.add_file(file.name, content)
            else:
                self.has_logs = True
        except Unparsed as error:
            return str(error)
        return ""

    def read_objects(self, intake: Intake) -> None:
        intake.latest, before = 0, intake.objects
        self._each(partial(self._read_file, intake))
        self.latest, self.found = intake.latest, self.found + intake.objects - before

    def read_logs(self, logs: PodLogs) -> None:
        logs.reader.latest, before, crash_logs = 0, logs.reader.understood, logs.crash_logs
        if self.has_logs:
            self._each(logs.read)
        self.latest = max(self.latest, logs.reader.latest)
        self.found += logs.reader.understood - before + logs.crash_logs - crash_logs
        if not (self.found or self.problems):
            self.problems.append(f"{label(self.name)} holds no Kubernetes object and no controller's log")


def load(
    paths: Sequence[str],
    settings: Settings,
    believed: Believed,
    at: float | None = None,
    on_read: Callable[[str], Callable[[int], None]] = lambda path: lambda size: None,
) -> Loaded:
    capture, controllers = Capture(), controller_table(settings.controllers, KINDS.values()).values()
    intake = Intake(capture, controllers)
    with ExitStack() as stack:
        parts = [_Path(path, stack, on_read(path)) for path in dict.fromkeys(paths)]
        for part in parts:
            part.read_objects(intake)
        intake.finish()
        capture.time = at or _taken(parts)[0]
        logs = _pod_logs(capture, controllers, settings, believed)
        for part in parts:
            part.read_logs(logs)
    problems = list(dict.fromkeys(problem for part in parts for problem in part.problems))
    if not (intake.objects or logs.reader.understood):
        raise CouldNotLook(some(problems) or "the capture holds nothing of KServe or Open Data Hub")
    capture.time, time_from = (at, FROM_FLAG) if at else _taken(parts)
    if not capture.time:
        raise CouldNotLook("the capture does not show when it was taken; give that with --at")
    capture.began = min((time for part in parts for time in part.stamped), default=0)
    logs.reader.latest = max(part.latest for part in parts)
    return Loaded(capture, logs.reader, time_from, problems)


def _pod_logs(
    capture: Capture, table: Collection[Controller], settings: Settings, believed: Believed
) -> PodLogs:
    homes = known_homes(table, settings)
    claims = filter(None, (parse_controller(body, table) for body in capture.bodies(DEPLOYMENTS)))
    found: Collection[Subject] = [each.subject for each in claims]
    # Asking takes a look at the whole capture.
    if any(each.namespace not in homes for each in found):
        found = believed(capture, settings)
    names = {each.name for each in found} | {each.name for each in table}
    return PodLogs(capture, names, homes | {each.namespace for each in found})


def _taken(parts: Sequence[_Path]) -> tuple[float, str]:
    return max(
        (max(part.stamped), FROM_FILE) if part.stamped else (part.latest, FROM_CONTENT) for part in parts
    )
