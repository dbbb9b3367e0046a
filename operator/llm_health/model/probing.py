"""What to probe, and what a probe saw."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple
from urllib.parse import urlsplit

from llm_health.model.dialects import Dialect
from llm_health.model.findings import Layer, Reason, Subject
from llm_health.model.objects import Headers, Pod
from llm_health.model.signatures import Sign
from llm_health.model.steps import NO_STEP, Step
from llm_health.model.target import Task


class EndpointClass(StrEnum):
    PATH = "path"
    HEADER = "model header"
    LISTING = "model list by header"
    ADAPTER = "adapter"
    CUSTOM = "custom route"
    SERVICE = "workload Service"


# Stands for the served name in an endpoint's header until that name is known.
MODEL = "\0"
_SILENCES = (Reason.ROUTE_UNREACHABLE, Reason.ROUTE_TIMEOUT)
_NO_CONNECTION = (Reason.ROUTE_UNREACHABLE, Reason.TLS_INVALID)


class Endpoint(NamedTuple):
    """A URL and headers by which a client reaches a model."""

    endpoint_class: EndpointClass
    url: str
    # The name to connect to. Empty if the URL's is the tenant's choice and no Gateway stands in for it.
    dial: str
    gateway: Subject | None = None
    internal: bool = False
    headers: Headers = ()
    # Set where this endpoint fixes them; else the target's own are used.
    model: str | None = None
    task: Task | None = None
    # Straight to the workload: it carries no credential, and its reply is never quoted.
    direct: bool = False
    # Upstream lists its address beside a better one, and no client may be able to use it.
    optional: bool = False
    # Its object, or a policy on its route, says that it needs a credential.
    needs_auth: bool = False
    # It is asked like a workload, but its name leads to a gateway that all clients pass.
    shared: bool = False
    # The Service that its host names. That is the tenant's to edit, so the name is never resolved.
    service: str = ""

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def origin(self) -> str:
        """Its scheme, host and port."""
        return "/".join(self.url.split("/", 3)[:3])

    @property
    def published(self) -> str:
        """The value of its model header, if it has one."""
        return next((value for _, value in self.headers if MODEL in value), "")

    @property
    def by_gateway(self) -> bool:
        return self.shared or not self.direct

    @classmethod
    def to_pod(cls, pod: Pod) -> "Endpoint":
        host = f"[{pod.address}]" if ":" in pod.address else pod.address
        return cls(
            EndpointClass.SERVICE, f"http://{host}:{pod.port}", pod.address, internal=True, direct=True
        )

    @classmethod
    def to_service(cls, host: str, port: int) -> "Endpoint":
        url, name = f"http://{host}:{port}", host.partition(".")[0]
        return cls(EndpointClass.SERVICE, url, "", internal=True, direct=True, service=name)


class Dial(NamedTuple):
    """Where to connect for an endpoint, or why no request may be sent to it."""

    # Empty if nothing is there.
    host: str = ""
    refusal: str = ""
    # In place of the endpoint's, whose port is a Service's.
    url: str = ""


class Hop(NamedTuple):
    """Something that a request passes."""

    name: str
    layer: Layer
    step: Step = NO_STEP


class Plan(NamedTuple):
    endpoints: tuple[Endpoint, ...] = ()
    model: str = ""
    # False while `model` is a guess that the server's own list should settle.
    model_is_certain: bool = True
    # Why a Gateway takes none of its routes, if that is known to be so.
    no_route: str = ""
    # That reason is a rule with no backend, which we have seen, and not something that is absent.
    dead_end: bool = False
    # It runs in the cluster, so its engines can be asked directly: at its Service, if that leads to them.
    in_cluster: bool = False
    service: Endpoint | None = None
    # What a request to its address in the cluster passes before it reaches the engine.
    front: Hop | None = None
    # The names of its replicas start so. Other pods of its own, such as a canary's, may serve something else.
    pod_prefixes: tuple[str, ...] = ("",)
    # Where the OpenAI API may be, the likeliest first.
    prefixes: tuple[str, ...] = ("/v1",)
    # The paths at which it may say that it is ready. A predictive model is asked nothing else.
    readiness: tuple[str, ...] = ()
    predictive: bool = False
    has_picker: bool = False
    # What kubectl calls the kind of its route.
    route_kind: str = "httproutes"
    no_ready_replica: bool = False
    # How many pods should run an engine, decode and prefill together.
    replicas: int = 0
    # If set, a proxy lets only so many requests through to each, and keeps the others waiting.
    concurrency: int = 0
    # Real requests cost money, or would keep it from scaling to zero.
    billed: bool = False
    may_sleep: bool = False
    # Old pods may be answering for a spec that they do not follow.
    rolling: bool = False
    # Else the adapters take turns, one to a round.
    every_adapter: bool = False
    # Else GET /v1/models is never sent with the model header.
    lists_by_header: bool = True
    # A measure of the work that its routes took.
    comparisons: int = 0


@dataclass(slots=True)
class Hints:
    """How a server likes to be asked. They hold for one spec and rollout, so no fault passes as a habit."""

    revision: int = 0
    # A custom route may offer other tasks than the rest, so its URL is part of the key.
    dialects: dict[tuple[str, Task | None], Dialect] = field(default_factory=dict)
    model: str | None = None
    wants_token: bool = False
    short_name_only: bool = False
    scheme: str = "http"
    # Where its OpenAI API has turned out to be, or that it has none.
    prefix: str | None = None
    predictive: bool = False


class Outcome(StrEnum):
    GENERATED = "generated"
    # It did what was asked, but was asked nothing that proves that it generates.
    ANSWERED = "answered"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


class Text(StrEnum):
    """What a longer reply was like. The text itself is kept nowhere."""

    SANE = "writes normal text"
    UNCLEAR = "gives no text to judge"
    # It looked corrupt for one question, and not for the other.
    ODD = "wrote odd text once"
    REPEATED = "writes one token over and over"
    EMPTY = "uses up its tokens and writes no text"
    CUT_SHORT = "writes one token and then no text"
    STALLED = "writes one token and then hangs"


CORRUPT = (Text.REPEATED, Text.EMPTY, Text.CUT_SHORT, Text.STALLED)


class Certificate(NamedTuple):
    not_before: float
    not_after: float


class Attempt(NamedTuple):
    """One request, judged."""

    outcome: Outcome
    reason: Reason | None = None
    # What happened, worded to follow the request line.
    detail: str = ""
    status: int = 0
    # Seconds until the first token, or until a model list.
    first_token: float | None = None
    # Set when the reply itself shows who is at fault.
    layer: Layer | None = None
    sign: Sign | None = None
    retry_after: float = 0
    certificate: Certificate | None = None
    endpoint: Endpoint | None = None
    task: Task = Task.CHAT
    model: str = ""
    url: str = ""
    headers: Headers = ()
    body: bytes = b""
    with_token: bool = False
    # Nothing at that address took the connection, or showed a certificate.
    unanswered: bool = False
    # An earlier request to the same scheme, host and port passed.
    address_worked: bool = False
    # For an external model: the gateway passed it on, and did not answer it itself.
    from_provider: bool = False
    # It had no key, and the gateway used to refuse such requests by itself.
    stops_at_auth: bool = False
    # For a request that asked a question: its answer, and the seconds until that ended.
    text: Text | None = None
    took: float = 0

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED

    @property
    def generated(self) -> bool:
        return self.outcome is Outcome.GENERATED

    @property
    def passed(self) -> bool:
        return self.outcome in (Outcome.GENERATED, Outcome.ANSWERED)

    @property
    def shed(self) -> bool:
        """It was turned away because a queue is full."""
        return self.sign in (Sign.PICKER_FULL, Sign.ENGINE_FULL)

    @property
    def timed_out(self) -> bool:
        """Our patience ran out, or the gateway's did."""
        return self.reason is Reason.ROUTE_TIMEOUT or self.status == 504

    @property
    def wants_token(self) -> bool:
        return self.status == 401 and not self.with_token

    @property
    def shut_out(self) -> bool:
        """We lack the token or the CA that its clients have."""
        return self.reason in (Reason.PROBE_UNAUTHORIZED, Reason.PROBE_UNTRUSTED)

    @property
    def conclusive(self) -> bool:
        return self.outcome is not Outcome.INCONCLUSIVE

    @property
    def is_secondary(self) -> bool:
        """Its failure says nothing of the model as a whole."""
        return self.is_by(EndpointClass.LISTING, EndpointClass.ADAPTER)

    @property
    def never_connected(self) -> bool:
        return self.reason in _NO_CONNECTION

    @property
    def origin(self) -> str:
        return self.endpoint.origin if self.endpoint else ""

    @property
    def internal(self) -> bool:
        return self.endpoint is not None and self.endpoint.internal

    @property
    def direct(self) -> bool:
        return self.endpoint is not None and self.endpoint.direct

    @property
    def shared(self) -> bool:
        return self.endpoint is not None and self.endpoint.shared

    def is_by(self, *classes: EndpointClass) -> bool:
        return self.endpoint is not None and self.endpoint.endpoint_class in classes


