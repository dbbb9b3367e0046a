"""blackbox_exporter, sending our request to our server at our rate."""

import json
import time
from pathlib import Path

import urllib3

from hack.bench.gateway import Gateway
from hack.bench.measure import cpu_seconds, each
from llm_health.model.dialects import Dialect
from llm_health.model.target import Task
from tests.rig import wait_for
from tests.rig.ports import free_port
from tests.rig.process import Process
from tests.rig.tools import tool


def cpu_per_request(gateway: Gateway, scheme: str, rate: float, directory: Path, seconds: int = 30) -> float:
    http = {
        "method": "POST",
        "headers": {"Content-Type": "application/json"},
        "body": Dialect(Task.CHAT).body("model", by_gateway=True).decode(),
        "preferred_ip_protocol": "ip4",
        "fail_if_body_not_matches_regexp": ["Hello"],
        "tls_config": {"ca_file": str(gateway.ca_file)},
    }
    config, listen = directory / "blackbox.yaml", f"127.0.0.1:{free_port()}"
    config.write_text(json.dumps({"modules": {"chat": {"prober": "http", "http": http}}}))
    command = [
        tool("blackbox_exporter"),
        f"--config.file={config}",
        f"--web.listen-address={listen}",
    ]
    exporter, pool = Process(command, directory / f"blackbox-{listen}.log"), urllib3.PoolManager(maxsize=8)
    target = f"{scheme}://{gateway.addresses[scheme]}/blackbox/v1/chat/completions"

    def probe(due: float = 0) -> None:
        time.sleep(max(0, due - time.monotonic()))
        page = pool.request("GET", f"http://{listen}/probe", fields={"module": "chat", "target": target})
        assert b"\nprobe_success 1" in page.data, page.data

    try:
        wait_for(lambda: "Listening on" in exporter.output())
        each(probe, [0] * 200)
        start, cpu, count = time.monotonic(), cpu_seconds(exporter.pid), int(rate * seconds)
        each(probe, (start + number / rate for number in range(count)))
        return (cpu_seconds(exporter.pid) - cpu) / count
    finally:
        exporter.kill()
