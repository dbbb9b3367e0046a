"""One nginx as every gateway, and one as every engine. They cost little, and the log counts requests."""

import json
import os
import signal
import socket
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from tests.rig import Authority, replies, wait_for
from tests.rig.ports import free_port
from tests.rig.process import Process
from tests.rig.tools import tool

# Only root can act on `user`, and it needs one that exists.
CONFIG = r"""
daemon off; master_process off; user root; pid nginx.pid; error_log stderr; worker_rlimit_nofile 20000;
events {{ worker_connections 20000; }}
http {{
  map "$uri $http_x_gateway_model_name $host" $service {{
    ~(\w+-\d+)/(?:models/)?(model-\d+) $1/$2;
    ~(model-\d+)-kserve-workload-svc\.(\w+-\d+) $2/$1;
  }}
  # nginx does not read the body, but only a request for text has 200 bytes or more.
  map $content_length $stream {{ ~^2..$ '{text}'; default '{token}'; }}
  log_format times '$msec $service'; access_log access.log times buffer=64k flush=100ms;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen {http} backlog=4096; listen {https} ssl backlog=4096;
    ssl_certificate ../server.pem; ssl_certificate_key ../server.pem;
    set $fault "";
    if (-f {directory}/some) {{ set $fault $service; }}
    if (-f {directory}/all) {{ set $fault hang-; }}
    if ($fault ~ ^hang-) {{ rewrite ^ /hang last; }}
    if ($fault ~ ^error-) {{ return 503 'no healthy upstream'; }}
    location = /hang {{ proxy_pass http://{silent}; }}
    location = /metrics {{ access_log off; root {directory}; }}
    location ~ /v1/models$ {{ default_type application/json; return 200 '{models}'; }}
    location ~ /completions$ {{ default_type text/event-stream; return 200 $stream; }}
  }}
}}
"""


def _metrics_page() -> str:
    """vLLM 0.32 writes 49 kB in 600 lines, most of them buckets."""
    bucket = 'vllm:request_decode_time_seconds_bucket{{engine="0",le="{}.0",model_name="m"}} 10.0\n'
    return "".join(map(bucket.format, range(600))) + replies.request_counters(9000, invalid=5)


class Nginx:
    def __init__(self, stack: ExitStack, directory: Path):
        directory.mkdir()
        self._directory = directory
        self.addresses = {scheme: f"127.0.0.1:{free_port()}" for scheme in ("http", "https")}
        (directory / "metrics").write_text(_metrics_page())
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        (directory / "nginx.conf").write_text(
            CONFIG.format(
                **self.addresses,
                directory=directory,
                silent=f"127.0.0.1:{silent.getsockname()[1]}",
                models=json.dumps({"data": [{"id": "model"}]}),
                token=replies.event_stream(replies.chat("model")[1]).text,
                text=replies.event_stream(replies.chat("model", replies.WORDS)[1]).text,
            )
        )
        self._nginx = nginx = Process(
            [tool("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"], directory / "log"
        )
        stack.callback(nginx.kill)
        wait_for(lambda: nginx.require_running() or (directory / "nginx.pid").exists())

    def break_some(self) -> None:
        """It hangs for namespaces that start with hang-, and fails for those with error-."""
        (self._directory / "some").touch()

    def hang_all(self) -> None:
        """It still takes connections and requests."""
        (self._directory / "all").touch()

    def freeze(self) -> None:
        os.kill(self._nginx.pid, signal.SIGSTOP)

    def mend(self) -> None:
        os.kill(self._nginx.pid, signal.SIGCONT)
        for flag in ("some", "all"):
            (self._directory / flag).unlink(missing_ok=True)

    def requests(self, start: float, end: float) -> dict[str, list[float]]:
        """When each namespace/name was answered."""
        times = defaultdict(list)
        for line in (self._directory / "access.log").read_text().split("\n")[:-1]:
            at, _, service = line.partition(" ")
            if start <= float(at) < end:
                times[service].append(float(at))
        return times


class Gateway(Nginx):
    def __init__(self, stack: ExitStack, directory: Path):
        authority = Authority(directory / "nginx")
        certificate = authority.issue("*.example.com", "*.ingress.svc.cluster.local", "127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(directory / "nginx/server.pem")
        self.ca_file = authority.ca_file
        super().__init__(stack, directory / "nginx/gateway")
        self.engines = Nginx(stack, directory / "nginx/engines")

    @property
    def settings(self) -> dict:
        ports = {
            443: self.addresses["https"],
            8000: self.engines.addresses["http"],
            "*": self.addresses["http"],
        }
        rules = [{"from": f"*:{port}", "to": address} for port, address in ports.items()]
        return {"quick": False, "probe": {"connectTo": rules, "caFile": self.ca_file}}
