"""The words by which a line shows that a process is failing, or that it goes on."""

import re

MANAGER_ENDED = re.compile(
    r"(?i)(error|problem|unable to|failed to) (start|run)(n?ing)? (the )?(controller )?manager"
)
EXCEPTION = re.compile(
    r"(?:[\w.]{1,200}(?:Error|Exception)|Exception)(?:: |$)|thread '.{0,80}' (?:\(\d+\) )?panicked at "
)
AFTER_FRAMES = re.compile(r"[A-Za-z_][\w.]{1,200}(?:: |$)")
ENDS_A_MESSAGE = re.compile(
    r"Traceback \(|During handling|The above exception|Process \S+:$|goroutine \d|[Uu]sage|\s+File "
    r"|\S+:\d+: \w*Warning|\[[-\w]+\] |\++ "
)
GO_PANIC = re.compile(r"panic: |fatal error: |SIG[A-Z]{3,4}: ")
GO_FRAME = re.compile(r"(?!runtime[./]|panic\()([^\s(]+(?:\(\*?[^\s()]+\)[^\s(]+)?)\(.*\)$")
# Written by a flag parser, a shell or a runtime, with no logger.
LAST_GASP = re.compile(
    r"(?:Error: )?(?:unknown (?:shorthand )?flag: |flag provided but not defined: "
    r"|invalid (?:argument|value) \")"
    r"|[\w.-]{1,64}(?: \w{1,20})?: error: |Fatal Python error: |terminate called |exec \S+: "
    r"|LLVM ERROR: |\*\*\* (?:SIG(?!TERM)[A-Z]+ received|stack smashing)|double free or |!+ Segfault"
    r"|(?:malloc|free)\(\): |\S{1,200}: \S{1,300}:\d+: .{0,500}Assertion .{0,300} failed"
    r"|(?:Killed|Aborted|Segmentation fault|Illegal instruction|Bus error)(?: \(core dumped\))?$"
    r"|\S{1,200}: (?:line \d+: )?.{0,200}"
    r"(?:command not found|Killed|core dumped|Segmentation fault|No space left on device)"
)
DEATH = re.compile(
    r"(?:EngineCore|WorkerProc|\w{0,40}(?:Scheduler|Manager|Controller|Worker\w{0,20})|Scheduler)"
    r" (?:failed to start|encountered a fatal error|hit an exception)"
    r"|(?:Engine core|(?:An? )?[Ww]orker|Process|Subprocess|The actor)\b.{0,80}\b(?:died|crashed|is dead)"
    r"|AsyncLLM output_handler failed|Received sigquit"
    r"|SIGQUIT received|Application startup failed"
)
# These say that the process ends, and why.
DEATH_WITH_CAUSE = re.compile(
    r"(?:\w+ )?[Ww]atchdog timeout|Rank \d+ scheduler is dead"
    r"|.{0,120}(?:Watchdog caught collective|Check failed: )"
)
SERVING = re.compile(r'startup complete|fired up|throughput|(?:Decode|Prefill) batch|HTTP/[\d.]+" [234]')
BEGINS_WORK = re.compile(r"Starting workers$|startup complete|fired up")
LOADING = re.compile(
    r"API server version|server_args=|Initializing an? .{0,10}LLM engine|Starting to load model"
    r"|Load weight begin"
)
WORKING = re.compile(r"(?i)\b(?:load|download|start|initiali[sz]|success|copying)")
SIGNAL = re.compile(
    r"KeyboardInterrupt\b|Shutting down|Terminated$|Received signal|Parent process exited"
    r"|[^'\"]{0,40}(?:SIGTERM received|(?:[Rr]eceived|[Cc]aught) (?:signal.)?(?:SIGTERM|15\b))"
)
# What only a model server's log has: its loggers' formats, its libraries and its paths.
OF_AN_ENGINE = re.compile(
    r"[A-Z]{4} \d\d-\d\d \d\d:|\d\d (?:[TDEP]P\d+ ?)+\]|\(\w+ pid=|/completions"
    r"|KV cache|fired up|server_args=|/mnt/models"
    r"|(?i:vllm|sglang|torch|cuda|nccl|triton|transformers|huggingface|safetensors|kserve|ggml)"
)
# Of a log's last line, in no known format or with no sign that it is fatal.
SOUNDS_FATAL = re.compile(
    r"(?i)error\b|\b(?:fatal|failed|fault|corrupted|cannot|unable to|already in use|denied|timed out"
    r"|no \w+ available)\b"
)
# Python's warnings, what Go's HTTP server says of one connection, kubectl's own complaints, and what
# Knative's proxy says while a model loads. NCCL has no level above WARN.
NOISE = re.compile(
    r"Warning|(?<!NCCL )WARN| http2?: "
    r"|^(?:Request log error|Error from server|unable to retrieve|error: |aggressive probe)"
)
COULD_NOT_START = re.compile(r"(?i)(?:failed|unable) to (?:start|run|listen|serve|load|init|set ?up)")
HARMLESS = re.compile(
    r"Exception (?:ignored|in thread|in callback|in ASGI)|\w+ exception was never retrieved"
)
# These only point at another error.
WRAPPER = re.compile(
    r"initialization failed|EngineDeadError|[Ss]ee (?:the )?(?:root cause|stack trace)"
    r"|process failed to start|^(?:[\w.]+\.)?"
    r"(?:CancelledError|KeyboardInterrupt|SystemExit|EOFError|BrokenPipeError|ChildFailedError)"
)
DID_NOT_START = re.compile(r"(?i)(?:initiali[sz]ation|startup) failed|failed to (?:start|initiali[sz]e)")
POINTER = re.compile(
    r"(?i)(?:please )?\b(?:see|check) [^.]*|Failed core proc.{0,200}?\}|due to an exception in[^.]*"
    r"|exiting|[.,:]"
)
WINDING_DOWN = re.compile(
    r"(?i)shut|clean|exit|terminat|finished server|waiting for|abort|kill|dump|stopp|clos(?:ing|ed)|destroy"
    r'|releas|tear|HTTP/[\d.]+" 5'
)
WAITING = re.compile(
    r"(?i)(?<!requests )waiting (?:for|on|until|to) "
    r"(?!the next|(?:new )?(?:work|request|connection|event)s?\b)"
    r"|still waiting|waiting\.\.|not ready yet|retrying|will retry|No available shared memory broadcast block"
)
# A process that waits or fails still answers the kubelet and Prometheus, and logs that it does nothing.
IDLING = re.compile(r'"GET /|generation throughput: 0\.0 ')
REFUSED_REQUEST = re.compile(r'"POST \S+ HTTP/[\d.]+" 4')
FAILED_REQUEST = re.compile(r'"POST \S+ HTTP/[\d.]+" 5')
# An engine's words, the picker's and the payload processor's, and what Go says when a client leaves.
CLIENTS_MISTAKE = re.compile(
    r"Error in preprocessing prompt|Error with model|maximum context length|(?:VLLM|Request)ValidationError"
    r"|inference error: (?:BadRequest|NotFound)|Error parsing request|disconnected from the client"
)
HARMS_NO_REQUEST = re.compile(
    r"(?i)\bmetric.{0,200}not found|\b(?:skipp(?:ing|ed)|ignor(?:e|ing)|continuing)\b(?!.{0,6} request)"
    r"|assigning score|context canceled|TLS handshake error|object has been modified"
    r"|trace error|export (?:span|trace)|traces export"
)
CUT_ERROR = re.compile(r'"err(?:or)?": ?"((?:[^"\\]|\\.)+)')


def may_be_a_wait(said: str) -> bool:
    """Far quicker than WAITING, which few lines match."""
    return "aiting " in said or "aiting." in said or "etry" in said or " yet" in said or "broadcast" in said
