"""Which Deployments are the controllers that they claim to be. A tenant can forge a name or a label."""

from collections.abc import Iterator

from llm_health.detectors.context import Context
from llm_health.detectors.platform.webhooks import hooks
from llm_health.kinds.controllers import known_homes
from llm_health.model.facts import Facts
from llm_health.model.objects import ControllerDeployment
from llm_health.model.target import Target


def believe(deployment: ControllerDeployment, facts: Facts) -> None:
    facts.controllers[deployment.subject] = deployment
    facts.deleted_controllers.pop(deployment.subject, None)


def in_platform_namespaces(context: Context) -> Iterator[ControllerDeployment]:
    """The candidates that the settings and the watched objects prove. It asks for no evidence."""
    if not (strangers := _strangers(context.facts)):
        return
    homes = known_homes(context.controllers.values(), context.settings)
    yield from (each for each in strangers if each.subject.namespace in homes)
    # One that serves webhooks has better proof than a Gateway beside it.
    hookless = [
        each for each in _strangers(context.facts) if not context.controllers[each.controller].webhooks
    ]
    shared = _gateway_homes({each.subject.namespace for each in hookless}, context)
    yield from (each for each in hookless if each.subject.namespace in shared)


def beside_webhooks(context: Context, trouble: bool) -> Iterator[ControllerDeployment]:
    """Only an admin can write a webhook configuration or a CRD, and so say where its Service lives."""
    if strangers := _strangers(context.facts):
        homes = {service.namespace for hook in hooks(context, trouble) for service in hook.services}
        yield from (each for each in strangers if each.subject.namespace in homes)


def _strangers(facts: Facts) -> list[ControllerDeployment]:
    return [each for subject, each in facts.candidates.items() if subject not in facts.controllers]


def _gateway_homes(namespaces: set[str], context: Context) -> set[str]:
    """Those with a Gateway that are no tenant's: it serves others' models, or they hold no model."""
    facts = context.facts
    if not (namespaces := namespaces & {gateway.namespace for gateway in facts.gateways}):
        return set()
    with_models = {subject.namespace for subject in facts.targets}
    empty = {each for each in namespaces - with_models if _sees_every_model(each, context)}
    shared = {
        home
        for subject, target in facts.targets.items()
        for home in _gateway_namespaces(target, facts)
        if home != subject.namespace
    }
    return empty | (namespaces & shared)


def _sees_every_model(namespace: str, context: Context) -> bool:
    installed = filter(context.facts.installed, context.kinds)
    return not context.settings.selector and all(context.facts.sees(kind, namespace) for kind in installed)


def _gateway_namespaces(target: Target, facts: Facts) -> Iterator[str]:
    routes = (*facts.routes.of(target.subject), *filter(None, map(facts.routes.get, target.uses)))
    # Anyone can name a Gateway, but only its controller can accept a route.
    parents = (parent for route in routes for parent in route.parents if parent.passes)
    return (parent.gateway.namespace for parent in parents if parent.gateway in facts.gateways)
