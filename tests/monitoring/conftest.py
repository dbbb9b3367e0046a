import os

import pytest

from tests.rig.tools import MissingTool, tool


@pytest.fixture(scope="session", autouse=True)
def monitoring_tools(tools):
    """Like `tools`, for the programs that only a machine with apt gets."""
    try:
        for name in ("promtool", "prometheus", "alertmanager"):
            tool(name)
    except MissingTool as missing:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"{missing}, on Debian or Ubuntu: it is fetched with apt-get")
