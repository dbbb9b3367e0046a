"""Finds why a process ended: the first error that is its own, and not the last line."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from llm_health.kinds.errors import abridged
from llm_health.kinds.fields import MAX_TEXT, text
from llm_health.logs import signs
from llm_health.logs.advice import known_cause
from llm_health.logs.error import Error
from llm_health.logs.formats import Record, go_record, plain, unfolded
from llm_health.logs.python_formats import Line, python_line
from llm_health.model.objects import Crash

# Enough for the tracebacks of eight ranks, and of the processes above them.
TAIL_LINES = 10_000
_MESSAGE_LINES = 8
# An error that a server outlives by this many seconds is not what ended it.
_OUTLIVED = 60
# Nor is one that this many ordinary records follow. Fewer may be its clean-up, in any words.
_OUTLIVED_RECORDS = 8


class Part(Enum):
    """One log may mix containers, so a failure is only replaced or cleared by a line of its own part."""

    SETUP = auto()
    PANIC = auto()
    ENGINE = auto()
    INITIALIZER = auto()


@dataclass
class Failure:
    part: Part
    error: Error
    # Else it may have been caught, and a process that goes on takes it back.
    fatal: bool = False
    # What native code said as it aborted.
    abort: str = ""
    # The ordinary records that followed it.
    outlived_by: int = 0


class CrashFinder:
    def __init__(self, has_crashed: bool = False, on_error: Callable[[Error], None] = lambda _: None) -> None:
        """`on_error` gets each error in a Python program's lines, once its message is whole."""
        self._has_crashed, self._on_error = has_crashed, on_error
        self._failures: dict[Part, Failure] = {}
        self.part = Part.ENGINE
        # The error whose message may go on in the next lines, its part, and where it was logged.
        self._open: tuple[Error, Part, str] | None = None
        self._room = 0
        self._after_frame = self._harmless = self._was_harmless = self._stopping = False
        # The last line, if it may be a process's last words.
        self._last: Failure | None = None
        # How many more lines in no known format may follow those words.
        self._last_room = math.inf
        self._serves, self._loads, self.served_at = False, False, 0.0

    def failures(self) -> list[Failure]:
        self._close()
        found = [failure for failure in self._failures.values() if not self._is_one_requests(failure)]
        return found or [*filter(None, [self._last])]

    def _is_one_requests(self, failure: Failure) -> bool:
        return self._serves and not failure.fatal and failure.error.caught and failure.error.rank > 0

    def goes_on(self) -> None:
        self._last, self._last_room = None, math.inf

    def add_record(self, record: Record) -> None:
        self._close()
        self.goes_on()
        if record.is_error and (signs.DEATH.match(record.message) or "exc_info" in record.fields):
            # Python's, in JSON.
            for line in f"{record.message}\n{record.fields.get('exc_info')}".splitlines()[-TAIL_LINES:]:
                self.add_line(Line(line, "error", record.time))
            return
        # PyTorch writes its warnings in klog's format.
        self.part = Part.SETUP if record.fields else self.part
        if record.message.endswith("Starting workers"):
            self._failures.pop(Part.SETUP, None)
        if not record.is_error or "reconcileID" in record.fields:
            return
        in_setup = text(record.fields, "logger").endswith("setup") and "shutdown" not in record.message
        is_fatal = record.is_fatal or in_setup or signs.MANAGER_ENDED.search(record.message[:1000])
        if is_fatal or signs.COULD_NOT_START.search(record.message[:1000]):
            error = Error(record.complaint, record.time, stack=text(record.fields, "stacktrace"))
            self._last = Failure(Part.SETUP, error)
            # It exits right after such a line, so an earlier one was survived, or is from an earlier run.
            if is_fatal:
                self._failures[Part.SETUP] = Failure(Part.SETUP, error, fatal=True)

    def add_line(self, line: Line) -> bool:
        """False if it is neither a record nor a part of an error."""
        said = line.text[:MAX_TEXT]
        if line.level is not None:
            self.part = Part.INITIALIZER if "storage" in line.place or "Copying c" in said else Part.ENGINE
        elif "storage-initializer" in said or "kserve_storage" in said:
            self.part = Part.INITIALIZER
        if self._continues(line, said):
            return True
        self._close()
        if line.level in ("debug", "warning"):
            if self._last and not signs.WINDING_DOWN.search(said, 0, 200):
                self.goes_on()
            return True
        if self._note(line._replace(text=said)):
            return True
        if line.level is None and said[:1].strip():
            self._note_unknown(Error(said, line.time))
        return line.level is not None

    def _note_unknown(self, words: Error) -> None:
        self._last_room -= 1
        if signs.SOUNDS_FATAL.search(words.text) and not signs.NOISE.search(words.text):
            # A backtrace of any length may follow them.
            is_sure = self._has_crashed or known_cause(words.text)
            self._on_error(words)
            self._last, self._last_room = Failure(self.part, words), math.inf if is_sure else _MESSAGE_LINES
        elif self._last_room < 0:
            self.goes_on()

    def _continues(self, line: Line, said: str) -> bool:
        if not self._open or (
            line.level is not None and not (line.level == "error" and ":" in line.place == self._open[2])
        ):
            return False
        error, part, _ = self._open
        if part is Part.PANIC:
            if frame := signs.GO_FRAME.match(said):
                error.text, error.stack = f"{error.text}, in {frame[1]}", frame[1]
                self._close()
            return True
        begins_another = (signs.ENDS_A_MESSAGE, signs.EXCEPTION, signs.GO_PANIC, signs.DEATH)
        if not self._room or any(sign.match(said) for sign in begins_another):
            return False
        self._room -= 1
        error.text = f"{error.text} {said.strip()}"[:MAX_TEXT]
        return True

    def _note(self, line: Line) -> bool:
        said, part = line.text, self.part
        # An exception group draws a margin.
        said = said.lstrip(" ").removeprefix("| ") if said.lstrip(" ").startswith("| ") else said
        after_frame, self._after_frame = (
            self._after_frame,
            said.startswith("  File ") or (self._after_frame and said.startswith(" ")),
        )
        if signs.GO_PANIC.match(said) and line.level is None:
            self._begin(line, said, Part.PANIC, fatal=True)
        elif line.level is None and (signs.LAST_GASP.match(said)):
            self._begin(line, said, part, fatal=True)
        elif (why := signs.DEATH_WITH_CAUSE.match(said)) or signs.DEATH.match(said):
            self._note_death(Error(said.partition(": Traceback")[0], line.time, vague=not why))
        elif signs.SIGNAL.match(said):
            self._note_signal(Error(said, line.time, signal=True))
        elif signs.HARMLESS.match(said):
            self._harmless = True
        elif line.level in ("info", ""):
            self._note_life(said, line.time)
        elif signs.EXCEPTION.match(said) or (after_frame and signs.AFTER_FRAMES.match(said)):
            self._note_exception(line, said)
        elif self._after_frame or said.startswith(("Traceback (", "During handling", "The above exception")):
            self._harmless |= self._was_harmless and said.startswith(("During", "The above"))
        elif line.native and not self._stopping:
            self._note_native(line)
        elif line.level and said.strip() and not (self._harmless or self._stopping):
            is_fatal = line.level == "critical"
            self._begin(line, said, part, is_fatal, vague=part is Part.ENGINE and not is_fatal)
        else:
            return False
        return True

    def _note_exception(self, line: Line, said: str) -> None:
        if not (self._harmless or self._stopping):
            self._begin(line, said, Part.ENGINE if self.part is Part.SETUP else self.part)
        elif not self._stopping:
            self._on_error(Error(said, line.time))
        self._was_harmless, self._harmless = self._harmless, False

    def _note_death(self, error: Error) -> None:
        earlier, self._harmless = self._failures.get(self.part), False
        if earlier and not earlier.fatal and (error.time or 0) - (earlier.error.time or 0) > _OUTLIVED:
            del self._failures[self.part]
        if not self._stopping:
            self._keep(error, self.part, fatal=True)

    def _note_native(self, line: Line) -> None:
        """Native code has no traceback, so its line is the cause. Its file shows the library."""
        self._begin(line, f"{line.native}: {line.text}", self.part, line.level == "critical")
        self._room = 0
        if line.level == "critical":
            self._failures[self.part].abort = line.text

    def _note_signal(self, error: Error) -> None:
        """Python has the signal as KeyboardInterrupt only until its server runs."""
        failure = self._failures.get(self.part)
        if failure and not self._is_one_requests(failure):
            return
        if self._loads or (error.text.startswith("Keyboard") and not self._serves):
            self._keep(error, self.part, fatal=True)
        self._stopping = True

    def _note_life(self, said: str, time: float | None) -> None:
        if signs.WINDING_DOWN.search(said, 0, 200) and not signs.LOADING.search(said, 0, 80):
            return
        self._stopping = self._harmless = False
        if serves := bool(signs.SERVING.search(said, 0, 200)):
            self._serves, self._loads, self.served_at = True, False, max(self.served_at, time or 0)
        else:
            self._loads = self._loads or bool(signs.LOADING.search(said, 0, 200))
        for failure in filter(None, (self._failures.get(self.part), self._last)):
            failure.outlived_by += 1
            is_old = time and time - (failure.error.time or time) > _OUTLIVED
            if serves or is_old or failure.outlived_by >= _OUTLIVED_RECORDS or signs.WORKING.search(said):
                self._take_back(failure)

    def _take_back(self, failure: Failure) -> None:
        if failure is self._last:
            self.goes_on()
        elif not failure.fatal:
            del self._failures[failure.part]

    def _begin(self, line: Line, said: str, part: Part, fatal: bool = False, vague: bool = False) -> None:
        error = Error(said, line.time, vague, caught=line.level is not None)
        # It is ranked once its message is whole.
        self._open, self._room = (error, part, line.place), 0 if vague else _MESSAGE_LINES
        self._failures.setdefault(part, Failure(part, error)).fatal |= fatal

    def _close(self) -> None:
        if self._open:
            (error, part, _), self._open = self._open, None
            self._keep(error, part)
            self._on_error(error)

    def _keep(self, error: Error, part: Part, fatal: bool = False) -> None:
        failure = self._failures.setdefault(part, Failure(part, error))
        failure.fatal |= fatal
        if error is not failure.error and failure.error.rank and error.rank < failure.error.rank:
            failure.error = error


def parsed(line: str, now: float) -> Record | Line:
    found = python_line(line, now)
    is_python = (
        found.level is not None or signs.GO_PANIC.match(found.text) or signs.EXCEPTION.match(found.text)
    )
    return found if is_python else go_record(line, now) or found


def read_crash(lines: Iterable[str], now: float) -> Crash | None:
    """For the end of the log of a container that is known to have crashed."""
    finder, last = CrashFinder(has_crashed=True), ""
    for line in unfolded(plain(line) for line in lines if line.strip()):
        item, last = parsed(line, now), line
        if isinstance(item, Record):
            finder.add_record(item)
        else:
            finder.add_line(item)
    failure = min(finder.failures(), key=lambda each: each.error.rank, default=None)
    # A termination message is the end of a log, and may begin in the middle of its one long record.
    if not (failure and failure.fatal) and (cut := signs.CUT_ERROR.search(last)):
        return Error(abridged(cut[1].replace('\\"', '"')), None).crash
    if failure:
        return failure.error.crash
    # A routine record is no one's last words.
    words = python_line(last, now)
    return Error(words.text, None, vague=True).crash if words.text.strip() and words.level != "info" else None
