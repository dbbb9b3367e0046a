"""Logs of processes that fail, and of some that only seem to.

Those of vLLM 0.32, the picker and the storage initializer follow, line by line, what the real programs wrote
when started wrongly. SGLang's, and the errors that need a GPU, follow public bug reports.
"""

from tests.logs.samples import log, plain

FRAMES = ['  File "/app/engine.py", line 10, in start', "    return load(config)", "           ^^^^^^^^^^^^"]
KV_CACHE = (
    "ValueError: To serve at least one request with the model's max seq len (100000), (2.15 GiB KV cache is"
    " needed, which is larger than the available KV cache memory (1.0 GiB)."
)
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
NCCL = "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:3356, unhandled system error"
WRAPPER = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"


def lines(*parts):
    return "".join(f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else part))


def traceback(*error, depth=1):
    return ["Traceback (most recent call last):", *FRAMES * depth, *error]


def vllm(level, *said, process="EngineCore"):
    return [f"({process} pid=7) {level} 09-21 14:13:20 [core.py:15] {line}" for line in said]


def engine_fails(*error):
    return lines(
        vllm("INFO", "Starting to load model /mnt/models..."),
        vllm("ERROR", "EngineCore failed to start.", *traceback(*error)),
        vllm(
            "ERROR", "Worker proc VllmWorker-0 died unexpectedly (exit code: None), shutting down executor."
        ),
        vllm("INFO", "[shutdown] Executor: waiting for worker exit count=1"),
        traceback(WRAPPER, depth=30),
        "/lib/resource_tracker.py:279: UserWarning: resource_tracker: There appear to be 1 leaked objects",
    )


def initializer(level, said):
    return f"2026-09-21 14:13:20.480 1 storage.initializer {level} [storage.py:download():331] {said}"


def download_fails(*said):
    blamed = "Storage initialization failed: HuggingFace authentication failed. Set HF_TOKEN"
    return lines(
        initializer("INFO", "Copying contents of hf://example/chat to local"),
        initializer("ERROR", said[0]),
        said[1:],
        initializer("ERROR", blamed),
    )


def refused_watch(*seconds):
    error = (
        'failed to list *v1.Pod: pods is forbidden: User "system:serviceaccount:llm:chat-epp-sa" cannot list'
        ' resource "pods" in API group "" in the namespace "llm"'
    )
    return log(plain("Failed to watch", error, at=second) for second in seconds)


SERVING = lines(
    "INFO:     Application startup complete.", 'INFO:     192.0.2.9:4 - "GET /health HTTP/1.1" 200 OK'
)
BAD_REQUEST = vllm("ERROR", "Error in preprocessing prompt inputs", *traceback("ValueError: too long"))
STATISTICS = vllm("INFO", "Avg prompt throughput: 0.0 tokens/s, Running: 0 reqs, Waiting: 0 reqs")
PICKER_STARTS = log([plain("GIE build", logger="setup")])
NO_PLUGIN = "configuration validation failed: plugin type 'team-scorer' is not registered"
PANIC = lines(
    "panic: assignment to entry in nil map",
    "",
    "goroutine 88 [running]:",
    "example.com/ipp/handlers.(*Server).Process(0x0)",
    "\t/src/handlers/server.go:1 +0x1",
)

