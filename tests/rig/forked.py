"""`llm-health` as a process of its own, without the second and a half that its imports take."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tests.rig.process import spawn

_one_at_a_time = threading.Lock()


class Forked:
    """As much of Popen as the rig uses. Its output is appended to the files, which may be one."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str], stdout: Path, stderr: Path):
        self.args = [str(word) for word in command]
        self.returncode: int | None = None
        stdout.touch()
        stderr.touch()
        self.pid: int = _ask(argv=self.args, env=dict(env), cwd=Path.cwd(), stdout=stdout, stderr=stderr)

    def poll(self) -> int | None:
        if self.returncode is None:
            self.returncode = _ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout: float = 60) -> int:
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.02)
        return self.returncode

    def send_signal(self, number: int) -> None:
        # Until a poll has seen its end it is at least a zombie, so the ID is no other's.
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


@cache
def _server() -> subprocess.Popen:
    # Without -I, the operator.py beside the script would shadow the standard library's.
    command = [sys.executable, "-I", Path(__file__).with_name("forkserver.py")]
    return spawn(command, env={"LANG": "C.UTF-8"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _ask(**request: Any) -> Any:
    with _one_at_a_time:
        server = _server()
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        if answer := server.stdout.readline():
            return json.loads(answer)
        _server.cache_clear()
        raise RuntimeError(f"the fork server exited with {server.wait()}; see its standard error")
