"""Runs the checks of what targets share. One that raises, or waits for evidence, changes no other."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.context import Context
from llm_health.detectors.platform.controllers import check_controllers
from llm_health.detectors.platform.crds import check_crds, check_watches
from llm_health.detectors.platform.gateways import check_gateways
from llm_health.detectors.platform.nodes import check_nodes
from llm_health.detectors.platform.policies import check_policies
from llm_health.detectors.platform.trust import believe, beside_webhooks
from llm_health.detectors.platform.webhooks import check_webhooks
from llm_health.detectors.silences import check_silences
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Reconcile, Topic, TopicStatus
from llm_health.model.objects import ControllerDeployment
from llm_health.state.case import Case
from llm_health.state.timers import SymptomTimers


class PlatformChecks:
    def __init__(self, context: Context, on_error: Callable[[Exception, Topic], object]) -> None:
        self._context, self._on_error = context, on_error
        self._timers = {topic: SymptomTimers() for topic in Topic}
        self.gateways_changed, self._next, self._stored = True, 0.0, 0

    @property
    def is_due(self) -> bool:
        context = self._context
        has_evidence = context.shared_pending or context.facts.evidence.stored != self._stored
        return self.gateways_changed or has_evidence or context.now >= self._next

    def check(self, troubled: list[Case]) -> bool:
        """Gives whether a new controller is believed."""
        context, timers = self._context, self._timers
        trouble = any(resource in context.facts.unwatched for resource in context.kinds) or any(
            case.verdict.reconcile is Reconcile.STUCK
            or context.now - (case.waiting_since or context.now) >= context.patience / 2
            for case in troubled
        )
        context.shared_pending = False
        self._next, self._stored = context.next_revisit, context.facts.evidence.stored
        needy = list(filter(self._lacks_crd, troubled))
        context.facts.evidence.take_gaps()
        believes = self.believe(beside_webhooks(context, trouble))
        self._replace(check_watches(context), Topic.WATCH)
        self._replace(check_controllers(context, timers[Topic.CONTROLLER], trouble), Topic.CONTROLLER)
        self._replace(check_crds(context, needy), Topic.CRD)
        self._replace(check_webhooks(context, timers[Topic.WEBHOOK], trouble), Topic.WEBHOOK)
        context.shared_gaps = context.facts.evidence.take_gaps()
        self._replace(check_nodes(context, troubled), Topic.NODE)
        self._replace(check_policies(context, troubled), Topic.POLICY)
        self._replace(check_silences(context, troubled), Topic.SILENCE)
        if self.gateways_changed:
            self.gateways_changed = False
            self._replace(check_gateways(context, context.cases.values()), Topic.GATEWAY, Topic.CERTIFICATE)
        return believes

    def _lacks_crd(self, case: Case) -> bool:
        with self._guard(Topic.CRD):
            return bool(unmet_needs(case.target, self._context))
        return False

    def believe(self, proven: Iterable[ControllerDeployment]) -> bool:
        found = False
        with self._guard(Topic.CONTROLLER):
            for deployment in proven:
                believe(deployment, self._context.facts)
                found = True
        return found

    def _replace(self, statuses: Iterable[TopicStatus], *topics: Topic) -> None:
        context = self._context
        self._timers[topics[0]].new_pass()
        with self._guard(topics[0]):
            fresh = {(each.subject, each.topic): each for each in statuses}
            context.settle(
                {key: old for key, old in context.shared.items() if old.topic not in topics} | fresh
            )
            return
        self._timers[topics[0]].keep_all()

    @contextmanager
    def _guard(self, topic: Topic) -> Iterator[None]:
        try:
            yield
        except NotYet:
            self._context.shared_pending = True
        except Exception as error:
            self._on_error(error, topic)
