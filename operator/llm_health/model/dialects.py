"""The smallest request of each kind, and how to reword one that a server does not take."""

import json
import re
import secrets
from typing import Any, NamedTuple
from urllib.parse import quote

from llm_health.model.signatures import Sign
from llm_health.model.target import Task

PATHS = {
    Task.CHAT: "/chat/completions",
    Task.COMPLETION: "/completions",
    Task.EMBEDDING: "/embeddings",
    Task.RERANK: "/rerank",
    Task.MODELS: "/models",
    Task.MESSAGES: "/messages",
    Task.RESPONSES: "/responses",
}
SERVER_READY = "/v2/health/ready"
GETS = (Task.MODELS, Task.READINESS)
_NEXT_TASK = {Task.CHAT: Task.COMPLETION, Task.COMPLETION: Task.EMBEDDING, Task.EMBEDDING: Task.RERANK}
# The least that OpenAI's Responses API takes, and the hosts that copy it.
_TOKEN_FLOOR = 16
# The first token comes from the prefill, so it takes more to show that decoding works.
TEXT_TOKENS = 16
# Both end in the middle of a sentence, so that a base model goes on with it too.
_FIXED_QUESTION = "Tell me a story. Once upon a time, there was a little girl who"
_OTHER_QUESTION = "Why is the sky blue? The sky is blue because"

_WRONG_TASK_STATUSES = (400, 404, 405, 422, 501)
# These come with any status: 200 from older vLLM, 424 from TEI, 500 from llama.cpp.
_WRONG_TASK = re.compile(r"chat.template|does not support|logits computation|is not an embedding model")
_ABOUT_FORM = re.compile(r"unsupported|not supported|tokens|stream")
_LIMIT_TOO_LOW = re.compile(r">=|at least|minimum|greater than|too (small|low)|higher max|\b16\b")
# Each target keeps its latest request, and orjson would leave 4 KiB of buffer attached to it.
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Dialect(NamedTuple):
    task: Task
    stream: bool = True
    limit_key: str = "max_tokens"
    limit: int = 1
    # Text Embeddings Inference reranks at a path of its own, and has another word for the documents.
    tei: bool = False
    # For readiness, with {} for the model.
    asks_at: str = ""

    def path(self, prefix: str, model: str) -> str:
        if self.task is Task.READINESS:
            return self.asks_at.format(quote(model, safe=""))
        return (prefix.removesuffix("/v1") if self.tei else prefix) + PATHS[self.task]

    @property
    def method(self) -> str:
        return "GET" if self.task in GETS else "POST"

    @property
    def takes_questions(self) -> bool:
        """Unless it streams, a longer reply would hide the time to its first token."""
        return self.stream and self.task in (Task.CHAT, Task.COMPLETION)

    def body(self, model: str, by_gateway: bool, question: str = "") -> bytes | None:
        if self.task in GETS:
            # One release of the payload processor crashes on a request with no body, and nothing that we can
            # read shows whether a gateway has one. With no model in the body, it adds no provider's key.
            return b"{}" if by_gateway else None
        # The nonce comes first, so that routing by prefix cache does not send every probe to one pod.
        prompt = question or f"{secrets.token_hex(4)} ping"
        request: dict[str, Any] = {"model": model}
        match self.task:
            case Task.EMBEDDING:
                request["input"] = prompt
            case Task.RERANK:
                request |= {"query": prompt, "texts" if self.tei else "documents": ["pong"]}
            case Task.RESPONSES:
                request |= {"input": prompt, "max_output_tokens": _TOKEN_FLOOR, "store": False}
            case Task.COMPLETION:
                request |= {"prompt": prompt, self.limit_key: self.limit, "stream": self.stream}
            case _:
                messages = [{"role": "user", "content": prompt}]
                request |= {"messages": messages, self.limit_key: self.limit, "stream": self.stream}
        if question:
            request |= {
                self.limit_key: TEXT_TOKENS,
                "temperature": 0,
                "stream_options": {"include_usage": True},
            }
        return _to_json(request).encode()

    def reworded(self, status: int, complaint: str, sign: Sign | None) -> "Dialect | None":
        """The request that a refusal says that it wants."""
        if sign is Sign.WANTS_CHAT:
            return None if self.task is Task.CHAT else self._replace(task=Task.CHAT)
        # Older vLLM drops the chunk of a token that its reasoning parser swallows, such as <think>.
        swallowed = status == 200 and complaint.rstrip().endswith("data: [done]") and "error" not in complaint
        if swallowed and self.task is Task.CHAT and self.limit < _TOKEN_FLOOR:
            return self._replace(limit=_TOKEN_FLOOR)
        if self.task is Task.RERANK and status == 404 and not self.tei:
            return self._replace(tei=True)
        if status not in (400, 422):
            return None
        if self.limit < _TOKEN_FLOOR and "tokens" in complaint and _LIMIT_TOO_LOW.search(complaint):
            return self._replace(limit=_TOKEN_FLOOR)
        if self.limit_key == "max_tokens" and "max_completion_tokens" in complaint:
            return self._replace(limit_key="max_completion_tokens")
        if self.stream and re.search(r"\bstream(ing)?\b", complaint):
            return self._replace(stream=False)
        return None

    def next_task(self) -> "Dialect | None":
        return Dialect(_NEXT_TASK[self.task]) if self.task in _NEXT_TASK else None


def questions(fixed_first: bool) -> tuple[str, str]:
    """A model always gives the fixed one the same answer, so a change in that answer is no chance."""
    other = f"Question {secrets.token_hex(4)}. {_OTHER_QUESTION}"
    return (_FIXED_QUESTION, other) if fixed_first else (other, _FIXED_QUESTION)


def lacks_task(status: int, complaint: str) -> bool:
    """The engine's own word that it has no such API. A gateway's 404 is plain text."""
    no_such_path = status in (404, 405, 501) and complaint.lstrip().startswith("{")
    return no_such_path or bool(_WRONG_TASK.search(complaint))


def refuses_form(status: int, complaint: str, sign: Sign | None, by_provider: bool) -> bool:
    """A server's own word that it does not take this request. A proxy's 400 is no JSON, and is a fault."""
    is_bad = status in (400, 422) and complaint.lstrip().startswith(("{", "["))
    # A provider also answers 400 for an account that it has closed.
    is_bad &= not by_provider or status == 422 or bool(_ABOUT_FORM.search(complaint))
    return is_bad or sign in (Sign.BAD_FORM, Sign.WANTS_CHAT) or lacks_task(status, complaint)


def refuses_task(status: int, complaint: str) -> bool:
    """Only a refusal of the task moves on to the next. Any other failure is a fault, and must show as one."""
    return status in _WRONG_TASK_STATUSES or bool(_WRONG_TASK.search(complaint))
