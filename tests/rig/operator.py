"""The product as its users run it: a process of its own, seen only from outside."""

import json
import os
import pty
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import urllib3

from tests.rig.audit import ApiRequest
from tests.rig.cluster import OPERATOR_USER, Cluster
from tests.rig.forked import Forked
from tests.rig.json_lines import JsonLines
from tests.rig.metrics import Metrics
from tests.rig.process import Process
from tests.rig.settings import write_settings
from tests.rig.tools import tool
from tests.rig.waiting import wait_for


class Operator(Process):
    """Starts `llm-health run` under the chart's ServiceAccount. Other keywords are `write_settings`'s.

    One that is `forked` starts sooner, but shares memory with its parent, so measure none such.
    """

    def __init__(
        self,
        cluster: Cluster,
        directory: Path,
        *,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        forked: bool = False,
        **settings: Any,
    ):
        directory.mkdir(parents=True, exist_ok=True)
        self.config = directory / "settings.yaml"
        port = write_settings(self.config, **settings)["listen"].rpartition(":")[2]
        self.url = f"http://127.0.0.1:{port}"
        self.kubeconfig = kubeconfig or cluster.kubeconfig_for()
        self._forked = forked
        self._audit = cluster.audit
        self._started = cluster.audit.mark()
        command = [tool("llm-health"), "run", "--kubeconfig", self.kubeconfig, "--config", self.config]
        super().__init__(command, directory / "operator.log", _environment(env))
        self._records = JsonLines(self.log_file)

    def _start(self, command: Sequence[object], env: Mapping[str, str]) -> subprocess.Popen | Forked:
        if self._forked:
            return Forked(command, env, self.log_file, self.log_file)
        return super()._start(command, env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_ready(self, timeout: float = 60) -> Self:
        wait_for(lambda: self.get("/readyz").status, timeout, equals=200)
        return self

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> urllib3.BaseHTTPResponse:
        self.require_running()
        try:
            return urllib3.request("GET", self.url + path, headers=headers, retries=False, timeout=10)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"GET {path}: {error}") from None

    def metrics(self) -> Metrics:
        reply = self.get("/metrics")
        assert reply.status == 200, reply.data
        return Metrics(reply.data.decode())

    def serving(self, name: str, **labels: str) -> str | None:
        return self.metrics().serving(name, **labels)

    def reconcile(self, name: str, **labels: str) -> str | None:
        return self.metrics().reconcile(name, **labels)

    def findings(self, name: str | None = None, **labels: str) -> list[dict[str, str]]:
        return self.metrics().findings(name, **labels)

    def reasons(self, name: str | None = None, **labels: str) -> list[str]:
        return self.metrics().reasons(name, **labels)

    def logs(self, **fields: Any) -> list[dict]:
        """The JSON log lines that have these fields. `output()` has everything that it wrote."""
        return [record for record in self._records.read() if fields.items() <= record.items()]

    def api_requests(self) -> list[ApiRequest]:
        """What the chart's account has asked of the API server since this process started."""
        return self._audit.requests(OPERATOR_USER, since=self._started)


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        assert self.stdout, self
        return json.loads(self.stdout)


def run_cli(
    *args: object, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 60
) -> Result:
    """Run `llm-health` to its end. Give a command that probes a `--config` from `write_settings`."""
    command = [tool("llm-health"), *map(str, args)]
    done = subprocess.run(
        command, env=_environment(env), input=stdin, capture_output=True, text=True, timeout=timeout
    )
    return Result(done.returncode, done.stdout, done.stderr)


def call_cli(*args: object, env: Mapping[str, str] | None = None, timeout: float = 60) -> Result:
    """Like `run_cli`, but calls `main` in a fork of a process that has imported it already."""
    with TemporaryDirectory() as directory:
        stdout, stderr = Path(directory, "stdout"), Path(directory, "stderr")
        command = Forked(["llm-health", *args], _environment(env), stdout, stderr)
        try:
            return Result(command.wait(timeout), stdout.read_text(), stderr.read_text())
        finally:
            command.kill()


def on_terminal(*args: object) -> str:
    """All that a command draws on a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    environment, shown = _environment({"TERM": "xterm", "COLUMNS": "80"}), b""
    with subprocess.Popen(
        [tool("llm-health"), *map(str, args)], stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        # A terminal that its last writer has closed gives an error, and no end of file.
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    """Inherit next to nothing, so that the user's own cluster, proxy and settings are out of reach."""
    base = {"PATH": os.environ["PATH"], "KUBECONFIG": os.devnull, "LANG": "C.UTF-8", "COLUMNS": "200"}
    return base | dict(extra or {})
