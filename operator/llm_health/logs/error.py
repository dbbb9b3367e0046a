"""One error in a log, and how likely it is to be the root cause."""

from dataclasses import dataclass

from llm_health.logs import signs
from llm_health.logs.advice import STOPPED_WHILE_LOADING, known_cause
from llm_health.model.objects import Crash
from llm_health.text import printable

# The rank of an error that may have been survived, and yet names a cause.
_NAMES_A_CAUSE = 2


@dataclass
class Error:
    text: str
    time: float | None
    # It is no exception, but a line that says that something failed.
    vague: bool = False
    # Where in the code, which shows whose process it is.
    stack: str = ""
    # It went through a logger, so something had caught it.
    caught: bool = False
    # It is the trace of a signal that came while the model loaded.
    signal: bool = False

    @property
    def rank(self) -> int:
        """The lowest is the likeliest root cause."""
        if known := known_cause(self.text):
            return _NAMES_A_CAUSE if self.vague else int(known.may_follow)
        if not (self.vague or self.signal or signs.WRAPPER.search(self.text)):
            return 1
        if self.signal or self._goes_on_with_cause:
            return _NAMES_A_CAUSE
        return _NAMES_A_CAUSE + 1 + self.vague

    @property
    def _goes_on_with_cause(self) -> bool:
        failed = signs.DID_NOT_START.search(self.text)
        return bool(failed and len(signs.POINTER.sub("", self.text[failed.end() :]).split()) > 1)

    @property
    def crash(self) -> Crash:
        known = known_cause(self.text)
        advice = STOPPED_WHILE_LOADING if self.signal else known.advice if known else ""
        return Crash(printable(self.text, 320), advice, self.rank <= _NAMES_A_CAUSE)