# name: the log, its layer, what is quoted, and words of the next step
FAILING = {
    "a known cause before a long backtrace": (
        lines("CUDA error: out of memory", ["/app/libggml.so(+0x111b)"] * 12),
        "engine",
        "CUDA error: out of memory",
        "larger GPUs",
    ),
    "Knative's fatal level": (
        '{"severity":"EMERGENCY","message":"No port is free"}\n',
        "unknown",
        "No port",
        "",
    ),
    "kv cache": (engine_fails(KV_CACHE), "engine", "2.15 GiB KV cache is needed", "Lower --max-model-len"),
    "gpu memory": (engine_fails(OUT_OF_MEMORY), "engine", "Tried to allocate", "larger GPUs"),
    "nccl": (engine_fails(NCCL), "engine", "unhandled system error", "/dev/shm"),
    "nccl after another rank's error": (
        engine_fails("KeyError: 'lm_head'") + engine_fails(NCCL),
        "engine",
        "KeyError: 'lm_head'",
        "",
    ),
    "a chain": (
        engine_fails(
            "example.Odd: inner", "", "The above exception was the direct cause", *traceback("OSError: x")
        ),
        "engine",
        "example.Odd: inner.",
        "",
    ),
    "a message of several lines": (
        lines(traceback("pydantic.ValidationError: 1 validation error", "  Value error, no such dtype")),
        "unknown",
        "1 validation error Value error, no such dtype",
        "",
    ),
    "an empty volume": (
        lines(traceback("hub.HFValidationError: Repo id must be in the form 'repo_name': '/mnt/models'.")),
        "engine",
        "/mnt/models",
        "The model is not there",
    ),
    "killed": (
        SERVING
        + lines(
            vllm(
                "ERROR",
                "AsyncLLM output_handler failed.",
                *traceback("vllm.EngineDeadError: See stack trace"),
            ),
            "INFO:     Shutting down",
        ),
        "engine",
        "EngineDeadError",
        "OOMKilled",
    ),
    "a python flag": (
        lines("usage: vllm [-h]", "vllm: error: unrecognized arguments: --nope 1"),
        "engine",
        "--nope",
        "does not know that flag",
    ),
    "sglang": (
        lines(
            "[2026-09-21 14:13:20 TP0] Load weight begin.",
            "[2026-09-21 14:13:21 TP0] Scheduler hit an exception: Traceback (most recent call last):",
            FRAMES,
            "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
            "[2026-09-21 14:13:21] Received sigquit from a child process. It usually means the child failed.",
        ),
        "engine",
        "Not enough memory",
        "leave no GPU memory",
    ),
    "gated": (
        download_fails(
            "HuggingFace error for hf://example/chat: 401", "", "Cannot access gated repo for url"
        ),
        "workload",
        "Cannot access gated repo",
        "HF_TOKEN",
    ),
    "absent, though its last line blames the token": (
        download_fails("HuggingFace error for hf://example/chat: 404", "", "Repository Not Found for url"),
        "workload",
        "Repository Not Found",
        "The model is not there",
    ),
    "a full disk": (
        lines(initializer("ERROR", "Unexpected error: [Errno 28] No space left on device")),
        "workload",
        "Errno 28",
        "The disk is full",
    ),
    "a plugin": (
        PICKER_STARTS + log([plain("Failed to parse configuration", NO_PLUGIN, logger="setup")]),
        "endpoint-picker",
        "'team-scorer' is not registered",
        "does not have that plugin",
    ),
    "a go flag": (
        PICKER_STARTS + lines("Usage of /epp:", ["      --pool-name string"] * 9, "unknown flag: --nope"),
        "endpoint-picker",
        "--nope",
        "does not know that flag",
    ),
    "a refused watch": (
        refused_watch(1, 3, 9, 40),
        "endpoint-picker",
        "may not watch pods",
        "Grant its account",
    ),
    "a panic": (PANIC, "controller", "nil map, in example.com/ipp/handlers.(*Server).Process", "a bug"),
    "a crash long after a client's error": (
        SERVING
        + lines(BAD_REQUEST)
        + engine_fails("RuntimeError: CUDA error: an illegal memory access").replace("14:13", "14:33"),
        "engine",
        "illegal memory access",
        "Xid",
    ),
    "a crash after an error that was tried again": (
        lines(
            vllm("ERROR", "Error retrieving safetensors: Repo id must be in the form, retrying"),
            traceback("ValueError: 14 heads"),
        ),
        "engine",
        "14 heads",
        "",
    ),
    "nccl's watchdog": (
        SERVING
        + lines(
            "[rank0]:[E921 14:13:20.123456789 ProcessGroupNCCL.cpp:632] [Rank 0]"
            " Watchdog caught collective operation timeout"
        ),
        "engine",
        "collective operation timeout",
        "NCCL",
    ),
    "sglang's watchdog": (
        lines(
            "[2026-09-21 14:13:20 TP0] Watchdog timeout (300)",
            "[2026-09-21 14:13:25] SIGQUIT received. signum=None",
        ),
        "engine",
        "Watchdog timeout",
        "",
    ),
    "a signal": (
        SERVING + lines(STATISTICS, "Illegal instruction (core dumped)"),
        "engine",
        "Illegal instruction",
        "",
    ),
    "vllm in JSON": (
        log(
            [
                plain("EngineCore failed to start.")
                | {"level": "ERROR", "exc_info": lines(traceback(OUT_OF_MEMORY))}
            ]
        ),
        "engine",
        "CUDA out of memory",
        "larger GPUs",
    ),
    "a last line in no format": (
        PICKER_STARTS + lines("listen tcp :9002: address already in use"),
        "endpoint-picker",
        ":9002",
        "",
    ),
    "a last error": (
        PICKER_STARTS + log([plain("failed to start proxy", "no port")]),
        "endpoint-picker",
        "no port",
        "",
    ),
    "klog's fatal": (
        lines("F0921 14:13:20.000000  1 main.go:9] no certificate"),
        "unknown",
        "no certificate",
        "",
    ),
}

