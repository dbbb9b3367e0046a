"""One operator before many targets, for a module that has one test for each row of a table."""

import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.rig import objects
from tests.rig.cluster import Cluster
from tests.rig.gateway import Gateway
from tests.rig.operator import Operator, Result, call_cli
from tests.rig.permissions import audited_operator
from tests.rig.settings import write_settings


class Scene(ExitStack):
    """`with Scene(cluster, directory) as scene:` has a namespace and a gateway of its own."""

    operator: Operator

    def __init__(self, cluster: Cluster, directory: Path, **settings: Any):
        super().__init__()
        self.cluster, self._directory = cluster, directory
        self.namespace = f"scene-{secrets.token_hex(4)}"
        cluster.create(objects.namespace(self.namespace))
        cluster.forget_state()
        self.gateway = self.enter_context(Gateway(cluster))
        self._settings = settings | {
            "gateway": self.gateway,
            "namespaces": [self.namespace],
            "platformNamespaces": [objects.GATEWAY_NAMESPACE],
        }

    def start_operator(self) -> Operator:
        self.operator = self.enter_context(audited_operator(self.cluster, self._directory, **self._settings))
        return self.operator.wait_ready()

    def cli(self, *args: object) -> Result:
        """Run a command as the cluster's admin, with the operator's settings."""
        config = self._directory / "cli.yaml"
        write_settings(config, **self._settings)
        return call_cli(*args, "--kubeconfig", self.cluster.kubeconfig, "--config", config)

    def events(self, name: str) -> list[dict]:
        """The Events in the namespace that regard anything of that name."""
        selector = f"regarding.name={name}"
        return self.cluster.list("events.k8s.io/v1", "Event", self.namespace, fieldSelector=selector)
