"""The standing reads: the operator watches each of them, and `check` lists each."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from llm_health.cluster.source import Source
from llm_health.kinds.controllers import parse_controller, selectors
from llm_health.kinds.fields import Body, text, word
from llm_health.kinds.gateway_api import parse_gateway, parse_route
from llm_health.kinds.kind import Kind
from llm_health.kinds.llm_configs import parse_config
from llm_health.kinds.warning_events import field_selector, parse_warning
from llm_health.kinds.workloads import parse_workload
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import (
    Companion,
    Config,
    ControllerDeployment,
    Gateway,
    Route,
    WarningEvent,
    Workload,
)
from llm_health.model.resources import CORE_EVENTS, DEPLOYMENTS, GATEWAYS, HTTP_ROUTES, LLM_CONFIGS, Resource
from llm_health.model.target import Target
from llm_health.settings import Controller, Settings
from llm_health.text import printable

log = logging.getLogger(__name__)

Item = Target | Companion | Config | Gateway | Route | Workload | ControllerDeployment | WarningEvent


@dataclass(frozen=True, eq=False)
class Feed:
    resource: Resource
    parse: Callable[[Body], Item | None]
    # The field of Facts that holds its objects.
    store: str
    labels: str = ""
    fields: str = ""
    # Its objects are the platform's, so they live outside the tenants' namespaces.
    platform: bool = False
    # It is of no use, and is not read, in a cluster that has none of these CRDs.
    only_with: tuple[Resource, ...] = ()

    def subject(self, body: Body) -> Subject:
        return self.resource.subject(word(body, "metadata", "namespace"), text(body, "metadata", "name"))

    def read(self, body: Body) -> Item | None:
        try:
            return self.parse(body)
        except Exception as error:
            details = {"object": str(self.subject(body)), "error": printable(repr(error))}
            log.warning("cannot read an object, and will do without it", extra=details)
            return None

    def version(self, facts: Facts) -> str | None:
        if self.only_with and not any(map(facts.installed, self.only_with)):
            return None
        if not self.resource.custom:
            return self.resource.versions[0]
        presence = facts.crds.get(self.resource.name)
        return presence.version if presence else None

    async def scopes(self, source: Source, settings: Settings) -> list[str]:
        """The namespaces to read it in; the empty name stands for all."""
        others = settings.platform_namespaces if self.platform and settings.namespaces else []
        wanted = sorted({*settings.namespaces, *others})
        return await source.scopes(self.resource, wanted, prefer_all=self.platform and not others)


def feeds(settings: Settings, controllers: Collection[Controller], kinds: Collection[Kind]) -> list[Feed]:
    return [
        *(feed for kind in kinds for feed in _feeds_of(kind, settings)),
        Feed(HTTP_ROUTES, partial(parse_route, kinds=kinds), "routes"),
        Feed(LLM_CONFIGS, parse_config, "configs", platform=True),
        Feed(GATEWAYS, parse_gateway, "gateways", platform=True),
        *(
            Feed(
                DEPLOYMENTS,
                partial(parse_controller, table=controllers),
                "candidates",
                labels,
                fields,
                platform=True,
            )
            for labels, fields in selectors(controllers)
        ),
        # An Event is selected by a kind without its group.
        *(
            Feed(
                CORE_EVENTS,
                partial(parse_warning, kind=kind),
                "warnings",
                fields=field_selector(name),
                only_with=tuple(each.resource for each in kinds if each.resource.kind == name),
            )
            for name, kind in {kind.resource.kind: kind for kind in kinds}.items()
        ),
    ]


def _feeds_of(kind: Kind, settings: Settings) -> Iterator[Feed]:
    yield Feed(
        kind.resource, partial(kind.parse, label_keys=settings.metrics.labels), "targets", settings.selector
    )
    for resource, parse in kind.companions.items():
        yield Feed(resource, parse, "companions", platform=True, only_with=(kind.resource,))
    if kind.pods:
        for resource in kind.pods.workloads:
            read = partial(parse_workload, resource=resource, kind=kind)
            yield Feed(resource, read, "workloads", kind.pods.selector, only_with=(kind.resource,))