UNROUTED = Attempt(
    Outcome.FAILED, Reason.ROUTE_MISSING, "cannot be reached by any client", layer=Layer.GATEWAY
)


class ReplicaState(StrEnum):
    OK = "ok"
    FAILING = "failing"
    BUSY = "busy"
    ASLEEP = "asleep"
    UNKNOWN = "unknown"


WORKING = (ReplicaState.OK, ReplicaState.BUSY)


class Sleep(Enum):
    """What an engine says when asked whether it was put to sleep."""

    NEVER = auto()
    AWAKE = auto()
    ASLEEP = auto()
    # The next answer may say more.
    UNSURE = auto()
    # Something stands between us and it.
    UNREACHED = auto()


class Load(NamedTuple):
    """What an engine's own metrics show."""

    state: ReplicaState
    # Worded to follow the pod's name.
    detail: str


class Counters(NamedTuple):
    """The requests that an engine has answered since it started, less those that it found invalid."""

    answered: float = 0
    server_errors: float = 0
    # These may have had status 200, as when a stream breaks off.
    generation_errors: float = 0


# How many requests of ours an engine may have counted: by a pod's address or none, and whether they failed.
OwnRequests = Counter[tuple[str, bool]]


class ReplicaCheck(NamedTuple):
    """A request straight to a pod."""

    # Empty if the workload Service was asked.
    pod: str
    attempt: Attempt
    load: Load | None = None
    is_prefill: bool = False
    at: float = 0
    ended: float = 0

    @property
    def name(self) -> str:
        return f"pod {self.pod}" if self.pod else "the workload Service"

    @property
    def state(self) -> ReplicaState:
        if self.load:
            return self.load.state
        if self.attempt.passed:
            return ReplicaState.OK
        return ReplicaState.FAILING if self.attempt.failed else ReplicaState.UNKNOWN

    @property
    def detail(self) -> str:
        if self.load and self.state is ReplicaState.FAILING:
            return f"{self.attempt.detail}, and {self.load.detail}"
        return (self.load or self.attempt).detail


