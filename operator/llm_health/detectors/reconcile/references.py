"""Whether an object that a target names exists."""

from llm_health.detectors.causes.duties import deployments_of
from llm_health.detectors.context import Context
from llm_health.model.evidence import Names, Unreadable
from llm_health.model.target import Reference, Target


def may_exist(reference: Reference, target: Target, context: Context) -> bool:
    """The watches may be narrowed by a selector, so an absence is confirmed before it is reported."""
    if context.facts.has(reference.subject):
        return True
    if not context.facts.installed(reference.resource):
        return not context.facts.missing(reference.resource)
    homes = [reference.namespace]
    # A config is looked for beside the service, and then beside its controller.
    if not reference.namespace and (controllers := deployments_of(target, context)):
        homes = [target.subject.namespace, *(deployment.subject.namespace for deployment in controllers)]
    lists = (context.facts.evidence.ask(Names(reference.resource, home)) for home in homes)
    return any(isinstance(names, Unreadable) or reference.name in names for names in lists)
