"""Builders of objects as their controllers leave them: plain dicts, valid under every set of CRDs.

Each is healthy unless told otherwise. Extra keywords go into the metadata: labels, annotations, finalizers.
Change anything else on the dict itself; `del body["status"]` makes one that no controller has seen.
"""

from tests.rig.objects.classic import classic_gateway, classic_route, inference_service, predictor_deployment
from tests.rig.objects.common import ago, condition, namespace, service_account, warning_event
from tests.rig.objects.external import external_model, external_provider, legacy_model, migrated
from tests.rig.objects.knative import knative_service, revision_deployment
from tests.rig.objects.kserve import llm_config, llm_service, llm_stack, never_built, one_way, sprawl
from tests.rig.objects.maas import auth_policy, model_ref, subscription
from tests.rig.objects.platform import (
    conversion,
    endpoint_slice,
    lease,
    webhook_configuration,
    webhook_service,
)
from tests.rig.objects.routing import GATEWAY_NAMESPACE, gateway, http_route, route_match, route_rule
from tests.rig.objects.workloads import (
    controller_deployment,
    node,
    on_node,
    payload_processor,
    pod,
    restart,
    service_of,
    set_ready,
    with_ready,
    workload_deployment,
)

__all__ = [
    "GATEWAY_NAMESPACE",
    "ago",
    "auth_policy",
    "classic_gateway",
    "classic_route",
    "condition",
    "controller_deployment",
    "conversion",
    "endpoint_slice",
    "external_model",
    "external_provider",
    "gateway",
    "http_route",
    "inference_service",
    "knative_service",
    "lease",
    "legacy_model",
    "llm_config",
    "llm_service",
    "llm_stack",
    "migrated",
    "model_ref",
    "namespace",
    "never_built",
    "node",
    "on_node",
    "one_way",
    "payload_processor",
    "pod",
    "predictor_deployment",
    "restart",
    "revision_deployment",
    "route_match",
    "route_rule",
    "service_account",
    "service_of",
    "set_ready",
    "sprawl",
    "subscription",
    "warning_event",
    "webhook_configuration",
    "webhook_service",
    "with_ready",
    "workload_deployment",
]
