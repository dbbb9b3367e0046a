"""Open Data Hub's ExternalModel: a route to one or more providers outside the cluster."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from llm_health.kinds.fields import Body, items, number, text, word
from llm_health.kinds.gateway_api import (
    count_comparisons,
    dead_end,
    listener_addresses,
    path_endpoints,
    require_few_endpoints,
    why_no_route,
)
from llm_health.kinds.kind import Kind, label_reader, readiness
from llm_health.model.facts import Facts
from llm_health.model.findings import Layer, Subject
from llm_health.model.objects import Route
from llm_health.model.probing import Plan
from llm_health.model.resources import EXTERNAL_MODELS, EXTERNAL_PROVIDERS, GATEWAYS, HTTP_ROUTES
from llm_health.model.target import Reference, Target, Task

# The gateway translates chat into the other formats that it knows.
_FORMATS = {"openai-chat": Task.CHAT, "messages": Task.MESSAGES, "openai-responses": Task.RESPONSES}


class Routing(NamedTuple):
    model: str
    task: Task
    # Why the controller of a legacy one refuses it, if it does.
    objection: str = ""


def _describe(body: Body) -> dict[str, Any]:
    namespace, name = word(body, "metadata", "namespace"), text(body, "metadata", "name")
    used = [ref for ref in items(body, "spec", "externalProviderRefs") if number(ref, "weight") != 0]
    names = dict.fromkeys(filter(None, (text(ref, "ref", "name") for ref in used)))
    providers = [Reference(EXTERNAL_PROVIDERS, namespace, provider) for provider in names]
    tasks = {_FORMATS.get(text(ref, "apiFormat"), Task.CHAT) for ref in used}
    model = text(body, "spec", "modelName") or name
    return {
        **readiness(body, {"Ready": Layer.CONTROLLER}),
        "references": tuple(providers),
        "needs": ((EXTERNAL_PROVIDERS,), (HTTP_ROUTES,), (GATEWAYS,)),
        "provider": providers[0].subject if len(providers) == 1 else None,
        "secrets": tuple(filter(None, (text(ref, "auth", "secretRef", "name") for ref in used))),
        "claim": Subject(EXTERNAL_MODELS.group, "ModelName", "", model),
        "routing": Routing(model, tasks.pop() if len(tasks) == 1 else Task.CHAT),
        "route": HTTP_ROUTES.subject(namespace, text(body, "status", "httpRouteName") or name),
    }


def routes_of(target: Target, facts: Facts) -> Sequence[Route]:
    named = facts.routes.get(target.route) if target.route else None
    return [named] if named else facts.routes.of(target.subject)


def plan(target: Target, facts: Facts) -> Plan:
    routing: Routing = target.routing
    namespace, routes = target.subject.namespace, routes_of(target, facts)
    comparisons = count_comparisons(routes, 0, facts)
    found = list(dict.fromkeys(address for route in routes for address in listener_addresses(route, facts)))
    require_few_endpoints(len(found))
    by_path = path_endpoints(found, _path(target, routes), namespace, facts)
    endpoints = tuple(endpoint._replace(task=routing.task) for endpoint in by_path)
    no_route = why_no_route(routes, namespace, facts)
    return Plan(
        endpoints,
        routing.model,
        no_route=no_route,
        dead_end=bool(dead_end(routes)),
        billed=True,
        comparisons=comparisons,
    )


def _path(target: Target, routes: Iterable[Route]) -> str:
    """Controllers differ: the path may end in the object's name or the model's, or lack the namespace."""
    usual = f"/{target.subject.path}"
    paths = [match.path for route in routes for match in route.matches if match.path and match.backends]
    return usual if usual in paths or not paths else paths[0]


KIND = Kind(
    EXTERNAL_MODELS, _describe, plan=plan, route_owner=label_reader("inference.opendatahub.io/external-model")
)