class Diagnosis(NamedTuple):
    replicas: tuple[ReplicaCheck, ...] = ()
    # /v1/models through the route that failed.
    listing: Attempt | None = None
    # It fails in a way that no single pod explains.
    listing_is_broken: bool = False

    def that_are(self, *states: ReplicaState) -> list[ReplicaCheck]:
        return [check for check in self.replicas if check.state in states]

    @property
    def failing(self) -> list[ReplicaCheck]:
        return self.that_are(ReplicaState.FAILING)

    @property
    def working(self) -> list[ReplicaCheck]:
        return self.that_are(*WORKING)

    @property
    def broken(self) -> list[ReplicaCheck]:
        return self.that_are(ReplicaState.FAILING, ReplicaState.ASLEEP)

    @property
    def has_way_around(self) -> bool:
        """Some pods fail, and a request could pass a working pod of each role."""
        return set() < roles(self.broken) <= roles(self.working)


def roles(checks: Iterable[ReplicaCheck]) -> set[bool]:
    return {check.is_prefill for check in checks}


def pods_of(checks: Iterable[ReplicaCheck]) -> tuple[str, ...]:
    return tuple(check.pod for check in checks if check.pod)


class Round(NamedTuple):
    """One interval's requests to one target."""

    at: float
    attempts: tuple[Attempt, ...]
    # The engines asked in the route's stead, because we lack the route's token or CA.
    engines: tuple[ReplicaCheck, ...] = ()
    # One more without our token, to see that the route still refuses it.
    anonymous: Attempt | None = None
    # While some requests fail: a pod of each role and the route's model list, asked at the same moment.
    pods: tuple[ReplicaCheck, ...] = ()
    listing: Attempt | None = None

    @property
    def asked(self) -> tuple[Attempt, ...]:
        return (*self.attempts, *(engine.attempt for engine in self.engines))

    @property
    def main(self) -> Sequence[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.is_secondary] or self.attempts

    @property
    def failures(self) -> list[Attempt]:
        """The most telling first: an address that was always broken must not hide what broke just now."""
        failed = (attempt for attempt in self.asked if attempt.failed)
        return sorted(failed, key=lambda a: (a.is_secondary, not a.address_worked, a.never_connected))

    @property
    def successes(self) -> list[Attempt]:
        """A model list that answers beside completions that hang is no endpoint that works."""
        return [a for a in self.attempts if a.passed and not a.is_by(EndpointClass.LISTING)]

    @property
    def serves_some(self) -> bool:
        """Some of its clients get through, or may."""
        engine_fails = any(engine.attempt.failed for engine in self.engines)
        elsewhere = not engine_fails and self.may_serve_elsewhere
        return bool(self.successes) or self.only_public_is_silent or elsewhere

    @property
    def is_outage(self) -> bool:
        main_failed = any(not attempt.is_secondary for attempt in self.failures)
        # The request that our own stall spoiled may be the one that works.
        spoiled = any(attempt.reason is Reason.PROBE_IMPAIRED for attempt in self.attempts)
        return main_failed and not (spoiled or self.serves_some)

    @property
    def may_serve_elsewhere(self) -> bool:
        """An address that shuts us out may serve its clients, whatever another address does."""
        failed = [attempt for attempt in self.attempts if attempt.failed]
        # A request with a token has seen what clients see.
        if any(attempt.with_token and not attempt.never_connected for attempt in failed):
            return False
        untested = {a.origin for a in self.attempts if a.wants_token or a.reason is Reason.PROBE_UNTRUSTED}
        # A 404 for the model header says nothing of the paths at that address.
        broken = {a.origin for a in failed if not (a.status == 404 and a.endpoint and a.endpoint.published)}
        return bool(untested - broken)

    @property
    def only_public_is_silent(self) -> bool:
        """The Gateway answers inside the cluster, so the fault may be in our own DNS or egress."""
        if not (failed := self.failures):
            return False
        reached = [a for a in (*self.successes, *(a for a in self.attempts if a.wants_token)) if not a.direct]
        silent = all(not a.status and a.reason in _SILENCES and not a.internal for a in failed)
        return silent and {attempt.internal for attempt in reached} == {True}
