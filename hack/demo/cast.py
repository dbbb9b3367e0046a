"""The objects of the demo, as the upstream controllers would leave them."""

from tests.rig import objects

PLATFORM = "opendatahub"
NAMESPACES = [PLATFORM, "chat", "search", "maas", "tenant-a"]
NO_GPU = "0/6 nodes are available: 6 Insufficient nvidia.com/gpu."


def _service(namespace: str, name: str, **options: object) -> list[dict]:
    """The LLMInferenceService comes first, then its Deployment, route and pod."""
    pod = options.pop("pod", {})
    stack = objects.llm_stack(namespace, name, **options)
    has_pod = not options.get("stopped") and options.get("replicas") != 0
    return [*stack, objects.pod(stack[1], **pod)] if has_pod else stack


def payload_processing(*, crashing: bool) -> list[dict]:
    deployment = objects.controller_deployment(PLATFORM, "payload-processing", ready=0 if crashing else 1)
    # It waits two minutes for its CRDs before it exits.
    crash = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "last_run": 121, "restarts": 4}
    return [deployment, objects.pod(deployment, **crash if crashing else {})]


CONTROLLERS = [
    objects.controller_deployment(PLATFORM, name)
    for name in ("llmisvc-controller-manager", "odh-model-controller")
]

# None of these may ever get a warning. Each is under the serving state that it should have.
HEALTHY = {
    "ok": [
        _service("chat", "mistral", scheduler=True),
        _service("chat", "qwen-lora", adapters=["sql"]),
        _service("search", "phi"),
    ],
    "starting": [_service("chat", "mixtral-loading", ready=False, pod={"ready": False})],
    "stopped": [_service("search", "gemma-stopped", stopped=True)],
    "idle": [_service("search", "falcon-idle", replicas=0)],
}

HUNG_ENGINE = _service("chat", "llama", scheduler=True)
HUNG_PICKER = _service("chat", "granite", scheduler=True)
HELD = _service("tenant-a", "ipp-route", finalizers=["serving.kserve.io/llmisvc-finalizer"])
WITHOUT_GPU = _service("search", "deepseek", ready=False, pod={"unschedulable": NO_GPU})
LEGACY = objects.legacy_model("maas", "gpt-4o")

# The routes behind which no pod is ready.
WITHOUT_READY_POD = ("chat/mixtral-loading", "search/deepseek")
