"""A real control plane, the real operator and stand-in model servers, all on loopback.

The tests, the demo and the benchmark share it, so it does not import pytest.
"""

from tests.rig import crds, objects
from tests.rig.api import ApiError
from tests.rig.cluster import Cluster
from tests.rig.engine import Engine
from tests.rig.gateway import Gateway
from tests.rig.operator import Operator, call_cli, on_terminal, run_cli
from tests.rig.replies import GENERATION
from tests.rig.server import Server
from tests.rig.settings import write_settings
from tests.rig.tls import Authority
from tests.rig.waiting import holds_for, wait_for

__all__ = [
    "GENERATION",
    "ApiError",
    "Authority",
    "Cluster",
    "Engine",
    "Gateway",
    "Operator",
    "Server",
    "call_cli",
    "crds",
    "holds_for",
    "objects",
    "on_terminal",
    "run_cli",
    "wait_for",
    "write_settings",
]
