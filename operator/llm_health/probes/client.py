"""Asks one target for output through one endpoint, in the words that it takes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from llm_health.kinds.fields import dig
from llm_health.model.dialects import Dialect, lacks_task, refuses_form, refuses_task
from llm_health.model.findings import Layer, Reason
from llm_health.model.probing import (
    CORRUPT,
    MODEL,
    Attempt,
    Dial,
    Endpoint,
    EndpointClass,
    Hints,
    Outcome,
    OwnRequests,
    Plan,
    Text,
)
from llm_health.model.signatures import Sign
from llm_health.model.target import Target, Task
from llm_health.probes.credentials import Credentials
from llm_health.probes.judge import complaint, is_a_proxys_own, judge
from llm_health.probes.output import listed_models, parse_json
from llm_health.probes.transport import End, Reply, Request, Transport
from llm_health.settings import Probe
from llm_health.text import printable_name

# A lookup must not use up the time in which a hang is to be found.
_LOOKUP_TIMEOUT = 2
_CHAT, _LISTING = Dialect(Task.CHAT), Dialect(Task.MODELS)
_BAD_FORM = (400, 422)
_OF_A_FORM = (Reason.ROUTE_ERROR, Reason.ROUTE_BAD_RESPONSE)
# TensorFlow Serving, OpenVINO and older Triton answer 400 for what they do not have.
_NO_SUCH_PATH = (400, 404, 405)
_READINESS = ("", Task.READINESS)
_NO_TASK = "lists the model, which offers neither chat, completions, embeddings nor reranking"


class Tools(NamedTuple):
    settings: Probe
    transport: Transport
    credentials: Credentials


async def _as_planned(endpoint: Endpoint) -> Dial:
    return Dial(endpoint.dial)


class ModelClient(NamedTuple):
    tools: Tools
    target: Target
    plan: Plan
    # It writes down here what it learns.
    hints: Hints
    # Only a client that has this sends billed requests. It says whether one more is allowed.
    pay: Callable[[], Awaitable[bool]] | None = None
    anonymous: bool = False
    # Where an endpoint's Service leads.
    find_service: Callable[[Endpoint], Awaitable[Dial]] = _as_planned
    # With these it asks for text, and not for one token. The second confirms an answer that looks corrupt.
    questions: tuple[str, ...] = ()
    own_requests: OwnRequests | None = None

    @property
    def timeout(self) -> float:
        return self.target.options.timeout or self.tools.settings.timeout

    @property
    def model(self) -> str:
        listed = None if self.plan.model_is_certain else self.hints.model
        return self.target.options.model or listed or self.plan.model

    @property
    def _predictive(self) -> bool:
        chosen = self.target.options.task
        return (self.plan.predictive or self.hints.predictive) and chosen in (None, Task.MODELS)

    @property
    def _seeks_api(self) -> bool:
        return bool(self.plan.readiness) and self.hints.prefix is None

    @property
    def generates(self) -> bool:
        """Whether any of its requests runs the model."""
        return not self._predictive and self._fixed_task(None) is not Task.MODELS

    async def learn_model(self, endpoint: Endpoint) -> None:
        """A name in baseRefs beats the one in the spec, and older releases show it nowhere but here."""
        if self.hints.model or self.plan.model_is_certain or self.target.options.model or self._predictive:
            return
        if names := await self._served_names(endpoint):
            self.hints.model = self.plan.model if self.plan.model in names else names[0]

    async def _served_names(self, endpoint: Endpoint) -> list[str]:
        """The short ones first."""
        request, reply = await self._send(endpoint, _LISTING, self.model, False, self._quick_timeout)
        # An endpoint picker takes no GET with a body.
        if reply.status == 400 and endpoint.by_gateway and self.plan.service:
            return await self._served_names(self.plan.service)
        # The name shows in messages, so it must not be an echo of the token.
        names = [
            name
            for name in listed_models(reply.body) or ()
            if name.isprintable() and not (request.token and request.token[:64] in name)
        ]
        return sorted(names, key=lambda name: name.startswith("publishers/"))

    @property
    def _quick_timeout(self) -> float:
        return min(_LOOKUP_TIMEOUT, self.timeout)

    async def is_open(self, endpoint: Endpoint) -> bool:
        """Whether a client could use its address, by the cheapest request that its route takes."""
        dialect = Dialect(self._fixed_task(endpoint.task) or Task.MODELS) if endpoint.task else _LISTING
        _, reply = await self._send(endpoint, dialect, self.model, False, self._quick_timeout)
        return reply.status in (200, 401, 403)

    async def look_up(self, endpoint: Endpoint, path: str) -> Reply:
        """A quick GET of a page that is no part of the OpenAI API."""
        page = Dialect(Task.READINESS, asks_at=path)
        _, reply = await self._send(endpoint, page, self.model, endpoint.direct, self._quick_timeout)
        return reply

    async def dial(self, endpoint: Endpoint) -> Dial:
        return await self.find_service(endpoint) if endpoint.service else Dial(endpoint.dial)

    async def ask(self, endpoint: Endpoint, fresh: bool = False) -> Attempt:
        if self._predictive:
            return await self._ask_readiness(endpoint, fresh)
        attempt = await self._ask_for_output(endpoint, fresh)
        if attempt.text in CORRUPT and self.questions[1:]:
            again = await self._replace(questions=self.questions[1:])._ask_for_output(endpoint, fresh)
            if again.text not in CORRUPT:
                attempt = attempt._replace(text=Text.ODD if again.generated else None)
        elif self.questions and attempt.generated and not attempt.text:
            attempt = attempt._replace(text=Text.UNCLEAR)
        if self._seeks_api and attempt.passed:
            self.hints.prefix = self.plan.prefixes[0]
        elif self._seeks_api and attempt.status in _NO_SUCH_PATH and await self._find_api(endpoint):
            await self.learn_model(endpoint)
            return await self.ask(endpoint, fresh)
        return attempt

    async def _find_api(self, endpoint: Endpoint) -> bool:
        """Its runtime may move the OpenAI API, and has none for a model that does not generate."""
        # Only the server's own refusal shows that it has none: a gateway's may be a missing route.
        has_own_protocol, refused = False, endpoint.endpoint_class is EndpointClass.SERVICE
        for prefix in self.plan.prefixes:
            there = self._replace(hints=replace(self.hints, prefix=prefix))
            _, reply = await there._send(endpoint, _LISTING, self.model, False, self._quick_timeout)
            if listed_models(reply.body) is not None:
                self.hints.prefix = prefix
                return True
            has_own_protocol |= isinstance(dig(parse_json(reply.body), "models"), list)
            refused &= reply.status in _NO_SUCH_PATH
        self.hints.predictive |= has_own_protocol or refused
        return self._predictive

    async def _ask_readiness(self, endpoint: Endpoint, fresh: bool) -> Attempt:
        """Its runtime chooses the protocol, so we take the first path that the server has."""
        known = self.hints.dialects.get(_READINESS)
        for dialect in (
            [known] if known else [Dialect(Task.READINESS, asks_at=at) for at in self.plan.readiness]
        ):
            attempt, _ = await self._try(endpoint, dialect, self.model, fresh)
            if attempt.passed:
                self.hints.dialects[_READINESS] = dialect
            named = self.plan.model_is_certain and not self.plan.rolling
            no_such = (404, 405) if named else _NO_SUCH_PATH
            is_its_word = attempt.layer is Layer.ENGINE and (named or attempt.reason is Reason.ROUTE_ERROR)
            if known or attempt.status not in no_such or is_its_word:
                return attempt
        if self.plan.no_route and not endpoint.direct:
            return attempt
        detail = "has no path at which a model says that it is ready"
        return attempt._replace(outcome=Outcome.INCONCLUSIVE, reason=None, detail=detail, layer=None)

    async def _ask_for_output(self, endpoint: Endpoint, fresh: bool) -> Attempt:
        model = endpoint.model or self.model
        # Clients repeat the model header in the body, and some gateways copy the body's over the header.
        renamed = self.target.options.model and not endpoint.model
        long_name = "" if self.hints.short_name_only or renamed else endpoint.published.replace(MODEL, model)
        attempt = await self._ask_as(endpoint, long_name or model, fresh)
        if attempt.reason is not Reason.MODEL_NOT_SERVED:
            return attempt
        if self.plan.rolling:
            return await self._ask_old_pods(endpoint, attempt, fresh)
        # A custom template may serve the short name alone.
        if long_name and (again := await self._ask_as(endpoint, model, fresh)).passed:
            self.hints.short_name_only = True
            return again
        return attempt

    async def _ask_old_pods(self, endpoint: Endpoint, refused: Attempt, fresh: bool) -> Attempt:
        """Until a rollout ends, the old pods serve the names of the old spec."""
        # An adapter has no old name, and the base model cannot answer for it.
        names = [] if endpoint.model else await self._served_names(endpoint)
        attempt = await self._ask_as(endpoint, names[0], fresh) if names else refused
        if attempt.reason is Reason.MODEL_NOT_SERVED:
            return attempt._replace(outcome=Outcome.INCONCLUSIVE, reason=None)
        return attempt

    async def _ask_as(self, endpoint: Endpoint, name: str, fresh: bool) -> Attempt:
        """`name` is the model's name in the request's body."""
        fixed = self._fixed_task(endpoint.task)
        key = (endpoint.url if endpoint.endpoint_class is EndpointClass.CUSTOM else "", fixed)
        known = self.hints.dialects.get(key)
        dialect: Dialect | None = known or (Dialect(fixed, stream=not self.plan.billed) if fixed else _CHAT)
        first, has_no_task, only_forms = None, True, not known
        while dialect:
            attempt, reply = await self._try(endpoint, dialect, name, fresh)
            if attempt.passed:
                self.hints.dialects[key] = dialect if known else self.hints.dialects.get(key, dialect)
                if attempt.generated and not endpoint.model:
                    self.hints.model = self.model
                if dialect.task is Task.MODELS and not fixed:
                    return attempt._replace(reason=Reason.PROBE_UNSUPPORTED, detail=_NO_TASK)
            if not attempt.failed or not reply.status or attempt.reason is Reason.MODEL_NOT_SERVED:
                return attempt
            first, said = first or attempt, complaint(reply)
            # Where we know the API's path, a 404 for it is a route that rewrites it wrongly.
            is_misrouted = reply.status == 404 and not (attempt.sign is Sign.BAD_FORM or self._seeks_api)
            only_forms &= (
                attempt.reason in _OF_A_FORM
                and not is_misrouted
                and refuses_form(reply.status, said, attempt.sign, self.plan.billed)
            )
            reworded = dialect.reworded(reply.status, said, attempt.sign)
            if not reworded and (known or fixed or not refuses_task(reply.status, said)):
                first = attempt
                break
            has_no_task &= lacks_task(reply.status, said) and dialect.task is not Task.MODELS
            # A speech model, for one, can be asked only for its name.
            dialect = reworded or dialect.next_task() or (_LISTING if has_no_task else None)
        # If no task worked, the refusal of the usual one says most.
        assert first
        if only_forms:
            return first._replace(outcome=Outcome.INCONCLUSIVE, reason=Reason.PROBE_UNSUPPORTED, layer=None)
        return first

    def _fixed_task(self, offered: Task | None) -> Task | None:
        chosen = self.target.options.task
        if offered is Task.MODELS or (self.plan.billed and not self.pay):
            return Task.MODELS
        return chosen or (Task.MODELS if self.plan.may_sleep else offered)

    async def _try(
        self, endpoint: Endpoint, dialect: Dialect, model: str, fresh: bool
    ) -> tuple[Attempt, Reply]:
        if self.pay and not await self.pay():
            limit = self.tools.settings.external.daily_limit
            detail = f"is not being verified: its {limit} billed probes for these 24 hours are spent"
            detail += ". Raise probe.external.dailyLimit, or probe.external.interval"
            return Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_BUDGET_EXHAUSTED, detail), Reply()
        question = self.questions[0] if self.questions and dialect.takes_questions else ""
        request, reply = await self._send(endpoint, dialect, model, fresh, self.timeout, question)
        attempt = judge(request, reply, dialect, external=self.plan.billed, asked=bool(question))
        self._count(endpoint, request, reply, attempt)
        # A server that does not take this form of request has not failed.
        if question and attempt.failed and reply.status in _BAD_FORM:
            return await self._replace(questions=())._try(endpoint, dialect, model, fresh)
        if (
            dialect.task is Task.MODELS
            and attempt.passed
            and endpoint.task is not Task.MODELS
            and not self.plan.billed
        ):
            attempt = _require_listed(attempt, model, reply)
        unanswered = not reply.connected and reply.end in (End.NO_CONNECTION, End.BY_PROXY, End.TIMEOUT)
        to_front = endpoint.endpoint_class is EndpointClass.SERVICE and not request.direct
        if unanswered if to_front else request.direct and not reply.status and reply.end is not End.TIMEOUT:
            attempt = self._unreached(attempt, reply)
        return attempt._replace(
            status=reply.status,
            certificate=reply.certificate,
            endpoint=endpoint,
            task=dialect.task,
            model=endpoint.model or model,
            url=request.url,
            headers=request.headers,
            body=request.body or b"",
            unanswered=unanswered,
            with_token=request.token is not None,
        ), reply

    def _count(self, endpoint: Endpoint, request: Request, reply: Reply, attempt: Attempt) -> None:
        """An engine counts a request that we gave up on as a success."""
        counted = reply.connected and request.method == "POST" and not 400 <= reply.status < 500
        if counted and self.own_requests is not None:
            failed = attempt.failed and reply.end is not End.TIMEOUT
            self.own_requests[endpoint.dial if endpoint.direct else "", failed] += 1

    def _unreached(self, attempt: Attempt, reply: Reply) -> Attempt:
        """Failing to connect to a workload proves nothing, unless it is known to have no ready pod."""
        if self.plan.no_ready_replica and attempt.failed:
            return attempt
        reason = (
            Reason.PROBE_BLOCKED if reply.end is End.BY_PROXY else None if attempt.failed else attempt.reason
        )
        return attempt._replace(outcome=Outcome.INCONCLUSIVE, reason=reason)

    async def _send(
        self,
        endpoint: Endpoint,
        dialect: Dialect,
        model: str,
        fresh: bool,
        timeout: float,
        question: str = "",
    ) -> tuple[Request, Reply]:
        # A route matches the name that KServe published, whatever the engine calls the model.
        published = endpoint.model or self.plan.model
        headers = tuple((name, value.replace(MODEL, published)) for name, value in endpoint.headers)
        if dialect.task is Task.MESSAGES:
            headers += (("anthropic-version", "2023-06-01"),)
        prefix = self.plan.prefixes[0] if self.hints.prefix is None else self.hints.prefix
        dial = await self.dial(endpoint)
        # A billed request gets a new connection, since it cannot be repeated if a pooled one proves stale.
        request = Request(
            (dial.url or endpoint.url) + dialect.path(prefix, model),
            dial.host,
            timeout,
            dialect.body(model, endpoint.by_gateway, question),
            headers,
            None,
            endpoint.direct,
            fresh or self.pay is not None,
            method=dialect.method,
        )
        if dialect.task is Task.MODELS and endpoint.published and not self.plan.lists_by_header:
            return request, Reply(End.BLOCKED, "no model list is asked for with the model header here")
        if dial.refusal:
            return request, Reply(End.BLOCKED, dial.refusal)
        sending = (
            self._send_direct(request, endpoint.shared) if endpoint.direct else self._send_routed(request)
        )
        request, reply = await sending
        if reply.end is End.BLOCKED and endpoint.service and not dial.host:
            return request, Reply(End.NO_CONNECTION, "its Service has no address")
        return request, reply

    async def _send_routed(self, request: Request) -> tuple[Request, Reply]:
        credentials, namespace = self.tools.credentials, self.target.subject.namespace
        if self.anonymous or (self.plan.billed and not self.pay):
            return request, await self._exchange(request)
        if token := credentials.from_file(request.url, namespace):
            request = request._replace(token=token)
            return request, await self._exchange(request)
        if self.hints.wants_token:
            request = request._replace(token=await credentials.of_account(request.url, namespace))
        reply = await self._exchange(request)
        if reply.status in (401, 403) and not self.plan.billed:
            self.hints.wants_token = True
            expired = reply.status == 401 and request.token is not None
            token = await credentials.of_account(request.url, namespace, refused=expired)
            if token and token != request.token:
                request = request._replace(token=token)
                reply = await self._exchange(request)
        return request, reply

    async def _send_direct(self, request: Request, by_gateway: bool) -> tuple[Request, Reply]:
        """A backend speaks HTTP or TLS, and nothing that we can read says which."""
        tried = []
        for scheme in ("https", "http") if self.hints.scheme == "https" else ("http", "https"):
            asked = request._replace(url=scheme + request.url.removeprefix("http"))
            reply = await self._exchange(asked)
            if is_a_proxys_own(reply) and not by_gateway:
                reply = Reply(End.BY_PROXY, f"a mesh's proxy answered {reply.status} in its place")
            wrong_scheme = reply.status == 400 and "https" in complaint(reply)
            if reply.end is End.TIMEOUT or (reply.status and not wrong_scheme):
                self.hints.scheme = scheme
                return asked, reply
            tried.append((asked, reply))
        return tried[0]

    async def _exchange(self, request: Request) -> Reply:
        reply = await self.tools.transport.send(request)
        # The server may close an idle connection just as we take it from the pool.
        if reply.end is End.CUT and not reply.status and not request.fresh:
            return await self.tools.transport.send(request._replace(fresh=True))
        return reply


def _require_listed(attempt: Attempt, model: str, reply: Reply) -> Attempt:
    if any(name == model or name.endswith(f"/models/{model}") for name in listed_models(reply.body) or ()):
        return attempt
    detail = f"does not list the model {printable_name(model)}"
    return Attempt(Outcome.FAILED, Reason.MODEL_NOT_SERVED, detail, layer=Layer.ENGINE)
