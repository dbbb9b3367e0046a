"""The LLMInferenceServiceConfigs that a service names in `baseRefs`, for what its status does not show."""

from typing import Any

from llm_health.kinds.fields import Body, number, text
from llm_health.model.facts import Facts
from llm_health.model.objects import Config
from llm_health.model.resources import LLM_CONFIGS
from llm_health.model.target import Target

KEDA_PATHS = (("scaling", "keda"), ("scaling", "wva", "keda"))


def parse_config(body: Body) -> Config:
    subject = LLM_CONFIGS.subject(text(body, "metadata", "namespace"), text(body, "metadata", "name"))
    return Config(subject, idle_replicas(body.get("spec")))


def idle_replicas(spec: Any) -> int | None:
    counts = (number(spec, *path, "idleReplicaCount") for path in KEDA_PATHS)
    return next((count for count in counts if count is not None), None)


def may_scale_to_zero(target: Target, own_idle_replicas: int | None, autoscaled: bool, facts: Facts) -> bool:
    """Its own spec beats its configs, and a later config an earlier one."""
    if own_idle_replicas is not None:
        return own_idle_replicas == 0
    # KServe looks beside the service, and then beside its controller.
    homes = [target.subject.namespace, *(deployment.namespace for deployment in facts.controllers)]
    for name in (ref.name for ref in reversed(target.references) if ref.resource == LLM_CONFIGS):
        config = next(filter(None, (facts.configs.get(LLM_CONFIGS.subject(h, name)) for h in homes)), None)
        # To keep a GPU awake is worse than to verify less.
        if not config and autoscaled:
            return True
        if config and config.idle_replicas is not None:
            return config.idle_replicas == 0
    return False