KNATIVE = '{"severity":"INFO","timestamp":"2026-09-21T14:13:20.7Z","message":"Unable to read vcs.revision"}\n'
HEALTHY = {
    "Knative's proxy": KNATIVE,
    "Knative's proxy while the model loads": KNATIVE
    + lines("aggressive probe error (failed 200 times): connection refused", "context deadline exceeded"),
    "an error long before the end, in no known format": lines("failed to detect a host", ["compacted"] * 9),
    "a bad request": SERVING
    + lines(BAD_REQUEST, 'INFO:     192.0.2.9:4 - "POST / HTTP/1.1" 400 Bad Request'),
    "one request's exception": SERVING
    + lines("ERROR:    Exception in ASGI application", traceback("KeyError: 1")),
    "a bad request, with no access log": lines(BAD_REQUEST, STATISTICS),
    "a bad request as the last line": lines(STATISTICS, BAD_REQUEST),
    "a thread's chain": SERVING
    + lines(
        "Exception in thread a:",
        traceback("OSError: a"),
        "During handling of the above",
        traceback("OSError: b"),
    ),
    "an error that it goes on from": log([plain("failed to load a file", "gone"), plain("Pod added")]),
    "a dropped connection": PICKER_STARTS + lines("2026/09/21 14:13:20 http: TLS handshake error: EOF"),
    "a log that kubectl could not get": lines(
        "Request log error: the server could not find the requested resource"
    ),
    "an optional import": lines(vllm("WARNING", "Failed to import", *traceback("ImportError: triton"))),
    "an error while it goes on loading": lines(traceback("ImportError: x"), vllm("INFO", "Loading weights")),
    "a stop": SERVING
    + lines(
        "INFO:     Shutting down",
        vllm("ERROR", "Engine core proc EngineCore_DP0 died unexpectedly, shutting down client."),
        traceback("asyncio.exceptions.CancelledError"),
    ),
    "a prompt that quotes a crash": SERVING
    + lines(vllm("INFO", f"Received request 1: prompt='{OUT_OF_MEMORY}'")),
    "a download that is tried again": lines(
        initializer("ERROR", "timed out"), initializer("INFO", "Successfully copied")
    ),
    "a watch that is granted": refused_watch(1, 3, 9) + log([plain("Starting workers", at=12)]),
    "a watch that is no longer refused": refused_watch(1, 3, 9) + log([plain("Pod added", at=600)]),
    "a set-up error that it survives": log(
        [plain("Failed to build eviction", "off", logger="setup"), plain("Starting workers", at=1)]
    ),
}


def at(second, level, *said):
    return [f"{level} 09-21 14:{second // 60:02}:{second % 60:02} [core.py:15] {line}" for line in said]


def answered(status, path="POST /v1/chat/completions"):
    return f'INFO:     192.0.2.9:4 - "{path} HTTP/1.1" {status} Whatever'


