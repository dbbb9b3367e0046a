"""Runs a kubeconfig's login plugin as kubectl does.

The Kubernetes client hides a plugin's prompt, and goes on without a credential if the plugin fails.
"""

import asyncio
import math
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import orjson

from llm_health.errors import CouldNotLook
from llm_health.kinds.fields import Body, dig, moment, text
from llm_health.text import printable, sentences

# Long enough for a person to log in.
_TIMEOUT = 300
_RENEW_BEFORE = 30


class LoginPlugin:
    """Keeps its credential until that expires, or until `forget`."""

    def __init__(self) -> None:
        self._status: Body = {}

    def forget(self) -> None:
        self._status = {}

    async def credential(self, spec: Body, folder: Path, cluster: Mapping[str, Any]) -> Body:
        """The status of an ExecCredential. `spec` is the `exec` of a kubeconfig that is in `folder`."""
        expires = moment(self._status, "expirationTimestamp") or math.inf
        if not self._status or time.time() > expires - _RENEW_BEFORE:
            self._status = await _run(spec, folder, cluster)
        return self._status


async def _run(spec: Body, folder: Path, cluster: Mapping[str, Any]) -> Body:
    command = spec["command"]
    name = f"the login plugin {printable(command)}"
    interactive = os.isatty(0) and spec.get("interactiveMode") != "Never"
    asked = {"interactive": interactive} | ({"cluster": cluster} if spec.get("provideClusterInfo") else {})
    request = {"apiVersion": spec.get("apiVersion"), "kind": "ExecCredential", "spec": asked}
    variables = {variable["name"]: variable["value"] for variable in spec.get("env") or ()}
    try:
        process = await asyncio.create_subprocess_exec(
            (folder / command).absolute() if os.sep in command else command,
            *spec.get("args") or (),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            stderr=sys.__stderr__,
        )
    except OSError as error:
        problem = "is not installed" if isinstance(error, FileNotFoundError) else "cannot be run"
        raise CouldNotLook(
            sentences(f"{name} {problem}", printable(text(spec, "installHint"), 400))
        ) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _TIMEOUT)
        if process.returncode:
            raise CouldNotLook(f"{name} failed with exit status {process.returncode}")
        status: Body = dig(orjson.loads(output), "status")
    except TimeoutError:
        raise CouldNotLook(f"{name} gave no credential within {_TIMEOUT}s") from None
    except orjson.JSONDecodeError:
        status = {}
    finally:
        if process.returncode is None:
            process.kill()
    if not (dig(status, "token") or dig(status, "clientCertificateData")):
        raise CouldNotLook(f"{name} printed neither a token nor a certificate")
    return status
