"""The commands that a message ends with."""

from llm_health.model.findings import Subject


def describe(subject: Subject) -> str:
    kind = ".".join(filter(None, (subject.kind.lower(), subject.group)))
    namespace = f" -n {subject.namespace}" if subject.namespace else ""
    return f"Run: kubectl describe {kind}{namespace} {subject.name}"


def diagnose_log(deployment: Subject) -> str:
    """We read no logs ourselves: they would leak into tenants' Events."""
    namespace = deployment.namespace or "CONTROLLER_NAMESPACE"
    return f"Run: kubectl logs -n {namespace} deployment/{deployment.name} | llm-health logs -"
