"""Servers that do not stop sending."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Self

from tests.rig import replies

_STREAM = replies.event_stream(replies.chat("model")[1]).body
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(_STREAM), _STREAM)
_CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
# What is sent first, and what is then sent for ever.
FLOODS = {
    "replies after its answer": (REPLY, REPLY),
    "interim replies": (b"", b"HTTP/1.1 103 Early Hints\r\n\r\n"),
    "blank lines before its answer": (b"", b"\r\n"),
    "blank lines after its answer": (REPLY, b"\r\n"),
    "chunks of one byte": (_CHUNKED, b"1\r\nx\r\n"),
    "an endless chunk extension": (_CHUNKED + b"1;", b"x"),
}


class Flood(ThreadingTCPServer):
    daemon_threads, block_on_close = True, False

    def __init__(self, name: str):
        first, repeated = FLOODS[name]
        # For each connection that the client has closed, the bytes that were sent on it.
        self.sent: list[int] = []

        class Handler(BaseRequestHandler):
            def handle(handler) -> None:
                peer, total = handler.request, 0
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
                with suppress(OSError):
                    peer.recv(1 << 16)
                    peer.sendall(first)
                    while True:
                        peer.sendall(block := repeated * (65536 // len(repeated)))
                        total += len(block)
                self.sent.append(total)

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
