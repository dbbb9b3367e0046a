"""All that we hold about one target."""

from collections import Counter
from dataclasses import dataclass, field

from llm_health.model.findings import Explanation, Subject, Verdict
from llm_health.model.probing import Plan
from llm_health.model.target import Target
from llm_health.state.history import History
from llm_health.state.probe_record import ProbeRecord


@dataclass(slots=True, eq=False)
class Case:
    target: Target
    # None while it gets no request.
    plan: Plan | None = None
    history: History = field(default_factory=History)
    record: ProbeRecord = field(default_factory=ProbeRecord)
    outcomes: Counter[str] = field(default_factory=Counter)
    # Requests that passed and that failed: for the objective, and those whose silence is not known yet.
    counted: tuple[int, int] = (0, 0)
    uncounted: tuple[int, int] = (0, 0)
    verdict: Verdict = field(default_factory=Verdict)
    starting: bool = False
    # Since when it has been waiting for its controller to do something.
    waiting_since: float | None = None
    # Where its latest failure was, for when the next diagnosis tells nothing.
    located: Explanation = field(default_factory=Explanation)
    # Since when two or more models have been failing at its Gateway.
    gateway_doubted_since: float = 0
    # Its route has turned to refusals, and so have the others of its Gateway.
    denied_with_all: bool = False
    # What is probed instead: its backend, or the model that it was migrated to.
    probed_as: Subject | None = None
    # Why it could not be planned, or judged in full, the last time.
    plan_error: str = ""
    judge_error: str = ""

    @property
    def gateway(self) -> Subject | None:
        gateways = (endpoint.gateway for endpoint in self.plan.endpoints) if self.plan else ()
        return next(filter(None, gateways), self.record.knative_gateway)

    def count_requests(self) -> None:
        """Silenced time is in neither count."""
        if not self.verdict.silenced:
            self.counted = (self.counted[0] + self.uncounted[0], self.counted[1] + self.uncounted[1])
        self.uncounted = (0, 0)
