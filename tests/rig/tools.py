"""Where the checkout and the installed programs are."""

import sys
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]


class MissingTool(Exception):
    pass


def tool(name: str) -> Path:
    """Find one of our own programs. PATH is not searched: its versions are not the ones we chose."""
    for directory in (REPO / ".tools/bin", Path(sys.executable).parent):
        if (directory / name).exists():
            return directory / name
    raise MissingTool(f"{name} is not installed: run `make install`")
