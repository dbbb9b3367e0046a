"""The API resources that we read."""

from typing import NamedTuple

from llm_health.model.findings import Subject
from llm_health.text import visible


class Resource(NamedTuple):
    group: str
    plural: str
    kind: str
    # The first that the cluster serves is read. Storage versions lead, since they need no webhook.
    versions: tuple[str, ...] = ("v1",)

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def custom(self) -> bool:
        return "." in self.group

    @property
    def wanted(self) -> str:
        """The API versions that would do, for a message."""
        return " or ".join(map(self.api_version, self.versions)) or self.group

    def subject(self, namespace: str, name: str) -> Subject:
        """A reference, unlike an object's own name, may hold any text."""
        return Subject(self.group, self.kind, visible(namespace), visible(name))

    def api_version(self, version: str = "") -> str:
        return f"{self.group}/{version or self.versions[0]}".lstrip("/")

    def path(self, namespace: str = "", name: str = "", version: str = "") -> str:
        root = "apis" if self.group else "api"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/" + "/".join(filter(None, (root, self.api_version(version), scope, self.plural, name)))


_KSERVE, _GATEWAY_API = "serving.kserve.io", "gateway.networking.k8s.io"
_ALPHA = ("v1alpha1",)

LLM_SERVICES = Resource(_KSERVE, "llminferenceservices", "LLMInferenceService", ("v1alpha2", "v1alpha1"))
LLM_CONFIGS = Resource(
    _KSERVE, "llminferenceserviceconfigs", "LLMInferenceServiceConfig", ("v1alpha2", "v1alpha1")
)
EXTERNAL_MODELS = Resource("inference.opendatahub.io", "externalmodels", "ExternalModel", _ALPHA)
EXTERNAL_PROVIDERS = Resource("inference.opendatahub.io", "externalproviders", "ExternalProvider", _ALPHA)
LEGACY_MODELS = Resource("maas.opendatahub.io", "externalmodels", "ExternalModel", _ALPHA)
HTTP_ROUTES = Resource(_GATEWAY_API, "httproutes", "HTTPRoute")
GATEWAYS = Resource(_GATEWAY_API, "gateways", "Gateway")
POOLS = Resource("inference.networking.k8s.io", "inferencepools", "InferencePool")
ALPHA_POOLS = Resource("inference.networking.x-k8s.io", "inferencepools", "InferencePool", ("v1alpha2",))
LEADER_WORKER_SETS = Resource("leaderworkerset.x-k8s.io", "leaderworkersets", "LeaderWorkerSet")
SCALED_OBJECTS = Resource("keda.sh", "scaledobjects", "ScaledObject", _ALPHA)
AUTH_POLICIES = Resource("kuadrant.io", "authpolicies", "AuthPolicy")

CUSTOM = {
    resource.name: resource
    for resource in (
        LLM_SERVICES,
        LLM_CONFIGS,
        EXTERNAL_MODELS,
        EXTERNAL_PROVIDERS,
        LEGACY_MODELS,
        HTTP_ROUTES,
        GATEWAYS,
        POOLS,
        ALPHA_POOLS,
        LEADER_WORKER_SETS,
        SCALED_OBJECTS,
        AUTH_POLICIES,
    )
}

DEPLOYMENTS = Resource("apps", "deployments", "Deployment")
PODS = Resource("", "pods", "Pod")
NODES = Resource("", "nodes", "Node")
SERVICES = Resource("", "services", "Service")
CONFIG_MAPS = Resource("", "configmaps", "ConfigMap")
NAMESPACES = Resource("", "namespaces", "Namespace")
CORE_EVENTS = Resource("", "events", "Event")
EVENTS = Resource("events.k8s.io", "events", "Event")
LEASES = Resource("coordination.k8s.io", "leases", "Lease")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "endpointslices", "EndpointSlice")
CRDS = Resource("apiextensions.k8s.io", "customresourcedefinitions", "CustomResourceDefinition")
WEBHOOK_CONFIGURATIONS = (
    Resource("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
    Resource(
        "admissionregistration.k8s.io", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration"
    ),
)


def custom_resource(name: str) -> Resource:
    """The resource of a CRD's name. Any version will do for one that only the settings know."""
    plural, _, group = name.partition(".")
    return CUSTOM.get(name) or Resource(group, plural, "", ())
