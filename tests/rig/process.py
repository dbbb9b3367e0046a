"""Child processes that never outlive us, even if we are killed."""

import ctypes
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1

_prctl = ctypes.CDLL(None).prctl
# The kernel sends that signal when the forking *thread* ends, so fork from one that lasts as long as we do.
_forker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="forker")


def spawn(command: Sequence[object], **options: Any) -> subprocess.Popen:
    return _forker.submit(
        subprocess.Popen,
        [str(word) for word in command],
        # Ctrl-C reaches us alone, and we stop the children in order. Not a new session: Linux may share the
        # CPU out by session, and then all the workers' servers together get only as much as one child.
        process_group=0,
        preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)),
        **options,
    ).result()


class Process:
    """A running program, with its standard output and error appended to `log_file`."""

    def __init__(self, command: Sequence[object], log_file: Path, env: Mapping[str, str] | None = None):
        self.name = Path(str(command[0])).name
        self.log_file = log_file
        self._popen = self._start(command, env)
        self.pid = self._popen.pid

    def _start(self, command: Sequence[object], env: Mapping[str, str] | None) -> subprocess.Popen:
        with self.log_file.open("ab") as log:
            return spawn(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def output(self) -> str:
        return self.log_file.read_text(errors="replace")

    def require_running(self) -> None:
        """End a wait at once, and with the cause, when what it waits for can no longer happen."""
        if not self.running:
            raise RuntimeError(f"{self.name} exited with {self._popen.returncode}:\n{self.output()[-4000:]}")

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout: float = 10) -> int:
        return self._popen.wait(timeout)

    def stop(self, timeout: float = 10) -> int:
        """Send SIGTERM and return the exit status. Taking longer than `timeout` is an error."""
        self.signal(signal.SIGTERM)
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()
