"""The sets of CRDs that a cluster can start with.

`own` and `own-older` are small stand-ins, written here, that install in a moment. `current` and `older`
are the upstream projects' real ones, used when a copy lies beside the checkout in ../shared/crds.
"""

import gc
from functools import cache
from pathlib import Path

import yaml

from tests.rig.tools import REPO

UPSTREAM = REPO.parent / "shared/crds"
# Tests run over every set, and skip those that are not among SETS, which this machine has.
EVERY_SET = ["own", "own-older", "current", "older"]
SETS = EVERY_SET if UPSTREAM.is_dir() else ["own", "own-older"]

SERVICES = "llminferenceservices.serving.kserve.io"
CONFIGS = "llminferenceserviceconfigs.serving.kserve.io"
MODELS = "externalmodels.inference.opendatahub.io"
PROVIDERS = "externalproviders.inference.opendatahub.io"
LEGACY_MODELS = "externalmodels.maas.opendatahub.io"
ROUTES = "httproutes.gateway.networking.k8s.io"
GATEWAYS = "gateways.gateway.networking.k8s.io"
POOLS = "inferencepools.inference.networking.k8s.io"
LEADER_WORKER_SETS = "leaderworkersets.leaderworkerset.x-k8s.io"
CLASSIC_SERVICES = "inferenceservices.serving.kserve.io"
MODEL_REFS = "maasmodelrefs.maas.opendatahub.io"
SUBSCRIPTIONS = "maassubscriptions.maas.opendatahub.io"
AUTH_POLICIES = "maasauthpolicies.maas.opendatahub.io"


def _object(**properties: dict) -> dict:
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}


def _provider_spec(*auth_types: str) -> dict:
    """The two rules that make real migrations fail: the auth type, and a dot in the endpoint."""
    return _object(
        endpoint={"type": "string", "pattern": r"^[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)+$"},
        auth=_object(type={"type": "string", "enum": list(auth_types)}),
    )


# name: (kind, versions with the stored one first, schema of the spec)
OWN = {
    SERVICES: ("LLMInferenceService", ["v1alpha2", "v1alpha1"], _object()),
    CONFIGS: ("LLMInferenceServiceConfig", ["v1alpha2", "v1alpha1"], _object()),
    MODELS: ("ExternalModel", ["v1alpha1"], _object()),
    PROVIDERS: ("ExternalProvider", ["v1alpha1"], _provider_spec("apikey", "simple", "sigv4", "oauth2")),
    LEGACY_MODELS: ("ExternalModel", ["v1alpha1"], _object()),
    ROUTES: ("HTTPRoute", ["v1"], _object()),
    GATEWAYS: ("Gateway", ["v1"], _object()),
    POOLS: ("InferencePool", ["v1"], _object()),
    LEADER_WORKER_SETS: ("LeaderWorkerSet", ["v1"], _object()),
}
OWN_OLDER = {
    SERVICES: ("LLMInferenceService", ["v1alpha1"], _object()),
    CONFIGS: ("LLMInferenceServiceConfig", ["v1alpha1"], _object()),
    PROVIDERS: ("ExternalProvider", ["v1alpha1"], _provider_spec("simple", "sigv4", "oauth2")),
}
ALL = list(OWN)
# No cluster starts with these, so that all other tests show that they are not needed.
OPTIONAL = {
    CLASSIC_SERVICES: ("InferenceService", ["v1beta1"], _object()),
    MODEL_REFS: ("MaaSModelRef", ["v1alpha1"], _object()),
    SUBSCRIPTIONS: ("MaaSSubscription", ["v1alpha1"], _object()),
    AUTH_POLICIES: ("MaaSAuthPolicy", ["v1alpha1"], _object()),
}


@cache
def load(crd_set: str) -> dict[str, dict]:
    """The definitions of a set, by name. One of our own fills in where upstream's has no copy."""
    match crd_set:
        case "own":
            return {name: _define(name, *row) for name, row in (OWN | OPTIONAL).items()}
        case "own-older":
            return load("own") | {name: _define(name, *row) for name, row in OWN_OLDER.items()}
        case "current":
            return load("own") | _read(UPSTREAM / "current") | _read(UPSTREAM / "more")
        case "older":
            return load("current") | _read(UPSTREAM / "older")
    raise ValueError(f"no CRD set {crd_set!r}: choose from {SETS}")


def reference(name: str) -> dict:
    """Enough of a CRD to get it, or to ask for its Events."""
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
    }


def _define(name: str, kind: str, versions: list[str], spec: dict) -> dict:
    plural, _, group = name.partition(".")
    definition = reference(name)
    if group.endswith(".k8s.io"):
        # The API server takes a CRD in Kubernetes' own groups only with this annotation.
        definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test stand-in"}
    definition["spec"] = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural, "shortNames": ["llmisvc"] if name == SERVICES else []},
        "versions": [
            {
                "name": version,
                "served": True,
                "storage": version == versions[0],
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": _object(spec=spec, status=_object())},
            }
            for version in versions
        ],
    }
    return definition


def _read(directory: Path) -> dict[str, dict]:
    definitions = {}
    for path in sorted(directory.glob("*.yaml")):
        for definition in filter(None, yaml.load_all(path.read_bytes(), yaml.CSafeLoader)):
            definition.pop("status", None)  # The generator's placeholder; the API server writes the real one.
            definitions[definition["metadata"]["name"]] = definition
    # To walk them would stop this process, and so the servers that answer probes, for longer than a time-out.
    gc.freeze()
    return definitions
