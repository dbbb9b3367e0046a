"""An Event's note: a story and a command in one short text, and how to take that apart again."""

import re
import shlex

from llm_health.model.steps import RUN, Command, before_the_pipe, with_command
from llm_health.text import printable_name, visible

MAX_NOTE_BYTES = 1024
# Room for the layer and the start of the symptom. No names that Kubernetes allows make a longer command.
_LEAST_STORY = 128
_STARTS = re.compile(
    r"kubectl (describe|get|logs|llm-health explain|rollout restart|scale(?= .* --replicas 1$)) "
)
_FLAGS = {
    *("-A", "-c", "-l", "-n", "--all-containers", "--field-selector"),
    *("--previous", "--replicas", "--show-labels", "--tail"),
}


def write_note(story: str, command: Command) -> str:
    """Half a command is another command, so it is the story that is cut."""
    ending = with_command("", command)
    if len(ending.encode()) > MAX_NOTE_BYTES - _LEAST_STORY:
        ending = ""
    room = MAX_NOTE_BYTES - len(ending.encode())
    cut = visible(story).encode()[:room].decode(errors="ignore")
    # With the space before the ending, a last "Run:" would start a command.
    return cut.removesuffix(":") + ending


def read_note(note: str) -> tuple[str, Command]:
    """A tenant can write Events in our name, so what we would not have suggested stays in the story."""
    story, _, line = note.rpartition(RUN)
    try:
        command = tuple(shlex.split(line))
    except ValueError:
        command = ()
    if story and visible(line) == line and _is_ours(command):
        return printable_name(story, MAX_NOTE_BYTES), command
    return printable_name(note, MAX_NOTE_BYTES), ()


def _is_ours(command: Command) -> bool:
    words = before_the_pipe(command)
    flags = {word for word in words if word.startswith("-")}
    return bool(_STARTS.match(shlex.join(words))) and flags <= _FLAGS
