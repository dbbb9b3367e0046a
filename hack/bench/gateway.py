"""nginx as every gateway and engine at once: it costs next to nothing, and its log counts the requests."""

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
CONFIG = """
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {{ worker_connections 16384; }}
http {{
  log_format times '$msec $uri'; access_log access.log times buffer=64k flush=100ms;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen {http} backlog=4096; listen {https} ssl backlog=4096;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    if (-f {directory}/broken) {{ rewrite ^/(hang|error)- /$1 last; }}
    location = /hang {{ proxy_pass http://{silent}; }}
    location = /error {{ return 503 'no healthy upstream'; }}
    location ~ /v1/models$ {{ default_type application/json; return 200 '{models}'; }}
    location ~ /completions$ {{ default_type text/event-stream; return 200 '{stream}'; }}
  }}
  server {{ listen {engine} backlog=4096; access_log off; location / {{ proxy_pass http://{silent}; }} }}
}}
"""


class Gateway:
    """Once broken, it hangs for namespaces that start with hang-, and fails for those with error-."""

    def __init__(self, stack: ExitStack, directory: Path):
        self._directory = directory = directory / "nginx"
        authority = Authority(directory)
        authority.issue().private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
        self.ca_file = authority.ca_file
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in ("http", "https", "engine")}
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        (directory / "nginx.conf").write_text(
            CONFIG.format(
                **self.addresses,
                directory=directory,
                silent=f"127.0.0.1:{silent.getsockname()[1]}",
                models=json.dumps({"data": [{"id": "model"}]}),
                stream=replies.event_stream(replies.chat("model")[1]).text,
            )
        )
        self._nginx = nginx = Process(
            [tool("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"], directory / "log"
        )
        stack.callback(nginx.kill)
        wait_for(lambda: nginx.require_running() or (directory / "nginx.pid").exists())

    @property
    def settings(self) -> dict:
        ports = {443: "https", 8000: "engine", "*": "http"}
        rules = [{"from": f"*:{port}", "to": self.addresses[name]} for port, name in ports.items()]
        return {"quick": False, "probe": {"connectTo": rules, "caFile": self.ca_file}}

    def set_broken(self, broken: bool) -> None:
        flag = self._directory / "broken"
        flag.touch() if broken else flag.unlink()

    def set_frozen(self, frozen: bool) -> None:
        os.kill(self._nginx.pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def requests(self, start: float, end: float) -> dict[str, list[float]]:
        """When each path was answered."""
        times = defaultdict(list)
        for line in (self._directory / "access.log").read_text().split("\n")[:-1]:
            at, _, path = line.partition(" ")
            if start <= float(at) < end:
                times[path].append(float(at))
        return times
