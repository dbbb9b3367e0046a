"""Loopback ports that parallel tests do not take from each other."""

import socket
from collections import deque

MOST_RESERVED = 200  # Well under the usual limit of 1,024 open files.

_reserved: deque[socket.socket] = deque()


def free_port() -> int:
    """Reserve a port. It refuses connections until a server listens on it, and again after that stops.

    The socket stays bound and never listens. Linux then gives the port to nobody by chance, yet lets a
    server that sets SO_REUSEADDR, as Go's and asyncio's do, bind it by number.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    if len(_reserved) > MOST_RESERVED:
        _reserved.popleft().close()
    return holder.getsockname()[1]
