"""What a command's exit status says."""

from enum import IntEnum


class Exit(IntEnum):
    WELL = 0
    FINDING = 1
    COULD_NOT_LOOK = 2
    UNVERIFIED = 3
