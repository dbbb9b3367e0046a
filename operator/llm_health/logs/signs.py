"""The words by which a line shows that a process is failing, or that it goes on."""

import re

MANAGER_ENDED = re.compile(
    r"(?i)(error|problem|unable to|failed to) (start|run)(n?ing)? (the )?(controller )?manager"
)
EXCEPTION = re.compile(r"(?:[\w.]{1,200}(?:Error|Exception)|Exception)(?:: |$)")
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
    r"|(?:Killed|Aborted|Segmentation fault|Illegal instruction|Bus error)(?: \(core dumped\))?$"
    r"|\S{1,200}: (?:line \d+: )?.{0,200}"
    r"(?:command not found|Killed|core dumped|Segmentation fault|No space left on device)"
)
DEATH = re.compile(
    r"(?:EngineCore|WorkerProc|\w{0,40}(?:Scheduler|Manager|Controller|Worker\w{0,20})|Scheduler)"
    r" (?:failed to start|encountered a fatal error|hit an exception)"
    r"|(?:Engine core|Worker) proc \S+ died|AsyncLLM output_handler failed|Received sigquit"
    r"|SIGQUIT received|Application startup failed"
)
# These say that the process ends, and why.
DEATH_WITH_CAUSE = re.compile(
    r"(?:\w+ )?[Ww]atchdog timeout|Rank \d+ scheduler is dead|.{0,120}Watchdog caught collective"
)
SERVING = re.compile(r'startup complete|fired up|throughput|(?:Decode|Prefill) batch|HTTP/[\d.]+" [234]')
# Of a log's last line, in no known format or with no sign that it is fatal.
SOUNDS_FATAL = re.compile(r"(?i)\b(?:error|fatal|failed|cannot|unable to|already in use|denied)\b")
# Python's warnings, what Go's HTTP server says of one connection, kubectl's own complaints, and what
# Knative's proxy says while a model loads.
NOISE = re.compile(
    r"Warning|WARN| http2?: "
    r"|^(?:Request log error|Error from server|unable to retrieve|error: |aggressive probe)"
)
COULD_NOT_START = re.compile(r"(?i)(?:failed|unable) to (?:start|run|listen|serve|load|init|set ?up)")
HARMLESS = re.compile(
    r"Exception (?:ignored|in thread|in callback|in ASGI)|\w+ exception was never retrieved"
)
# These only point at another error.
WRAPPER = re.compile(
    r"initialization failed(?!: )|EngineDeadError|[Ss]ee (?:the )?(?:root cause|stack trace)"
    r"|process failed to start|^(?:[\w.]+\.)?"
    r"(?:CancelledError|KeyboardInterrupt|SystemExit|EOFError|BrokenPipeError|ChildFailedError)"
)
WINDING_DOWN = re.compile(r'(?i)shut|clean|exit|terminat|finished|waiting for|abort|kill|dump|HTTP/[\d.]+" 5')
CUT_ERROR = re.compile(r'"err(?:or)?": ?"((?:[^"\\]|\\.)+)')
