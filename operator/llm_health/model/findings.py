"""What we tell people. Every name here is public: alerts and scripts match on them."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from llm_health.model.nodes import Node
from llm_health.model.steps import NO_STEP, Command, Step, with_command
from llm_health.text import sentences, visible


class Subject(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


def crd_subject(name: str) -> Subject:
    return Subject("apiextensions.k8s.io", "CustomResourceDefinition", "", name)


class Severity(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class Layer(StrEnum):
    CRD = "crd"
    CONTROLLER = "controller"
    WEBHOOK = "webhook"
    WORKLOAD = "workload"
    GATEWAY = "gateway"
    AUTH = "auth"
    ENDPOINT_PICKER = "endpoint-picker"
    ENGINE = "engine"
    PROVIDER = "provider"
    MONITOR = "monitor"
    UNKNOWN = "unknown"


class Reason(StrEnum):
    NAMESPACE_TERMINATING = "NamespaceTerminating"
    DELETION_STUCK = "DeletionStuck"
    MIGRATION_STUCK = "MigrationStuck"
    RECONCILE_NOT_OBSERVED = "ReconcileNotObserved"
    REFERENCE_MISSING = "ReferenceMissing"
    RECONCILE_FAILING = "ReconcileFailing"
    STARTUP_STALLED = "StartupStalled"
    NOT_READY = "NotReady"
    ROLLOUT_STALLED = "RolloutStalled"
    RECONCILE_FLAPPING = "ReconcileFlapping"

    ROUTE_MISSING = "RouteMissing"
    ENGINE_SATURATED = "EngineSaturated"
    ROUTE_TIMEOUT = "RouteTimeout"
    ROUTE_UNREACHABLE = "RouteUnreachable"
    ROUTE_ERROR = "RouteError"
    TLS_INVALID = "TLSInvalid"
    ROUTE_BAD_RESPONSE = "RouteBadResponse"
    MODEL_NOT_SERVED = "ModelNotServed"
    PROVIDER_UNAVAILABLE = "ProviderUnavailable"
    PROVIDER_QUOTA_EXHAUSTED = "ProviderQuotaExhausted"
    ROUTE_FLAKY = "RouteFlaky"
    ROUTE_SLOW = "RouteSlow"
    REPLICA_FAILING = "ReplicaFailing"
    OUTPUT_CORRUPT = "OutputCorrupt"
    REQUESTS_FAILING = "RequestsFailing"
    ENGINE_RESTARTING = "EngineRestarting"
    NOT_RUNNING = "NotRunning"
    PROBE_UNAUTHORIZED = "ProbeUnauthorized"
    PROBE_THROTTLED = "ProbeThrottled"
    PROBE_BLOCKED = "ProbeBlocked"
    PROBE_BUDGET_EXHAUSTED = "ProbeBudgetExhausted"
    PROBE_IMPAIRED = "ProbeImpaired"
    PROBE_UNTRUSTED = "ProbeUntrusted"
    PROBE_UNSUPPORTED = "ProbeUnsupported"

    AUTH_NOT_ENFORCED = "AuthNotEnforced"

    CRD_MISSING = "CRDMissing"
    WATCH_FAILING = "WatchFailing"
    CONTROLLER_DOWN = "ControllerDown"
    PROCESS_FAILING = "ProcessFailing"
    WEBHOOK_UNAVAILABLE = "WebhookUnavailable"
    GATEWAY_DOWN = "GatewayDown"
    NODE_UNHEALTHY = "NodeUnhealthy"
    CERTIFICATE_EXPIRING = "CertificateExpiring"

    ANNOTATION_INVALID = "AnnotationInvalid"
    OBJECT_UNREADABLE = "ObjectUnreadable"
    MODEL_NAME_CONFLICT = "ModelNameConflict"


class Serving(StrEnum):
    """From worst to best, the order in which `check` lists them."""

    DOWN = "down"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"
    STARTING = "starting"
    OK = "ok"
    IDLE = "idle"
    STOPPED = "stopped"


class Reconcile(StrEnum):
    STUCK = "stuck"
    UNKNOWN = "unknown"
    PROGRESSING = "progressing"
    OK = "ok"


class Topic(StrEnum):
    """A question that we ask about a subject. It has one finding at most, and recovers by itself."""

    ROUTE = "Probe"
    RECONCILE = "CheckReconcile"
    OBJECT = "ReadObject"
    AUTH = "CheckAuth"
    # Each of its Events stands alone.
    RESTART = "CountRestarts"
    CRD = "CheckCRD"
    WATCH = "Watch"
    CONTROLLER = "CheckController"
    WEBHOOK = "CheckWebhook"
    GATEWAY = "CheckGateway"
    CERTIFICATE = "CheckCertificate"
    NODE = "CheckNode"
    POLICY = "CheckPolicy"
    SILENCE = "CheckSilence"


class Explanation(NamedTuple):
    """What was seen, why, and what to do. It stays in parts, so that a better cause can replace a guess."""

    layer: Layer = Layer.UNKNOWN
    symptom: str = ""
    cause: str = ""
    step: Step = NO_STEP
    # For a page: in our own words alone, and with no age or count that changes all the time.
    brief: str = ""
    # The subject of another open finding that explains this one, so that only that one pages.
    caused_by: Subject | None = None
    # More waiting will not mend it.
    hopeless: bool = False
    # The pods that fail, the broken node of one of them, and whether all of them are on it.
    pods: tuple[str, ...] = ()
    node: Node | None = None
    only_there: bool = False

    @property
    def has_layer(self) -> bool:
        return self.layer is not Layer.UNKNOWN


@dataclass(frozen=True, slots=True)
class Finding:
    """Whatever text its explanation holds, all that it renders is fit to print."""

    subject: Subject
    reason: Reason
    severity: Severity
    since: float
    why: Explanation
    # The model loses many requests, or did so before it went down.
    failing: bool = False
    # For a shared finding. A target's are silenced with their target.
    silenced: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "subject", Subject(*map(visible, self.subject)))

    def explained(self, **parts: Any) -> "Finding":
        return replace(self, why=self.why._replace(**parts))

    @property
    def layer(self) -> Layer:
        return self.why.layer

    @property
    def caused_by(self) -> Subject | None:
        return self.why.caused_by

    @property
    def command(self) -> Command:
        return self.why.step.command

    @property
    def detail(self) -> str:
        node = self.why.node
        return visible(sentences(self.why.brief, f"Node {node.name} is broken: {node.fault}" if node else ""))

    @property
    def story(self) -> str:
        """Its message, up to the command."""
        why = self.why
        on_node = why.node and f"Its node {why.node.name} is broken: {why.node.said}"
        return visible(sentences(why.symptom, why.cause, on_node or "", why.step.advice))

    @property
    def message(self) -> str:
        return with_command(self.story, self.command)

    @property
    def pages(self) -> bool:
        return self.severity is Severity.CRITICAL or self.failing


@dataclass(frozen=True, slots=True)
class TopicStatus:
    """What we know on one topic. No finding is not yet good news: that takes `proven`."""

    subject: Subject
    topic: Topic
    finding: Finding | None = None
    proven: bool = False
    uid: str = ""
    api_version: str = ""
    # What proves it, if not the usual.
    proof: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    """All that we say about one target."""

    serving: Serving = Serving.UNKNOWN
    reconcile: Reconcile = Reconcile.UNKNOWN
    route_finding: Finding | None = None
    reconcile_finding: Finding | None = None
    object_finding: Finding | None = None
    gateway: Subject | None = None
    silenced: bool = False
    auth_finding: Finding | None = None
    # It says that it is ready, and can be asked nothing more. So it is `unknown`, but not unverified.
    says_ready: bool = False

    @property
    def passes(self) -> bool:
        return self.serving is Serving.OK or self.says_ready

    @property
    def findings(self) -> list[Finding]:
        each = (self.route_finding, self.auth_finding, self.reconcile_finding, self.object_finding)
        return [finding for finding in each if finding]
