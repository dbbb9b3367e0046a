"""What to do next. A command is kept as words, so that no value in it can become a flag or shell syntax."""

import shlex
from dataclasses import dataclass

from llm_health.text import visible

Command = tuple[str, ...]

# Only we may put a command before the user, so `visible` takes this out of all other text.
RUN = "Run: "
# No value can pass for this ending, since none may start with a dash.
INTO_OUR_LOGS = ("|", "llm-health", "logs", "-")


@dataclass(frozen=True, slots=True)
class Step:
    advice: str = ""
    command: Command = ()
    # It only leads to a log, and so is no use to someone who has that log already.
    finds_log: bool = False

    def __bool__(self) -> bool:
        return bool(self.advice or self.command)


NO_STEP = Step()
MEND_THE_NAME = Step("Create it, or correct the name in the spec")


def kubectl(template: str, *values: str, advice: str = "", finds_log: bool = False) -> Step:
    """Each {} of our own `template` takes one value, and stays within its word.

    No object has a name that starts with a dash or cannot be printed, so such a value gives no command.
    """
    if any(value.startswith("-") or visible(value) != value for value in values):
        return Step(advice, (), finds_log)
    # A value is printable, so it holds no line break.
    words = template.replace(" ", "\n").format(*values).split("\n")
    return Step(advice, ("kubectl", *words), finds_log)


def before_the_pipe(command: Command) -> Command:
    return command[: -len(INTO_OUR_LOGS)] if command[-len(INTO_OUR_LOGS) :] == INTO_OUR_LOGS else command


def shell_line(command: Command) -> str:
    own = before_the_pipe(command)
    return " ".join((*map(shlex.quote, own), *command[len(own) :]))


def with_command(story: str, command: Command) -> str:
    """The command gets no full stop, so that it can be copied."""
    return f"{story} {RUN}{shell_line(command)}" if command else story
