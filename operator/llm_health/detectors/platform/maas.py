"""Which Gateways belong to Models as a Service.

Those send /v1/models to maas-api, whatever the model header says, and it then asks every model that it lists.
"""

from llm_health.detectors.context import Context
from llm_health.model.findings import Subject
from llm_health.model.probing import Plan
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Target

_API, _API_ROUTE, _DEFAULT_GATEWAY = "maas-api", "maas-api-route", "maas-default-gateway"


def is_behind_maas(target: Target, plan: Plan, context: Context) -> bool:
    """Any one sign will do, since a user may be able to read only one of them."""
    facts = context.facts
    users = (facts.targets[subject] for subject in context.users.get(target.subject, ()))
    named = {user.gateway for user in users} | {
        deployment.gateway for deployment in facts.controllers.values() if deployment.controller == _API
    }
    return any(
        gateway.name == _DEFAULT_GATEWAY or gateway in named or _has_api_route(gateway, context)
        for gateway in filter(None, {endpoint.gateway for endpoint in plan.endpoints})
    )


def _has_api_route(gateway: Subject, context: Context) -> bool:
    api = context.controllers.get(_API)
    homes = (gateway.namespace, *context.settings.platform_namespaces, *(api.authorizes_from if api else ()))
    routes = filter(None, (context.facts.routes.get(HTTP_ROUTES.subject(home, _API_ROUTE)) for home in homes))
    return any(parent.gateway == gateway for route in routes for parent in route.parents)
