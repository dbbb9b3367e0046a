"""The log formats of vLLM, SGLang, uvicorn, KServe's storage initializer and the native code under them."""

import re
from typing import NamedTuple

from llm_health.logs.formats import TIME, latest_that_fits, moment

_LEVEL = "DEBUG|INFO|WARNING|ERROR|CRITICAL"
# What kubectl or the container runtime, vLLM's processes and torchrun put before each line.
_PREFIX = re.compile(
    rf"(?:(?P<stamp>{TIME})(?: std(?:out|err) [FP])?(?: |$))?"
    r"(?:\([\w -]{1,64} pid=\d+[^)]{0,64}\)(?: |$))?(?:\[rank\d+\]: ?)?"
)
_RECORD = re.compile(
    rf"""
      (?P<vllm>{_LEVEL})\ (?P<day>\d\d-\d\d)\ (?P<clock>\d\d:\d\d:\d\d)\S*\ \[?(?P<place>[^\]\ ]*)\]\ ?
    | (?P<uvicorn>{_LEVEL}):(?:[\w.]+:|\s+)
    | (?P<date>\d{{4}}-\d\d-\d\d\ [\d:]{{8}})[.,]\d+\ (?:\d+\ )?(?:-\ )?(?P<logger>[\w.]+\ )??(?:-\ )?
      (?:(?P<logging>{_LEVEL}):?\s+(?:\[[^\]\ ]*\]\ |-\ )?|(?<=trace\ ))
    | \[?(?P<native>[FEWI])(?:\d{{3,8}}\ [\d:.]+(?:\ +\d+)?)?
      \ (?P<source>[^\]\ ]+\.(?:cpp|cc|cu|hpp|h)):\d+\]\ ?
    | \[(?P<sglang>\d{{4}}-\d\d-\d\d\ [\d:]{{8}})[\w .,]{{0,40}}\](?:\ (?!\[[a-z]+\]\ )|$)
    """,
    re.VERBOSE,
)
_LETTERS = {"F": "CRITICAL", "E": "ERROR", "W": "WARNING", "I": "INFO"}


class Line(NamedTuple):
    text: str
    # None if it is no record: a traceback, the rest of a message, or anything else.
    level: str | None = None
    time: float | None = None
    # vLLM's file and line, which it repeats on each line of one message; or the logger's name.
    place: str = ""
    # The file of C++ or CUDA that wrote it.
    native: str = ""


def python_line(line: str, now: float) -> Line:
    prefix = _PREFIX.match(line)
    assert prefix
    found, stamp = _RECORD.match(line, prefix.end()), moment(prefix["stamp"]) if prefix["stamp"] else None
    if not found:
        return Line(line[prefix.end() :], time=stamp)
    if not stamp and found["day"]:
        stamp = latest_that_fits(found["day"], found["clock"], now)
    level = found["vllm"] or found["uvicorn"] or found["logging"] or _LETTERS.get(found["native"], "")
    time = stamp or moment(found["date"] or found["sglang"])
    place = found["place"] or found["logger"] or ""
    return Line(line[found.end() :], level.lower(), time, place, found["source"] or "")
