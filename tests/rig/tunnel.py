"""The API server's way to pods. Every connection ends on loopback, at the port that it asked for."""

import json
import secrets
import select
import socket
import socketserver
import tempfile
import threading
from contextlib import suppress
from pathlib import Path


class Tunnel(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, directory: Path):
        # A socket's path must be short, and a test's directory is not.
        self._path = Path(tempfile.gettempdir(), secrets.token_hex(4))
        super().__init__(str(self._path), _Connect)
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(self._path)}}}
        config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        (file := directory / "egress.json").write_text(json.dumps(config))
        self.flag = f"--egress-selector-config-file={file}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        self._path.unlink()


class _Connect(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        port = int(self.rfile.readline().split()[1].rpartition(b":")[2])
        while self.rfile.readline().strip():
            pass
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as pod:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {pod: self.connection, self.connection: pod}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
