"""Writes objects and logs in the layouts of `oc adm must-gather` and `kubectl cluster-info dump`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import yaml

IMAGE = "registry-example-com-must-gather-sha256-0123"
# A namespace's inspection gives one list of each of these. Other kinds have a file for each object.
LISTED = ("Pod", "Deployment", "Event", "Service", "EndpointSlice")


def write(path: Path, content: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def as_yaml(document: object) -> str:
    return yaml.dump(json.loads(json.dumps(document)), Dumper=yaml.CSafeDumper)


def as_list(bodies: Iterable[dict]) -> dict:
    return {"apiVersion": "v1", "kind": "List", "items": list(bodies)}


def timestamp(*times: float) -> str:
    return "".join(f"{datetime.fromtimestamp(t, UTC):%F %T.%f}123 +0000 UTC m=+0.1\n" for t in times)


def must_gather(
    root: Path, bodies: Iterable[dict], times: Iterable[float], logs: Mapping[str, str] = {}
) -> Path:
    """A key of `logs` is NAMESPACE/POD/CONTAINER/current or /previous."""
    top, lists = root / IMAGE, defaultdict(list)
    write(top / "timestamp", timestamp(*times))
    for body in bodies:
        namespace, name = body["metadata"].get("namespace"), body["metadata"]["name"]
        home = top / (f"namespaces/{namespace}" if namespace else "cluster-scoped-resources")
        folder = home / (body["apiVersion"].rpartition("/")[0] or "core") / f"{body['kind'].lower()}s"
        if body["kind"] in LISTED:
            lists[folder.with_suffix(".yaml"), body["apiVersion"], body["kind"]].append(body)
        else:
            write(folder / f"{name}.yaml", f"---\n{as_yaml(body)}")
        if body["kind"] == "Pod":
            write(home / f"pods/{name}/{name}.yaml", as_yaml(body))
    for (path, version, kind), items in lists.items():
        write(path, as_yaml({"apiVersion": version, "kind": f"{kind}List", "items": items}))
    for key, content in logs.items():
        namespace, pod, container, run = key.split("/")
        write(top / f"namespaces/{namespace}/pods/{pod}/{container}/{container}/logs/{run}.log", content)
    return root


def section(key: str, content: str) -> str:
    """One container's log in a dump."""
    namespace, pod, container = key.split("/")
    whose = f"logs for container {container} of pod {namespace}/{pod} ===="
    return f"==== START {whose}\n{content}==== END {whose}\n"
