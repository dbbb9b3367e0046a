"""What a test does to a cluster, playing its users and the upstream controllers.

An object is named by any dict with its apiVersion, kind and metadata: a builder's, or one read back.
"""

from __future__ import annotations

import base64
import copy
import json
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import yaml

from tests.rig import crds, objects
from tests.rig.control_plane import ControlPlane
from tests.rig.tools import REPO, tool
from tests.rig.waiting import wait_for

CHART = REPO / "charts/llm-health"
RELEASE = "llm-health"  # Also the name of its namespace and of its ServiceAccount.
OPERATOR_USER = f"system:serviceaccount:{RELEASE}:{RELEASE}"
STATE = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"namespace": RELEASE, "name": f"{RELEASE}-state"},
}


class Cluster(ControlPlane):
    """`with Cluster(directory) as cluster:` starts it with a set of CRDs, a Gateway and the chart."""

    def __init__(
        self,
        directory: Path,
        crd_set: str = "own",
        *,
        without: Sequence[str] = (),
        chart: bool = True,
        values: dict | None = None,
        controllers: Sequence[str] = (),
        tunnel: bool = False,
    ):
        super().__init__(directory, tunnel)
        self.crd_set = crd_set
        self._without = without
        self._chart = chart
        self._values = values
        self._controllers = controllers
        # By kind, and then by namespace and name: what the Gateway routes by.
        self.applied: dict[str, dict[tuple[str, str], dict]] = defaultdict(dict)

    def __enter__(self) -> Self:
        try:
            self.start(self._controllers)
            names = [name for name in crds.load(self.crd_set) if name not in (*self._without, *crds.OPTIONAL)]
            self.install_crds(*names)
            self.apply(objects.namespace(objects.GATEWAY_NAMESPACE))
            if crds.GATEWAYS in names:
                self.apply(objects.gateway())
            if self._chart:
                self.apply_chart(self._values)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def create(self, body: dict) -> dict:
        """Create an object, then write its status, if it has one, as its controller would."""
        served, path = self._collection(body)
        self._publish(body)
        return self._write_status(body, self.api.request("POST", path, body | {"apiVersion": served}))

    def apply(self, *bodies: dict) -> dict:
        """Create or replace objects, each with its status. Returns the first as stored."""
        # A real controller writes an address only once its route is there.
        for body in bodies:
            self._publish(body)
        stored = [
            self._replace(body, old) if (old := self.get(body)) else self.create(body) for body in bodies
        ]
        return stored[0]

    def get(self, body: dict) -> dict | None:
        return self.api.find(self._path(body))

    def list(self, api_version: str, kind: str, namespace: str | None = None, **query: str) -> list[dict]:
        served, path = self.api.collection(api_version, kind, namespace)
        items = self.api.request("GET", f"{path}?{urlencode(query)}")["items"]
        return [{"apiVersion": served, "kind": kind} | item for item in items]

    def patch(self, body: dict, change: dict) -> dict:
        """A merge patch. The status stays, so after a change of spec its observedGeneration is behind."""
        return self._publish(self.api.request("PATCH", self._path(body), change))

    def patch_status(self, body: dict, change: dict) -> dict:
        return self._publish(self.api.request("PATCH", f"{self._path(body)}/status", {"status": change}))

    def delete(self, body: dict) -> None:
        self.api.request("DELETE", self._path(body))
        self.applied[body["kind"]].pop(_key(body), None)

    def events(self, body: dict, reason: str | None = None) -> list[dict]:
        """Our Events regarding an object, oldest first, from any namespace. The object need not exist."""
        wanted = {
            "kind": body["kind"],
            "name": body["metadata"]["name"],
            "namespace": body["metadata"].get("namespace", ""),
        }
        selector = ",".join(f"regarding.{key}={value}" for key, value in wanted.items())
        ours = [
            event
            for event in self.list("events.k8s.io/v1", "Event", fieldSelector=selector)
            if "llm-health" in event.get("reportingController", "")
            and _group(event["regarding"].get("apiVersion", "")) == _group(body["apiVersion"])
            and reason in (None, event["reason"])
        ]
        return sorted(ours, key=lambda event: event["eventTime"])

    def install_crds(self, *names: str, crd_set: str | None = None) -> None:
        """Install or upgrade CRDs, by default from this cluster's own set, and wait until they are served."""
        definitions = [crds.load(crd_set or self.crd_set)[name] for name in names]
        for definition in definitions:
            self.apply(definition)
        for definition in definitions:
            wait_for(lambda definition=definition: all(self._served(definition)), timeout=60)
        self.api.forget_discovery()

    def remove_crds(self, *names: str) -> None:
        for name in names:
            definition = self.get(crds.reference(name))
            self.delete(definition)
            wait_for(lambda gone=definition: not self.get(gone) and not any(self._served(gone)), timeout=60)
        self.api.forget_discovery()

    def apply_chart(self, values: dict | None = None) -> None:
        """Apply what the chart renders, in a tenth of the time that Helm takes to install it."""
        flags = ["--namespace", RELEASE, "--no-hooks", "--values", "-"]
        text = self.helm("template", RELEASE, CHART, *flags, stdin=json.dumps(values or {}))
        self.apply(objects.namespace(RELEASE), *filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    def install_chart(self, values: dict | None = None) -> None:
        """Install or upgrade it as a Helm release, in a cluster that was started with `chart=False`."""
        values_file = self.directory / "values.json"
        values_file.write_text(json.dumps(values or {}))
        flags = ["--namespace", RELEASE, "--create-namespace", "--values", values_file]
        self.helm("upgrade", "--install", RELEASE, CHART, *flags)

    def metrics_key(self, namespace: str = RELEASE) -> str:
        secret = self.api.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{RELEASE}-metrics")
        return base64.b64decode(secret["data"]["key"]).decode()

    def expose(self, *urls: str) -> None:
        """Put local operators behind the chart's Service. It takes a cluster with a `tunnel`."""
        subsets = []
        for number, url in enumerate(urls, 1):
            pod = self.apply(objects.pod(objects.controller_deployment(RELEASE, RELEASE), number))
            target = {"kind": "Pod", "namespace": RELEASE, "name": pod["metadata"]["name"]}
            address = {"ip": pod["status"]["podIP"], "targetRef": target}
            subsets.append(
                {"addresses": [address], "ports": [{"name": "metrics", "port": urlsplit(url).port}]}
            )
        metadata = {"namespace": RELEASE, "name": RELEASE}
        self.apply({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets})

    def forget_state(self) -> None:
        """Or the next operator would miss the CRDs and controllers of an earlier test."""
        if self.get(STATE):
            self.delete(STATE)

    def kubeconfig_for(self, namespace: str = RELEASE, account: str = RELEASE) -> Path:
        """A ServiceAccount's kubeconfig, by default the chart's. Asking again rotates its token."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        reply = self.api.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
        return self.write_kubeconfig(f"{namespace}.{account}", reply["status"]["token"])

    def kubectl(self, *args: object, stdin: str = "") -> str:
        return self._run("kubectl", args, stdin)

    def helm(self, *args: object, stdin: str = "") -> str:
        return self._run("helm", args, stdin)

    def _run(self, name: str, args: Sequence[object], stdin: str) -> str:
        # Nothing is inherited, so that the user's own cluster, plugins and caches are out of reach.
        env = {"HOME": str(self.directory), "KUBECONFIG": str(self.kubeconfig)}
        command = [tool(name), *map(str, args)]
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise RuntimeError(f"{name} {' '.join(command[1:])} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _publish(self, body: dict) -> dict:
        self.applied[body["kind"]][_key(body)] = copy.deepcopy(body)
        return body

    def _collection(self, body: dict) -> tuple[str, str]:
        return self.api.collection(body["apiVersion"], body["kind"], body["metadata"].get("namespace"))

    def _path(self, body: dict) -> str:
        return f"{self._collection(body)[1]}/{body['metadata']['name']}"

    def _replace(self, body: dict, old: dict) -> dict:
        metadata = body["metadata"] | {"resourceVersion": old["metadata"]["resourceVersion"]}
        new = body | {"apiVersion": old["apiVersion"], "metadata": metadata}
        return self._write_status(body, self.api.request("PUT", self._path(body), new))

    def _write_status(self, body: dict, stored: dict) -> dict:
        if "status" not in body:
            return stored
        status = _caught_up(body["status"], stored["metadata"].get("generation", 1))
        return self.api.request("PUT", f"{self._path(body)}/status", stored | {"status": status})

    def _served(self, definition: dict) -> list[bool]:
        spec = definition["spec"]
        versions = [f"{spec['group']}/{version['name']}" for version in spec["versions"] if version["served"]]
        return [spec["names"]["kind"] in self.api.resources(version) for version in versions]


def _caught_up(status: Any, generation: int) -> Any:
    """A copy in which every observedGeneration is current: a builder cannot know the generation."""
    if isinstance(status, list):
        return [_caught_up(item, generation) for item in status]
    if isinstance(status, dict):
        return {
            key: generation if key == "observedGeneration" else _caught_up(value, generation)
            for key, value in status.items()
        }
    return status


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _key(body: dict) -> tuple[str, str]:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]
