"""The standing reads: the operator watches each of them, and `check` lists each."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from llm_health.cluster.source import Source
from llm_health.kinds import KINDS
from llm_health.kinds.controllers import parse_controller, selectors
from llm_health.kinds.fields import Body, text, word
from llm_health.kinds.gateway_api import parse_gateway, parse_route
from llm_health.kinds.llm_configs import parse_config
from llm_health.kinds.warning_events import field_selector, parse_warning
from llm_health.kinds.workloads import CHILD_SELECTOR, parse_workload
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import Config, ControllerDeployment, Gateway, Route, WarningEvent, Workload
from llm_health.model.resources import (
    CORE_EVENTS,
    DEPLOYMENTS,
    GATEWAYS,
    HTTP_ROUTES,
    LEADER_WORKER_SETS,
    LLM_CONFIGS,
    Resource,
)
from llm_health.model.target import Target
from llm_health.settings import Controller, Settings
from llm_health.text import printable

log = logging.getLogger(__name__)

Item = Target | Config | Gateway | Route | Workload | ControllerDeployment | WarningEvent


@dataclass(frozen=True, eq=False)
class Feed:
    resource: Resource
    parse: Callable[[Body], Item | None]
    # The field of Facts that holds its objects.
    shelf: str
    labels: str = ""
    fields: str = ""
    # Its objects are the platform's, so they live outside the tenants' namespaces.
    platform: bool = False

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
        if not self.resource.custom:
            return self.resource.versions[0]
        presence = facts.crds.get(self.resource.name)
        return presence.version if presence else None

    async def scopes(self, source: Source, settings: Settings) -> list[str]:
        """The namespaces to read it in; the empty name stands for all."""
        others = settings.platform_namespaces if self.platform and settings.namespaces else []
        wanted = sorted({*settings.namespaces, *others})
        return await source.scopes(self.resource, wanted, prefer_all=self.platform and not others)


def feeds(settings: Settings, controllers: Collection[Controller]) -> list[Feed]:
    return [
        *(
            Feed(
                resource,
                partial(kind.parse, label_keys=settings.metrics.labels),
                "targets",
                settings.selector,
            )
            for resource, kind in KINDS.items()
        ),
        Feed(HTTP_ROUTES, parse_route, "routes"),
        Feed(LLM_CONFIGS, parse_config, "configs", platform=True),
        Feed(GATEWAYS, parse_gateway, "gateways", platform=True),
        *(
            Feed(resource, partial(parse_workload, resource=resource), "workloads", CHILD_SELECTOR)
            for resource in (DEPLOYMENTS, LEADER_WORKER_SETS)
        ),
        *(
            Feed(
                DEPLOYMENTS,
                partial(parse_controller, table=controllers, namespaces=settings.platform_namespaces),
                "controllers",
                labels,
                fields,
                platform=True,
            )
            for labels, fields in selectors(controllers)
        ),
        *(
            Feed(CORE_EVENTS, parse_warning, "warnings", fields=field_selector(kind))
            for kind in sorted({resource.kind for resource in KINDS})
        ),
    ]
