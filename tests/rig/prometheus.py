"""A real Prometheus and Alertmanager on loopback, which scrape and notify within a second."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import urllib3

from tests.rig.ports import free_port
from tests.rig.process import Process
from tests.rig.tools import tool
from tests.rig.waiting import wait_for


class _Daemon(Process):
    def __init__(self, name: str, directory: Path, config: dict, *flags: str):
        self.address = f"127.0.0.1:{free_port()}"
        config_file = _write(directory / f"{name}.json", config)
        command = [tool(name), f"--config.file={config_file}", f"--web.listen-address={self.address}", *flags]
        super().__init__(command, directory / f"{name}.log", {})

    def __enter__(self) -> Self:
        try:
            wait_for(lambda: self.get("/-/ready").status, 60, equals=200)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def get(self, path: str, **fields: Any) -> urllib3.BaseHTTPResponse:
        self.require_running()
        url = f"http://{self.address}{path}"
        try:
            return urllib3.request("GET", url, fields=fields, retries=False, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"GET {path}: {error}") from None


class Alertmanager(_Daemon):
    """Posts each alert, and its resolution, to `webhook` in a notification of its own."""

    def __init__(self, directory: Path, webhook: str):
        config = {
            "route": {"receiver": "webhook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "webhook", "webhook_configs": [{"url": webhook, "send_resolved": True}]}],
        }
        flags = [f"--storage.path={directory / 'alertmanager'}", "--cluster.listen-address="]
        super().__init__("alertmanager", directory, config, *flags)


class Prometheus(_Daemon):
    """Scrapes the `targets`, each a host:port, as `job`. `rules` is the content of a rule file.

    `scrape` has more keys for the job. `past` holds samples from before its start, as OpenMetrics.
    """

    def __init__(
        self,
        directory: Path,
        targets: Sequence[str],
        *,
        job: str = "llm-health",
        rules: dict | None = None,
        alertmanager: Alertmanager | None = None,
        scrape: dict | None = None,
        past: str = "",
    ):
        if past:
            (directory / "past.txt").write_text(f"{past}# EOF\n")
            command = [
                "tsdb",
                "create-blocks-from",
                "--max-block-duration=54h",
                "openmetrics",
                "past.txt",
                "prometheus",
            ]
            subprocess.run([tool("promtool"), *command], cwd=directory, check=True, capture_output=True)
        job_config = {"job_name": job, "static_configs": [{"targets": list(targets)}]} | (scrape or {})
        config = {
            # A scrape may take no longer than its interval.
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [job_config],
            "rule_files": [str(_write(directory / "rules.json", rules))] if rules else [],
        }
        if alertmanager:
            config["alerting"] = {
                "alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]
            }
        super().__init__("prometheus", directory, config, f"--storage.tsdb.path={directory / 'prometheus'}")

    def api(self, path: str, **fields: Any) -> Any:
        reply = self.get(f"/api/v1/{path}", **fields).json()
        if reply["status"] != "success":
            raise ValueError(f"{path} {fields}: {reply['error']}")
        return reply["data"]

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        result = self.api("query", query=expression)["result"]
        return [(sample["metric"], float(sample["value"][1])) for sample in result]


def _write(path: Path, content: dict) -> Path:
    path.write_text(json.dumps(content))  # JSON is YAML.
    return path
