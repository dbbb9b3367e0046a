"""What one reply means. Pure: a request and its reply in, an attempt out."""

import re
from bisect import bisect_left
from http import HTTPStatus
from urllib.parse import urlsplit

from llm_health.kinds.fields import dig
from llm_health.model.dialects import SERVER_READY, Dialect
from llm_health.model.findings import Layer, Reason
from llm_health.model.probing import Attempt, Outcome
from llm_health.model.signatures import FAILURES, Sign, sign_of
from llm_health.model.target import Task
from llm_health.probes.corruption import judge_text
from llm_health.probes.output import error_of, listed_models, parse_json, read_output
from llm_health.probes.transport import MAX_REPLY_BYTES, End, Reply, Request
from llm_health.text import printable, span

# The gateway adds a provider's key, so we cannot know it when it is echoed.
_MAY_BE_A_KEY = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{20,}[\w+/=-]*")
# Envoy adds this header to a reply that it has only passed on.
_PASSED_ON = "x-envoy-upstream-service-time"
_QUOTED = 140
# This much of a token counts as an echo of it: servers cut a token short, and escape some of its characters.
_TOKEN_PART = 8
_NOT_READY = Attempt(
    Outcome.FAILED, Reason.ROUTE_ERROR, "says that the model is not ready", layer=Layer.ENGINE
)
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}


def complaint(reply: Reply) -> str:
    """The start of the body, to match words in. It is never shown."""
    return reply.body[:2000].decode(errors="replace").lower()


def judge(
    request: Request, reply: Reply, dialect: Dialect, external: bool = False, asked: bool = False
) -> Attempt:
    """`asked` says that the request held a question, whose answer is to be judged too."""
    if not reply.status:
        return _no_answer(request, reply)
    sign = sign_of(reply.status, reply.headers, complaint(reply), external) if reply.status >= 300 else None
    if external and dialect.task is Task.MODELS and sign is not Sign.MESH_DENIES:
        return _keyless(request, reply, sign)
    if reply.status == 400 and request.method == "GET" and (attempt := _bad_get(request, reply, dialect)):
        return attempt
    # The processor gives a request its provider's path, and a provider may echo one that it does not have.
    echoed = external and reply.status == 404 and urlsplit(request.url).path.lower() in complaint(reply)
    if sign is Sign.NOT_PROCESSED or (echoed and not sign):
        # Its reply may also echo the key that it got.
        detail = f"reached the provider as we had sent it, and got {reply.status}"
        return _failed(Reason.ROUTE_ERROR, detail, Layer.GATEWAY, Sign.NOT_PROCESSED)
    if sign in FAILURES:
        return _failed(Reason.ROUTE_ERROR, _answered(request, reply), FAILURES[sign], sign)
    if reply.status >= 300:
        attempt = _provider_refusal(request, reply, sign) if external else None
        return (attempt or _refusal(request, reply, sign, external))._replace(sign=sign)
    if dialect.task is Task.MODELS:
        return _model_list(request, reply)
    if dialect.task is Task.READINESS:
        return _readiness(request, reply)
    return _generation(request, reply, dialect, external, asked)


def is_a_proxys_own(reply: Reply) -> bool:
    """A mesh's sidecar, ours or the pod's, answered in the place of a backend that the request never met."""
    # With 504 it did reach the backend, and gave up waiting.
    if reply.status < 400 or reply.status == 504 or parse_json(reply.body) is not None:
        return False
    unrelayed = reply.headers.get("server", "").endswith("envoy") and _PASSED_ON not in reply.headers
    sign = sign_of(reply.status, reply.headers, complaint(reply))
    return unrelayed or sign in (Sign.MESH_DENIES, Sign.NO_BACKEND, Sign.BACKEND_UNREACHED)


def _failed(reason: Reason, detail: str, layer: Layer | None = None, sign: Sign | None = None) -> Attempt:
    return Attempt(Outcome.FAILED, reason, detail, layer=layer, sign=sign)


def _bad_get(request: Request, reply: Reply, dialect: Dialect) -> Attempt | None:
    # So MLServer and Triton say no. For one model, Triton says the same of a name that it does not know.
    if not reply.body and dialect.asks_at == SERVER_READY:
        return _NOT_READY
    # A model server ignores the body of a GET, and writes its own refusals in JSON.
    if request.body and reply.body and parse_json(reply.body) is None:
        return Attempt(Outcome.INCONCLUSIVE, detail="met a proxy that takes no GET with a body")
    return None


