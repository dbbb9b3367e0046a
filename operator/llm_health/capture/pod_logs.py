"""The logs in a capture that can explain something: the controllers', and those of crashed containers."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from functools import cache

from llm_health.capture.documents import holds_objects
from llm_health.capture.selectors import selector
from llm_health.capture.store import Capture
from llm_health.files import File
from llm_health.kinds import KINDS
from llm_health.kinds.fields import TooLarge, items, text
from llm_health.kinds.pods import parse_pod
from llm_health.logs.crashes import TAIL_LINES, read_crash
from llm_health.logs.lines import read_lines
from llm_health.logs.process import Origin
from llm_health.logs.reader import LogReader, origin_of
from llm_health.model.objects import Container
from llm_health.model.resources import PODS

_LONGEST_LINE = 4096
_LONGEST_PATH = 300
_LOG = re.compile(r"\.(log|txt)\b[^/]*$")


def _names_in(path: str) -> set[str]:
    """Every run of its words, since a name and the names beside it may all be joined by dashes."""
    parts = (part.split("-")[:24] for part in re.split(r"[/_.]", path))
    return {
        "-".join(words[start:end]) for words in parts for end in range(len(words) + 1) for start in range(end)
    }


class PodLogs:
    def __init__(self, capture: Capture, names: Collection[str], platform: Collection[str]) -> None:
        """`names` are the controllers' Deployments', and `platform` the namespaces where those may be."""
        self._capture, self._controllers, self._platform = capture, names, platform
        # klog's times lack a year, and with no object to give one it is this year.
        self.reader, self.crash_logs = LogReader(capture.time or time.time()), 0
        self.is_controller = cache(self._is_controller)
        self._crashed: dict[str, list[Container]] = defaultdict(list)
        self._containers: dict[str, set[str]] = defaultdict(set)
        owned = [selector(kind.pods.selector, "") for kind in KINDS.values() if kind.pods]
        for body in capture.bodies(PODS):
            with suppress(TooLarge):
                crashed = parse_pod(body).crashed
                if crashed and (
                    any(owns(body) for owns in owned) or self._is_controller(Origin("", *crashed[:3]))
                ):
                    self._crashed[crashed.pod].append(crashed)
                    for key in ("initContainerStatuses", "containerStatuses"):
                        self._containers[crashed.pod] |= {text(c, "name") for c in items(body, "status", key)}

    def _is_controller(self, origin: Origin) -> bool:
        if origin.file:
            return True
        trusted = not origin.namespace or origin.namespace in self._platform
        return trusted and any(origin.pod.startswith(f"{name}-") for name in self._controllers)

    def _origin(self, file: File) -> Origin | None:
        """By the layout of its path, or else by the names in it. None if it is of no use."""
        origin = origin_of(file.name)
        if origin.pod:
            return origin if origin.pod in self._crashed or self.is_controller(origin) else None
        if not (file.given or _LOG.search(file.name)):
            return None
        near = "/".join(file.name.split("/")[-4:])[-_LONGEST_PATH:]
        names = _names_in(near)
        if pod := max(names & self._crashed.keys(), key=len, default=None):
            rest = _names_in(near.replace(pod, "/"))
            namespace = next((each.namespace for each in self._crashed[pod] if each.namespace in rest), "")
            return Origin("", namespace, pod, max(self._containers[pod] & rest, key=len, default=""))
        named = file.given or any(name in "/".join(near.split("/")[-2:]) for name in self._controllers)
        return origin if named or file.stream.peek(5).startswith(b"[pod/") else None

    def read(self, file: File) -> str:
        """Gives what is wrong with it, if anything."""
        # A dump has objects between its logs.
        only_sections = holds_objects(file)
        if not (origin := self._origin(file)):
            return ""
        tails: dict[Container, deque[str]] = defaultdict(lambda: deque(maxlen=TAIL_LINES))

        def sort(source: Origin, line: str) -> bool:
            for each in self._crashed.get(source.pod, ()):
                if source.namespace in ("", each.namespace) and source.container in ("", each.name):
                    tails[each].append(line[:_LONGEST_LINE])
            return self.is_controller(source) and not (only_sections and source.file)

        try:
            return self.reader.read(read_lines(file.stream), origin, sort).problem
        finally:
            self.crash_logs += len(tails)
            for container, tail in tails.items():
                crash = read_crash(tail, self.reader.now)
                is_that_run = ("previous" in file.name.rpartition("/")[2]) == container.restarted
                if crash and crash.is_cause and (is_that_run or container not in self._capture.crashes):
                    self._capture.crashes[container] = crash
