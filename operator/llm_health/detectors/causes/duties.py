"""Which of the controllers that we have seen reconciles which kind."""

from llm_health.detectors.causes.commands import diagnose_log, find_deployment
from llm_health.detectors.context import Context
from llm_health.model.objects import ControllerDeployment
from llm_health.model.steps import NO_STEP, Step
from llm_health.model.target import Target


def known_deployments(context: Context) -> list[ControllerDeployment]:
    """Those that exist, and those that were deleted and have no successor."""
    facts = context.facts
    present = list(facts.controllers.values())
    names = {deployment.controller for deployment in present if not deployment.is_copy}
    deleted = (d for d, _ in facts.deleted_controllers.values() if not d.is_copy)
    return [*present, *(deployment for deployment in deleted if deployment.controller not in names)]


def duties(deployment: ControllerDeployment, context: Context) -> set[str]:
    """The CRDs whose objects it reconciles in this cluster."""
    others = (context.controllers[other.controller] for other in known_deployments(context))
    taken = {name for other in others if deployment.controller in other.replaces for name in other.reconciles}
    return set() if deployment.is_copy else set(context.controllers[deployment.controller].reconciles) - taken


def deployments_of(target: Target, context: Context) -> list[ControllerDeployment]:
    def serves(deployment: ControllerDeployment) -> bool:
        controller, own = context.controllers[deployment.controller], duties(deployment, context)
        relieved = deployment.is_copy or target.resource.name in set(controller.reconciles) - own
        if target.deleted and not relieved:
            return any(map(controller.removes, target.finalizers))
        return target.resource.name in own

    return list(filter(serves, known_deployments(context)))


def route_writers(target: Target, context: Context) -> list[ControllerDeployment]:
    """Those that write its HTTPRoute, and reconcile nothing else of it."""
    known = (each for each in known_deployments(context) if not each.is_copy)
    return [each for each in known if target.resource.name in context.controllers[each.controller].routes]


def log_step(target: Target, context: Context) -> Step:
    """The command that reads its controller's log or, if we see no such controller, that looks for one."""
    if seen := [d for d in deployments_of(target, context) if d.subject in context.facts.controllers]:
        return diagnose_log(seen[0].subject)
    usual = (c for c in context.controllers.values() if target.resource.name in c.reconciles)
    controller = max(usual, key=lambda each: bool(each.needs), default=None)
    return find_deployment(controller) if controller else NO_STEP
