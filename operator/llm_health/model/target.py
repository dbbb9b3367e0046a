"""What we keep of a watched object: a few parsed fields, never its body."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from llm_health.model.findings import Explanation, Layer, Reason, Subject
from llm_health.model.objects import Workload
from llm_health.model.resources import Resource


class Task(StrEnum):
    CHAT = "chat"
    COMPLETION = "completion"
    EMBEDDING = "embedding"
    RERANK = "rerank"
    MODELS = "models"
    MESSAGES = "messages"
    RESPONSES = "responses"
    READINESS = "readiness"


class ConditionClass(StrEnum):
    """What a failing condition's reason amounts to."""

    WAITING = "waiting"
    # Its pods have failed in a way that waiting will not end.
    BLOCKED = "blocked"
    # The same, and its controller has stopped trying, so no pod may be left to show why.
    ABANDONED = "abandoned"
    ERROR = "error"
    REFERENCE = "reference"


class Condition(NamedTuple):
    type: str
    reason: str
    message: str
    since: float | None
    fault: ConditionClass
    layer: Layer
    # The kind that it says the API server does not have.
    lacks: Resource | None = None
    # The end of the log of a container that has failed, where it quotes that.
    log: str = ""

    def __str__(self) -> str:
        return f"{self.type} is failing ({self.reason or 'no reason'})" + (
            f": {self.message}" if self.message else ""
        )


class Reference(NamedTuple):
    resource: Resource
    namespace: str
    name: str

    @property
    def subject(self) -> Subject:
        return self.resource.subject(self.namespace, self.name)


class Successor(NamedTuple):
    """An object that a migration should write, and which of its spec's fields the user chose."""

    reference: Reference
    spec: Mapping[str, Any]
    copied_from: Mapping[str, str]


class Obstacle(NamedTuple):
    """What is wrong with a target, where no condition of its own says so and no backend is at fault."""

    reason: Reason
    # Its symptom is in our own words alone, since a page shows it.
    why: Explanation
    # Requests fail for it. If it `pages` and the target has served, they were wanted too.
    stops_requests: bool = True
    pages: bool = True
    # At the latest, if another object than the target shows it.
    since: float = 0


class Options(NamedTuple):
    """The llm-health/ annotations."""

    probe: bool = True
    silence_until: float = 0
    startup: float | None = None
    timeout: float | None = None
    model: str | None = None
    task: Task | None = None
    objective: float | None = None
    output_check: bool = True
    must_serve: bool = False
    complaints: tuple[str, ...] = ()


NO_OPTIONS = Options()


@dataclass(frozen=True, slots=True)
class Target:
    resource: Resource
    subject: Subject
    uid: str
    api_version: str
    generation: int
    created: float
    # The spec is at least this old.
    spec_written: float | None = None
    deleted: float | None = None
    finalizers: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    options: Options = NO_OPTIONS
    # Why the rest could not be parsed, if it could not.
    unreadable: str = ""

    expects_status: bool = True
    observed_generation: int | None = None
    # Else its status does not say which spec it is of, and is taken for the latest.
    tracks_generation: bool = True
    # Then these, which its controller copies into a workload, can show that it has not seen the latest.
    asks_to_run: tuple[str, ...] = ()
    status_digest: int = 0
    ready: bool | None = None
    ready_changed: float | None = None
    # Its oldest condition's time: its controller had seen it by then.
    first_reconciled: float | None = None
    # Deepest first.
    failing: tuple[Condition, ...] = ()
    # Where a rollout adds a workload: the revisions that have traffic, and later ones that are not ready.
    serving_revisions: tuple[str, ...] = ()
    new_revisions: tuple[str, ...] = ()

    # It is asked to stop, and its status says that it has.
    stopped: bool = False
    reported_stopped: bool = False
    # Its status lacks all that a pass leaves behind once it gets to the end.
    never_built: bool = False
    wants_no_replicas: bool = False
    # Else workloads at zero replicas are a failure, and no rest.
    may_idle: bool = True
    # Why it must get no request, if so.
    spared: str = ""
    # What its owner says of auth, if anything.
    auth_enabled: bool | None = None
    references: tuple[Reference, ...] = ()
    # Each entry is met by any one of its CRDs.
    needs: tuple[tuple[Resource, ...], ...] = ()
    successors: tuple[Successor, ...] = ()
    # It serves as the first of these that exists.
    backends: tuple[Reference, ...] = ()
    # The Gateway by which its clients come, where its own status says.
    gateway: Subject | None = None
    # The provider that takes all of its requests, if only one does.
    provider: Subject | None = None
    # For one that reaches a provider: that provider's host, and the Secrets that hold its keys.
    provider_host: str = ""
    secrets: tuple[str, ...] = ()
    # The name by which a payload processor looks it up, in all namespaces together.
    claim: Subject | None = None
    # What its kind needs to plan a probe; no one else looks inside.
    routing: Any = None
    # Its HTTPRoute, where a name is all that ties the two.
    route: Subject | None = None

    def first_failing(self, fault: ConditionClass) -> Condition | None:
        return next((condition for condition in self.failing if condition.fault is fault), None)

    def in_use(self, workloads: Iterable[Workload]) -> list[Workload]:
        """Without those of revisions that get no request, while others do."""
        serving = self.serving_revisions
        return [each for each in workloads if not serving or each.revision in serving]

    @property
    def uses(self) -> set[Subject]:
        """The objects whose coming, going or changing concerns it."""
        references = (
            *self.references,
            *self.backends,
            *(successor.reference for successor in self.successors),
        )
        return {*(reference.subject for reference in references), *filter(None, (self.route, self.claim))}