def _quote(request: Request, said: str) -> str:
    """A direct probe goes around the gateway's auth, so nothing of its reply may reach an Event."""
    if request.direct or not said.strip():
        return ""
    if said.lstrip().startswith("<"):
        return " with an HTML page"
    if request.token:
        said = _without(request.token, said[:2000])
    return f': "{printable(_MAY_BE_A_KEY.sub("[redacted]", said[:2000]), _QUOTED)}"'


def _without(token: str, said: str) -> str:
    size = min(_TOKEN_PART, len(token))
    parts = {token[at : at + size] for at in range(len(token) - size + 1)}
    kept, hidden_until = [], -1
    for at, character in enumerate(said):
        if said[at : at + size] in parts:
            if at > hidden_until:
                kept.append("[redacted]")
            hidden_until = at + size
        elif at >= hidden_until:
            kept.append(character)
    return "".join(kept)


def _answered(request: Request, reply: Reply) -> str:
    said = error_of(parse_json(reply.body)) or reply.body[:8192].decode(errors="replace")
    return f"answered {reply.status}{_PHRASES.get(reply.status, '')}{_quote(request, said)}"


def _no_answer(request: Request, reply: Reply) -> Attempt:
    if reply.end is End.TIMEOUT:
        return _failed(Reason.ROUTE_TIMEOUT, f"gave no answer within {span(request.timeout)}")
    if reply.end is End.BAD_CERTIFICATE:
        return _failed(
            Reason.TLS_INVALID, f"met a certificate that does not verify: {printable(reply.error)}"
        )
    if reply.end is End.UNKNOWN_ISSUER:
        detail = f"met a certificate from a CA that llm-health does not know: {printable(reply.error)}"
        return Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_UNTRUSTED, detail)
    if reply.end is End.BLOCKED:
        return Attempt(
            Outcome.INCONCLUSIVE, Reason.PROBE_BLOCKED, f"was not sent: {printable(reply.error, 400)}"
        )
    if reply.end is End.OUR_FAULT:
        return Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_IMPAIRED, f"proved nothing: {reply.error}")
    if reply.end is End.CUT:
        return _failed(Reason.ROUTE_ERROR, f"got no HTTP answer: {reply.error}")
    return _failed(Reason.ROUTE_UNREACHABLE, f"could not connect: {reply.error}")


def _keyless(request: Request, reply: Reply, sign: Sign | None) -> Attempt:
    """Providers answer in JSON, and the gateway itself does not."""
    is_json = parse_json(reply.body) is not None
    passed_on = reply.status < 300 or _PASSED_ON in reply.headers
    from_provider = passed_on or (is_json and "x-ext-auth-reason" not in reply.headers)
    if reply.status >= 500 and not is_json:
        return _not_json(request, reply, sign)._replace(from_provider=from_provider, sign=sign)
    return Attempt(Outcome.ANSWERED, detail=f"answered {reply.status}", from_provider=from_provider)


def _not_json(request: Request, reply: Reply, sign: Sign | None) -> Attempt:
    """For an external model, the backend that Envoy could not reach is the provider."""
    if reply.status >= 500 and _PASSED_ON in reply.headers and sign not in FAILURES:
        return _failed(Reason.PROVIDER_UNAVAILABLE, _answered(request, reply), Layer.PROVIDER)
    layer = None if sign is Sign.BACKEND_UNREACHED else FAILURES.get(sign, Layer.GATEWAY)
    return _failed(Reason.ROUTE_ERROR, _answered(request, reply), layer)


def _provider_refusal(request: Request, reply: Reply, sign: Sign | None) -> Attempt | None:
    if reply.status == 402 or sign is Sign.OUT_OF_CREDIT:
        detail = f"found the provider out of credit: it {_answered(request, reply)}"
        return _failed(Reason.PROVIDER_QUOTA_EXHAUSTED, detail, Layer.PROVIDER)
    if parse_json(reply.body) is None or "x-ext-auth-reason" in reply.headers:
        return None
    if sign is Sign.OUT_OF_TOKENS:
        return Attempt(Outcome.GENERATED, detail="generated", first_token=reply.arrivals[-1][1])
    if sign is Sign.UNKNOWN_MODEL:
        return _failed(Reason.MODEL_NOT_SERVED, _answered(request, reply), Layer.PROVIDER)
    if (reply.status in (401, 403) and request.token) or sign is Sign.BAD_PROVIDER_KEY:
        # Providers echo the key that they refuse, in shapes that no pattern can know.
        detail = f"passed the gateway, but the provider refuses its key ({reply.status})"
        return _failed(Reason.PROVIDER_UNAVAILABLE, detail, Layer.PROVIDER)
    if reply.status >= 500:
        detail = f"reached the provider, which {_answered(request, reply)}"
        return _failed(Reason.PROVIDER_UNAVAILABLE, detail, Layer.PROVIDER)
    return None


