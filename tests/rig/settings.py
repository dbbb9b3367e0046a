"""Settings files for the product: quick, and with every probe sent to loopback."""

import json
from pathlib import Path
from typing import Any, Protocol

from tests.rig.ports import free_port

QUICK = {
    "stuck": {"after": "2s", "startup": "4s"},
    "probe": {"interval": "1s", "timeout": "1s"},
    "watch": {"discovery": "500ms"},
}


class Listener(Protocol):
    address: str


def write_settings(
    path: Path,
    *,
    gateway: Listener | None = None,
    engine: Listener | None = None,
    quick: bool = True,
    **overrides: Any,
) -> dict:
    """Write `overrides`, spelt as in the file, over short durations, and return what was written.

    After any `probe.connectTo` of the caller's, direct probes go to `engine` and all else to `gateway`.
    With no gateway that is a closed port: whatever host an object names, no probe leaves this machine.
    """
    settings = _merge(QUICK if quick else {}, {"listen": f"127.0.0.1:{free_port()}"})
    # The chart says where the Lease and the saved state are.
    settings = _merge(settings | {"leaderElection": {"namespace": "llm-health"}}, overrides)
    direct = [{"from": "*:8000", "to": engine.address}] if engine else []
    rest = {"from": "*", "to": gateway.address if gateway else f"127.0.0.1:{free_port()}"}
    given = settings.get("probe", {}).get("connectTo", [])
    settings = _merge(settings, {"probe": {"connectTo": [*given, *direct, rest]}})
    path.write_text(json.dumps(settings, indent=2, default=str))  # JSON is YAML.
    return settings


def _merge(base: dict, overrides: dict) -> dict:
    merged = dict(base)
    for key, value in overrides.items():
        merged[key] = _merge(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged
