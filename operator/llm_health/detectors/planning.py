"""Which probe plans are out of date, and how much of each tick one namespace may spend on them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from llm_health.detectors.context import Context
from llm_health.detectors.platform.maas import is_behind_maas
from llm_health.kinds import KINDS
from llm_health.kinds.fields import TooLarge
from llm_health.kinds.gateway_api import MAX_COMPARISONS
from llm_health.kinds.kind import ServesAs
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.probing import Plan
from llm_health.model.target import Target, Task
from llm_health.state.case import Case
from llm_health.state.route_record import RouteRecord

# In comparisons. It is enough for some 400 usual services, or for one at the limits.
WORK_PER_NAMESPACE = MAX_COMPARISONS
_WORK_PER_ENDPOINT = 4


class StalePlans:
    def __init__(self, cases: Mapping[Subject, Case], context: Context) -> None:
        self._cases, self._context = cases, context
        # Oldest first, so that one which changes all the time keeps no other waiting.
        self._subjects: dict[Subject, None] = {}
        self._gateways: set[Subject] = set()
        self._all = False

    def add(self, subjects: Iterable[Subject]) -> None:
        self._subjects |= dict.fromkeys(subjects)

    def add_all(self) -> None:
        self._all = True

    def add_behind(self, gateway: Subject) -> None:
        self._gateways.add(gateway)

    def take(self) -> Iterator[Case]:
        """The caller plans each before it takes the next. What a namespace cannot afford stays stale."""
        if self._all:
            self.add(self._cases)
        elif self._gateways:
            facts = self._context.facts
            self.add(s for s, case in self._cases.items() if _may_use(case, self._gateways, facts))
        stale, self._subjects, self._gateways, self._all = self._subjects, {}, set(), False
        spent: Counter[str] = Counter()
        for subject in filter(self._cases.__contains__, stale):
            if spent[subject.namespace] >= WORK_PER_NAMESPACE and not self._context.once:
                self._subjects[subject] = None
                continue
            yield (case := self._cases[subject])
            spent[subject.namespace] += _work(case)


def _work(case: Case) -> int:
    if case.plan:
        return case.plan.comparisons + _WORK_PER_ENDPOINT * len(case.plan.endpoints)
    return WORK_PER_NAMESPACE if case.plan_error else 0


def _may_use(case: Case, gateways: Collection[Subject], facts: Facts) -> bool:
    target, endpoints = case.target, case.plan.endpoints if case.plan else ()
    routes = (*facts.routes.of(target.subject), *filter(None, map(facts.routes.get, target.uses)))
    if any(parent.gateway in gateways for route in routes for parent in route.parents):
        return True
    # An old status names no Gateway, and any may turn out to have its address.
    return any(
        endpoint.gateway in gateways or not (endpoint.gateway or endpoint.direct) for endpoint in endpoints
    )


def update_plan(case: Case, context: Context) -> None:
    target, settings = case.target, context.settings.probe
    workloads = context.facts.workloads.of(target.subject)
    case.history.note_life(target, workloads, context.now)
    successors = (successor.reference for successor in target.successors)
    others = (r for r in (*successors, *target.backends) if KINDS[r.resource].serves_as is ServesAs.ITSELF)
    case.probed_as = next((other.subject for other in others if other.subject in context.facts.targets), None)
    try:
        case.plan, case.plan_error = _plan(case, context), ""
    except TooLarge as error:
        case.plan, case.plan_error = None, f"llm-health does not probe it: {error}"
    record = case.record
    if not case.plan:
        case.record = record.emptied()
        return
    # A kind without a status is never Ready: it has started once it has a route.
    case.history.was_ready |= not target.expects_status and bool(case.plan.endpoints)
    record.follow(target, case.plan, sorted(each.rollout for each in workloads if not each.runs_picker))
    if case.plan.billed and settings.external.allow_billed:
        record.billed = record.billed or RouteRecord()


def _plan(case: Case, context: Context) -> Plan | None:
    target, settings = case.target, context.settings.probe
    spared = case.history.asleep or target.deleted or target.unreadable or target.spared or case.probed_as
    if spared or not (settings.enabled and target.options.probe):
        return None
    if not (plan := KINDS[target.resource].plan(target, context.facts)):
        return None
    if not settings.list_by_header or is_behind_maas(target, plan, context):
        plan = _without_lists_by_header(plan, target)
    return _as_a_client(plan, context) if context.once else plan


def _as_a_client(plan: Plan, context: Context) -> Plan:
    """A tenant cannot read the Gateway whose address would stand in for its route's own name."""
    endpoints = (
        endpoint
        if endpoint.dial or endpoint.gateway in context.facts.gateways
        else endpoint._replace(dial=endpoint.host)
        for endpoint in plan.endpoints
    )
    return plan._replace(endpoints=tuple(endpoints), every_adapter=True)


def _without_lists_by_header(plan: Plan, target: Target) -> Plan:
    task = target.options.task or (Task.MODELS if plan.may_sleep else None)
    endpoints = (
        endpoint
        for endpoint in plan.endpoints
        if not (endpoint.published and Task.MODELS in (endpoint.task, task))
    )
    return plan._replace(endpoints=tuple(endpoints), lists_by_header=False)
