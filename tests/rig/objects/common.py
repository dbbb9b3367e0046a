"""The parts that all kinds share, and the plainest kinds."""

from datetime import UTC, datetime, timedelta


def ago(seconds: float = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def resource(api_version: str, kind: str, namespace: str, name: str, metadata: dict, **body: object) -> dict:
    metadata = {"name": name, "namespace": namespace} | metadata
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | body


def labelled(metadata: dict, labels: dict) -> dict:
    return metadata | {"labels": labels | metadata.get("labels", {})}


def condition(type_: str, ok: bool, reason: str, message: str = "", age: float = 0) -> dict:
    return {
        "type": type_,
        "status": str(ok),
        "reason": reason,
        "message": message,
        "lastTransitionTime": ago(age),
    }


def observed(*conditions: dict) -> list[dict]:
    """Conditions for the kinds that keep the observed generation in each, and not at the top."""
    return [each | {"observedGeneration": 1} for each in conditions]


def kserve_labels(name: str, component: str) -> dict:
    return {
        "app.kubernetes.io/part-of": "llminferenceservice",
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/component": f"llminferenceservice-{component}",
    }


def namespace(name: str, **metadata: object) -> dict:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name} | metadata}


def service_account(namespace: str, name: str = "llm-health-probe", **metadata: object) -> dict:
    return resource("v1", "ServiceAccount", namespace, name, metadata)


def warning_event(
    stored: dict, message: str, *, reason: str = "Error", count: int = 1, age: float = 0
) -> dict:
    """An upstream controller's complaint, first made `age` seconds ago, about an object as read back."""
    meta = stored["metadata"]
    subject = {key: stored[key] for key in ("apiVersion", "kind")}
    subject |= {key: meta[key] for key in ("namespace", "name", "uid")}
    return resource("v1", "Event", meta["namespace"], f"{meta['name']}.{reason.lower()}", {}) | {
        "involvedObject": subject,
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": count,
        "firstTimestamp": ago(age),
        "lastTimestamp": ago(),
        "source": {"component": f"{stored['kind']}Controller"},
        "reportingComponent": f"{stored['kind']}Controller",
    }
