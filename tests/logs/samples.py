"""One story, told in each format that controllers log in."""

import itertools
import json
from datetime import UTC, datetime

START = 1_790_000_000
TERMINATING = (
    'failed to create Service: services "chat" is forbidden: unable to create new content in namespace llm'
    " because it is being terminated"
)
STACK = "example.com/controller.(*Controller).reconcileHandler\n\t/src/controller.go:329"

_passes = itertools.count(1)


def entry(message, error=None, *, name="chat", at=0, reconcile=None, controller="llminferenceservice"):
    fields = {
        "controller": controller,
        "controllerGroup": "serving.kserve.io",
        "controllerKind": "LLMInferenceService",
        "LLMInferenceService": {"name": name, "namespace": "llm"},
        "namespace": "llm",
        "name": name,
        "reconcileID": reconcile or f"pass-{next(_passes)}",
    }
    return plain(message, error, at=at, **fields)


def plain(message, error=None, *, at=0, **fields):
    return {"level": "error" if error else "info", "ts": START + at, "msg": message} | (
        fields | ({"error": error} if error else {})
    )


def failures(error, count=3, at=0, **options):
    return [entry("Reconciler error", error, at=at + second, **options) for second in range(count)]


def success(at, **options):
    return entry("Successfully reconciled LLMInferenceService", at=at, **options)


def _time(record, pattern="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(record["ts"], UTC).strftime(pattern)


def _fields(record):
    return {key: value for key, value in record.items() if key not in ("level", "ts", "msg")}


def zap_epoch(record):
    stack = {"stacktrace": STACK} if "error" in record else {}
    return json.dumps(record | stack, separators=(",", ":"))


def zap_rfc3339(record):
    return zap_epoch(record | {"ts": _time(record)})


def zap_milliseconds(record):
    return zap_epoch(record | {"ts": record["ts"] * 1000.0})


def zap_console(record, time=None):
    columns = [time or _time(record), record["level"].upper(), "manager", record["msg"]]
    # Controllers reuse `name` for the child that they work on.
    context = json.dumps(_fields(record)).replace(', "reconcileID"', ', "name": "a-child", "reconcileID"')
    return "\t".join([*columns, context]) + (f"\n{STACK}" if "error" in record else "")


def zap_console_epoch(record):
    return zap_console(record, f"{record['ts']:.9e}")


def klog(record, fold=False):
    def pair(key, value):
        if key == "error":
            return f"err=<\n\t{value}\n >" if fold else f"err={json.dumps(value)}"
        named = f"{value['namespace']}/{value['name']}" if isinstance(value, dict) else value
        return f"{key}={json.dumps(named)}"

    pairs = sorted(_fields(record).items(), key=lambda item: item[0] != "error")
    head = f"{record['level'][0].upper()}{_time(record, '%m%d %H:%M:%S')}.000000       1 controller.go:329]"
    return " ".join([head, json.dumps(record["msg"]), *itertools.starmap(pair, pairs)])


def klog_folded(record):
    return klog(record, fold=True)


FORMATS = [zap_epoch, zap_rfc3339, zap_milliseconds, zap_console, zap_console_epoch, klog, klog_folded]


def log(records, write=zap_epoch):
    return "".join(f"{write(record)}\n" for record in records)
