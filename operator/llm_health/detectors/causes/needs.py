"""The CRDs that a target needs: by its spec, or because its controller says that it lacks one."""

from llm_health.detectors.context import Context
from llm_health.model.facts import Facts
from llm_health.model.objects import WarningEvent
from llm_health.model.resources import Resource
from llm_health.model.target import Target

# controller-runtime's longest pause between retries, and a little more.
MAX_RETRY_PAUSE = 1100


def warnings_of(target: Target, facts: Facts) -> list[WarningEvent]:
    return [event for event in facts.warnings.of(target.subject) if event.owner_uid in ("", target.uid)]


def named_kinds(target: Target, facts: Facts, since: float = 0) -> list[Resource]:
    """Those in its conditions, and in its Warning Events from `since` on."""
    events = (event for event in warnings_of(target, facts) if event.last >= since)
    named = (*(condition.lacks for condition in target.failing), *(event.lacks for event in events))
    return list(dict.fromkeys(filter(None, named)))


def lacked_kinds(target: Target, context: Context) -> list[Resource]:
    """Those that its controller still says it lacks."""
    # An Event outlives its cause by an hour. One that still holds is repeated, and Ready has not risen since.
    since = max(context.now - MAX_RETRY_PAUSE, (target.ready_changed or 0) if target.ready else 0)
    return named_kinds(target, context.facts, since)


def unmet_needs(target: Target, context: Context) -> list[Resource]:
    if target.stopped or target.deleted:
        return []
    named = ((resource,) for resource in lacked_kinds(target, context))
    return list(dict.fromkeys(context.facts.unmet((*named, *target.needs))))
