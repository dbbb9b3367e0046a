"""A program that imports the product once, and then forks a ready `llm-health` for each request.

It reads a line of JSON and answers with one. tests/rig/forked.py is the other end.
"""

import ctypes
import gc
import importlib
import json
import os
import signal
import sys

from llm_health.cli.main import main

PR_SET_PDEATHSIG = 1
COMMANDS = ["app.operator", "cli.check", "cli.explain", "cli.logs", "cli.session", "report.journal"]


def serve() -> dict:
    """Returns only in a child, with the request that it was forked for."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            return request
        print(json.dumps(answer), flush=True)
    sys.exit()


def become(argv: list[str], env: dict[str, str], cwd: str, stdout: str, stderr: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate((stdout, stderr), start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv


if __name__ == "__main__":
    gc.disable()
    for name in COMMANDS:
        importlib.import_module(f"llm_health.{name}")
    # Or each child's first collection would touch, and so copy, every page that it shares with us.
    gc.freeze()
    gc.enable()
    become(**serve())
    main()
