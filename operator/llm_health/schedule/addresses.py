"""Which address of a tenant's Service belongs to its workload, and so may be asked."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from llm_health.detectors.context import Context
from llm_health.model.evidence import Unreadable
from llm_health.model.findings import Subject
from llm_health.model.objects import POD_NAME_KEEPS, Pod, ServiceSpec
from llm_health.model.probing import Dial, Endpoint
from llm_health.model.resources import SERVICES
from llm_health.text import printable_name

# The gateway that Knative points its Services at, and where Istio, Kourier and Contour run it.
_KNATIVE_GATEWAY = re.compile(
    r"(knative-local-gateway|cluster-local-gateway|kourier-internal|envoy)"
    r"\.([-a-z0-9]+)\.svc(?:\.cluster\.local)?\.?"
)
_KNATIVE_INGRESS = (
    "istio-system",
    "kourier-system",
    "contour-internal",
    "knative-serving",
    "knative-serving-ingress",
)


def dial_for(
    endpoint: Endpoint, spec: ServiceSpec | Unreadable | None, pods: Iterable[Pod], context: Context
) -> Dial:
    if isinstance(spec, Unreadable):
        # As for a route whose Gateway the user may not read.
        return Dial(endpoint.host) if context.once else Dial(refusal=spec.why)
    if not spec:
        return Dial()
    hosts = context.settings.probe.allowed_hosts if spec.external_name else ()
    if knative_gateway(endpoint, spec, context) or any(
        fnmatchcase(spec.external_name, h.lower()) for h in hosts
    ):
        return Dial(spec.external_name)
    if spec.external_name:
        said = f"its Service {endpoint.service} leads to {printable_name(spec.external_name)}"
        advice = "If that is intended, add that name to probe.allowedHosts"
        return Dial(refusal=f"{said}, and not to its pods. {advice}")
    if not spec.selects_pods:
        return Dial(refusal=f"its Service {endpoint.service} has no selector, and so may lead anywhere")
    pod = next((pod for pod in pods if pod.ready), None)
    if spec.cluster_ip or not pod:
        return Dial(spec.cluster_ip)
    # Nothing maps the port of a headless Service, and some releases of KServe leave the pod's out of its URL.
    is_portless = endpoint.url.endswith(":80") and pod.name.startswith(endpoint.service[:POD_NAME_KEEPS])
    return Dial(pod.address, url=f"http://{endpoint.host}:{pod.port}" * is_portless)


def knative_gateway(
    endpoint: Endpoint, spec: ServiceSpec | Unreadable | None, context: Context
) -> Subject | None:
    service = _KNATIVE_GATEWAY.fullmatch(spec.external_name) if isinstance(spec, ServiceSpec) else None
    if (
        endpoint.shared
        and service
        and service[2] in (*_KNATIVE_INGRESS, *context.settings.platform_namespaces)
    ):
        return SERVICES.subject(service[2], service[1])
    return None
