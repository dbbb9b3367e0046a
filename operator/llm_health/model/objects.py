"""What we keep of the objects around a target."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from llm_health.model.findings import Subject
from llm_health.model.resources import Resource

Headers = tuple[tuple[str, str], ...]
# A pod's name starts with this much of its Deployment's, at least.
POD_NAME_KEEPS = 58


class Listener(NamedTuple):
    name: str
    scheme: str
    port: int
    hostname: str


class Silence(NamedTuple):
    until: float = 0
    # Why its annotation cannot be read.
    complaint: str = ""


class Gateway(NamedTuple):
    subject: Subject
    uid: str
    listeners: tuple[Listener, ...]
    addresses: tuple[str, ...]
    silence: Silence = Silence()
    # Its controller says that it is not programmed.
    broken: bool = False


class Parent(NamedTuple):
    gateway: Subject
    section: str
    port: int | None
    # Empty once the Gateway has accepted the route.
    refusal: str
    # A route with one bad backend among several has a refusal, and still passes requests to the rest.
    passes: bool
    has_auth_policy: bool = False


class Match(NamedTuple):
    path: str
    headers: Headers
    backends: tuple[str, ...]
    # Its rule has no backend and no filter that answers, so the Gateway gives 500.
    dead_end: bool = False


class Route(NamedTuple):
    subject: Subject
    owner: Subject | None
    hostnames: tuple[str, ...]
    parents: tuple[Parent, ...]
    matches: tuple[Match, ...]
    # The `publishers/<namespace>/models/<model>` names that it routes, which other routes may route too.
    published: tuple[str, ...] = ()


class Config(NamedTuple):
    """An LLMInferenceServiceConfig."""

    subject: Subject
    # KEDA's idleReplicaCount, if it sets one.
    idle_replicas: int | None


class Workload(NamedTuple):
    """A Deployment or LeaderWorkerSet of a target."""

    subject: Subject
    owner: Subject
    runs_engine: bool
    runs_picker: bool
    created: float
    desired: int
    ready: int
    updated: int
    rolling: bool
    progressed: float | None
    past_deadline: bool
    # Its own timestamps show that it has been unavailable since it was created.
    never_available: bool = False
    # Its spec has never changed, and its rollout was completed.
    has_run: bool = False
    # Why its pods cannot be created, as when a quota refuses them.
    refusal: str = ""
    runs_prefill: bool = False
    # Its resourceVersion, which changes when any of its pods comes, goes or turns ready.
    version: str = ""
    # All of its pods are of its current spec, and that spec has been ready. A replica added since may not be.
    rolled_out: bool = True
    # Set where each revision has a workload of its own.
    revision: str = ""
    # No controller has written its status.
    unattended: bool = False
    # It changes with each rollout, and not with the number of replicas.
    rollout: str = ""
    spec_written: float = 0
    # Its images, and where it loads the model from.
    runs: tuple[str, ...] = ()

    @property
    def is_short(self) -> bool:
        """It lacks ready pods. Spare endpoint pickers stay unready by design."""
        return self.ready < (min(self.desired, 1) if self.runs_picker else self.desired)


class ControllerDeployment(NamedTuple):
    subject: Subject
    uid: str
    controller: str
    revision: str
    pod_selector: str
    desired: int
    available: int
    unavailable_since: float | None
    # The Gateway whose requests it carries, if it says.
    gateway: Subject | None = None
    # A tenant's copy carries that tenant's requests, and reconciles nothing.
    is_copy: bool = False


class WarningEvent(NamedTuple):
    subject: Subject
    owner: Subject
    owner_uid: str
    message: str
    first: float
    last: float
    repeats: int
    # The kind that it says the API server does not have.
    lacks: Resource | None = None
    # The controller does not try again after it.
    final: bool = False


class Container(NamedTuple):
    """One that has crashed."""

    namespace: str
    pod: str
    name: str
    # The kubelet has moved on from the run that failed, so its log is the previous one.
    restarted: bool


class Crash(NamedTuple):
    """Why a process ended, by its log or its termination message."""

    quote: str
    advice: str = ""
    # Else the quote is only its last words, and the cause is further up in its log.
    is_cause: bool = True


class Run(NamedTuple):
    """The latest run of an engine's container that has ended."""

    started: float
    finished: float
    # Worded to follow the pod's name.
    how: str
    # By the pod's status alone: it had been ready, and so had the run before it.
    served: bool
    follows_restart: bool


class Pod(NamedTuple):
    name: str
    # None for a controller's.
    owner: Subject | None
    # "engine" answers completions; "prefill", "worker", "scheduler" and "other" do not.
    role: str
    address: str
    port: int
    created: float
    ready: bool
    # Why it is not ready, and whether more waiting is pointless.
    state: str
    hopeless: bool
    restarts: int
    last_crash: float | None
    # How long the container had run when it last crashed.
    last_run: float
    started: float | None
    revision: str = ""
    # Of the container that last crashed.
    exit_code: int = 0
    out_of_memory: bool = False
    crashed: Container | None = None
    crash: Crash | None = None
    # That crash is why it is not ready, as opposed to its image or its memory limit.
    crash_loops: bool = False
    # What the kubelet or the scheduler says about its state.
    quote: str = ""
    node: str = ""
    # One of its devices that the kubelet calls unhealthy.
    bad_device: str = ""
    ended: Run | None = None
    # The name of its leader, in a LeaderWorkerSet.
    group: str = ""


class Companion(NamedTuple):
    """An object that names targets or their Gateway, and that only their kind understands."""

    subject: Subject
    # For each that it names: why it does not work for that one, or nothing if it does.
    faults: Mapping[Subject, str]
    # When its Ready condition turned false, if it has.
    unready_since: float | None = None
    # No controller has written its status.
    unattended: bool = False
    uid: str = ""
    api_version: str = ""


class Lease(NamedTuple):
    # As of the moment that we read it.
    overdue: float
    expiry: float


class Service(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class ServiceSpec(NamedTuple):
    """Where a Service leads."""

    # Empty if it is headless.
    cluster_ip: str
    external_name: str
    # Else its endpoints are written by hand, and may be anywhere.
    selects_pods: bool


class Hook(NamedTuple):
    """A webhook configuration, or a CRD with a conversion webhook."""

    subject: Subject
    uid: str
    services: tuple[Service, ...]


class Definition(NamedTuple):
    """A CRD that is installed."""

    created: float
    conversion: Hook
    spec_schema: Mapping[str, Any]


class Presence(NamedTuple):
    """What discovery knows of a CRD. With no version, it is confirmed missing."""

    version: str | None
    uid: str = ""
    serves_instead: tuple[str, ...] = ()
    since: float = 0
    vanished: bool = False


class WatchFailure(NamedTuple):
    """Why a resource cannot be watched in some namespaces; the empty name stands for all."""

    namespaces: frozenset[str]
    why: str
    since: float
    forbidden: bool = False

    def covers(self, namespace: str) -> bool:
        return "" in self.namespaces or namespace in self.namespaces