def _refusal(request: Request, reply: Reply, sign: Sign | None, external: bool) -> Attempt:
    if reply.status in (401, 403):
        # An auth filter answers in plain text, and vLLM's --api-key in JSON.
        layer = Layer.ENGINE if error_of(parse_json(reply.body)) == "Unauthorized" else None
        return Attempt(
            Outcome.INCONCLUSIVE, Reason.PROBE_UNAUTHORIZED, f"answered {reply.status}", layer=layer
        )
    detail = _answered(request, reply)
    if reply.status == 429:
        wait = reply.headers.get("Retry-After", "")[:6]
        return Attempt(
            Outcome.INCONCLUSIVE,
            Reason.PROBE_THROTTLED,
            detail,
            retry_after=int(wait) if wait.isdecimal() else 0,
        )
    if reply.status < 400:
        detail += ", and probes follow no redirect"
    if sign is Sign.UNKNOWN_MODEL:
        return _failed(Reason.MODEL_NOT_SERVED, detail, Layer.ENGINE)
    if external and parse_json(reply.body) is None:
        return _not_json(request, reply, sign)
    return _failed(Reason.ROUTE_ERROR, detail)


def _timed_out(request: Request, reply: Reply) -> Attempt:
    return _failed(
        Reason.ROUTE_TIMEOUT, f"answered {reply.status}, then gave no output within {span(request.timeout)}"
    )


def _model_list(request: Request, reply: Reply) -> Attempt:
    if listed_models(reply.body) is not None:
        return Attempt(Outcome.ANSWERED, detail="listed its models", first_token=reply.arrivals[-1][1])
    if reply.end is End.TIMEOUT:
        return _timed_out(request, reply)
    return _failed(Reason.ROUTE_BAD_RESPONSE, f"{_answered(request, reply)}, which is no model list")


def _readiness(request: Request, reply: Reply) -> Attempt:
    """Some servers answer with an empty body. TensorFlow Serving gives the state of each version."""
    said = parse_json(reply.body)
    versions = dig(said, "model_version_status")
    unloaded = isinstance(versions, list) and all(dig(each, "state") != "AVAILABLE" for each in versions)
    if unloaded or dig(said, "ready") in (False, "False", "false"):
        return _NOT_READY
    if reply.end is End.TIMEOUT:
        return _timed_out(request, reply)
    return Attempt(Outcome.ANSWERED, detail="says that it is ready")


def _unfinished(request: Request, reply: Reply) -> Attempt:
    if reply.end is End.TIMEOUT:
        detail = f"began to stream, but did not finish within {span(request.timeout)}"
        return _failed(Reason.ROUTE_TIMEOUT, detail)
    return _failed(Reason.ROUTE_BAD_RESPONSE, "began to stream, but the stream was cut before its end")


def _generation(request: Request, reply: Reply, dialect: Dialect, external: bool, asked: bool) -> Attempt:
    output = read_output(reply.body)
    if output.error:
        detail = f"answered {reply.status} with an error{_quote(request, output.error)}"
        sign = None if external else sign_of(reply.status, {}, output.error[:2000].lower())
        if sign in FAILURES:
            return _failed(Reason.ROUTE_BAD_RESPONSE, detail, FAILURES[sign], sign)
        return _failed(Reason.ROUTE_BAD_RESPONSE, detail, Layer.PROVIDER if external else None)
    if output.first_token_at is not None:
        # A server that ignores the token limit is still generating when we hang up.
        cut_by_us = output.overlong or reply.end in (End.TIMEOUT, End.TOO_LARGE)
        if not output.finished and not (cut_by_us and (asked or output.pieces > dialect.limit)):
            return _unfinished(request, reply)
        _, seconds = reply.arrivals[bisect_left(reply.arrivals, (output.first_token_at, 0))]
        took = reply.arrivals[-1][1] if asked else 0
        text = judge_text(output, reply.end is End.TIMEOUT and took < request.timeout / 2) if asked else None
        return Attempt(Outcome.GENERATED, detail="generated", first_token=seconds, text=text, took=took)
    if reply.end is End.TIMEOUT and not output.finished:
        return _timed_out(request, reply)
    if reply.end is End.TOO_LARGE:
        size = "over 1 MiB" if len(reply.body) == MAX_REPLY_BYTES else "an endless stream"
        return _failed(Reason.ROUTE_BAD_RESPONSE, f"answered {reply.status} with {size} and no output in it")
    if output.streamed or not reply.body:
        return _failed(Reason.ROUTE_BAD_RESPONSE, f"answered {reply.status} with an empty stream or body")
    return _failed(Reason.ROUTE_BAD_RESPONSE, f"{_answered(request, reply)}, but generated nothing")