def requests(error, status, seconds=(0, 40, 95)):
    return lines(*([*at(second, "ERROR", *error), answered(status)] for second in seconds))


def waits(said="Waiting for 2 of 4 workers to join", seconds=(0, 60, 120, 180), between=()):
    return lines(*([*at(second, "INFO", said), *between] for second in seconds))


def go_errors(message, error, seconds=(5, 30, 70)):
    return PICKER_STARTS + log(plain(message, error, at=second) for second in seconds)


HANDSHAKE = ["Handshake with 11 failed", *traceback("RuntimeError: engine ID mismatch")]
LOADS = at(0, "INFO", "vLLM API server version 0.9.0", "Starting to load model example/chat...")
FAILING |= {
    "a wait": (waits(), "engine", "has waited for 3m", "2 of 4 workers"),
    "a wait between health checks": (
        waits(between=[answered(503, "GET /health"), "(autoscaler) Tip: use ray status"]),
        "engine",
        "has waited for 3m",
        "",
    ),
    "a Go program's wait": (
        PICKER_STARTS + log(plain("Waiting for the pool to sync", at=60 * n) for n in range(6)),
        "endpoint-picker",
        "has waited for 5m",
        "pool to sync",
    ),
    "an abort in native code": (
        lines(
            STATISTICS,
            "[rank1]:[E ProcessGroupNCCL.cpp:13] [Rank 1] Heartbeat monitor timed out!",
            "[rank1]:[F ProcessGroupNCCL.cpp:11] [Rank 1] The watchdog got stuck",
            vllm("INFO", "Stopping the workers", "Saved a profile"),
        ),
        "engine",
        "Heartbeat monitor timed out",
        "The watchdog got stuck",
    ),
    "a failed check in glog's format": (
        lines(STATISTICS, "F0921 14:13:20.123456  88 pool.cc:12] Check failed: size > 0", STATISTICS),
        "engine",
        "Check failed: size > 0",
        "",
    ),
    "a worker that died": (
        lines(
            STATISTICS,
            vllm("ERROR", "Worker Shard pid 88 died, exit code: -6"),
            vllm("INFO", "Killing workers"),
        ),
        "engine",
        "exit code: -6",
        "The cause is not in this log",
    ),
    "an error on each request": (
        SERVING + requests(HANDSHAKE, 200),
        "engine",
        "3 times",
        "engine ID mismatch",
    ),
    "an exception on each request": (
        SERVING
        + lines(
            STATISTICS,
            *[[answered(500), "ERROR:    Exception in ASGI application", *traceback("KeyError: 1")]] * 4,
        ),
        "engine",
        "4 times",
        "KeyError: 1",
    ),
    "SGLang's error on each request": (
        lines(f"[2026-09-21 14:13:2{n} TP0] Decode transfer failed for request rid='a{n}'" for n in range(3)),
        "engine",
        "3 times",
        "Decode transfer failed",
    ),
    "bare 500s": (SERVING + lines([answered(500)] * 5), "engine", "5 times", "500"),
    "a picker's error on each request": (
        go_errors("Failed to process request", "no pod is available"),
        "endpoint-picker",
        "3 times",
        "no pod is available",
    ),
    "stopped while it loads": (
        lines(LOADS, traceback("KeyboardInterrupt: terminated")),
        "engine",
        "A signal from outside",
        "startup probe",
    ),
    "SGLang stopped while it loads": (
        lines(
            "[2026-09-21 14:13:20 TP0] Load weight begin.", "[2026-09-21 14:15:20] SIGTERM received. Draining"
        ),
        "engine",
        "A signal from outside",
        "startup probe",
    ),
    "an error on each request, and then no request": (
        SERVING + requests(HANDSHAKE, 200) + lines([answered(200, "GET /health")] * 300),
        "engine",
        "3 times",
        "engine ID mismatch",
    ),
    "an error on each request, beside a scrape that is refused": (
        SERVING + lines(*([*at(n, "ERROR", *HANDSHAKE), answered(404, "GET /metrics")] for n in (0, 40, 95))),
        "engine",
        "3 times",
        "engine ID mismatch",
    ),
    "requests that are skipped": (
        SERVING
        + lines(*(at(9 * n, "ERROR", f"Transfer of req_{n}Xy failed. Skipping request") for n in range(3))),
        "engine",
        "3 times",
        "Skipping request",
    ),
    "clean-up in any words": (
        lines(LOADS, traceback(OUT_OF_MEMORY), at(9, "INFO", "Freeing GPU memory", "Removing /tmp/x")),
        "engine",
        "CUDA out of memory",
        "",
    ),
    "last words in no format, and clean-up": (
        lines(
            STATISTICS,
            "Memory access fault by GPU node-2",
            vllm("INFO", "Killing workers", "Saved a profile"),
        ),
        "engine",
        "Memory access fault",
        "",
    ),
    "a wait in two lines": (
        waits(seconds=range(0, 241, 60), between=["INFO:     Ray has 1 of 2 nodes"]),
        "engine",
        "has waited for 3m",
        "",
    ),
    "a wait, and clean-up": (
        waits() + lines(at(181, "INFO", "Cleaning up")),
        "engine",
        "has waited for 3m",
        "",
    ),
    "a wait for a download": (
        lines(initializer("INFO", "Still waiting...").replace(":13:", f":1{n}:") for n in range(4)),
        "workload",
        "The storage initializer has waited for 3m",
        "",
    ),
    "a signal by its number": (
        lines(LOADS, at(90, "INFO", "Caught signal 15, exiting")),
        "engine",
        "A signal from outside",
        "startup probe",
    ),
    "a program that we do not know": (
        lines(traceback("KeyError: 'db'")),
        "unknown",
        "The process failed",
        "db",
    ),
}
HEALTHY |= {
    "a short wait": waits(seconds=(0, 30, 60)),
    "a wait that ends": waits() + lines(at(200, "INFO", "Loading weights")),
    "a wait with a progress bar": waits(between=["Loading shards:  40% Completed | 2/5"]),
    "a wait between requests": waits(between=[answered(200)]),
    "a wait between steps": lines(
        *(at(60 * n, "INFO", "Waiting for rank 1", f"Shard {n} is in") for n in range(5))
    ),
    "an error in no format, and then warnings": lines(
        "failed to detect a host", vllm("WARNING", "Slow disk")
    ),
    "a pause in a loop": waits("Waiting for the next sync period"),
    "an error that much else follows": lines(traceback("ImportError: x"), vllm("INFO", *"abcdefgh")),
    "SGLang's prompts and lost clients": lines(
        f"[2026-09-21 14:13:2{n}] {said}"
        for n in range(4)
        for said in ("Receive: obj=Input(text='It failed')", "Error: Request is disconnected from the client")
    ),
    "a wait for work": waits("Waiting for new requests"),
    "a wait long ago": waits() + lines([answered(200, "GET /health")] * 50),
    "requests that are too long": SERVING + requests(traceback("ValueError: too long"), 400),
    "the same with no access log": SERVING + lines(BAD_REQUEST, STATISTICS) * 5,
    "errors that have ended": SERVING + requests(HANDSHAKE, 200) + lines([answered(200)] * 100),
    "rare errors": SERVING
    + lines(*(requests(HANDSHAKE, 200, [1200 * n]).splitlines() + [answered(200)] * 300 for n in range(3))),
    "one error on every rank": SERVING + lines(at(0, "ERROR", *HANDSHAKE) * 8, STATISTICS),
    "errors until it has started": requests(HANDSHAKE, 200) + SERVING,
    "an absent metric": go_errors("extractor failed", 'metric family "vllm:lora_requests_info" not found'),
    "advice that is logged as an error": log(
        plain("Istio's CRD is not present", at=second) | {"level": "error"} for second in range(9)
    ),
    "clients' mistakes": go_errors("Error handling request", "inference error: BadRequest - no model"),
    "Ctrl-C": SERVING + lines(traceback("KeyboardInterrupt")),
}
