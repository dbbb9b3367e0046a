"""A real etcd and kube-apiserver on loopback. There is no kubelet, so no pod ever runs."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path

from tests.rig import audit
from tests.rig.api import Api, ApiError
from tests.rig.ports import free_port
from tests.rig.process import Process
from tests.rig.tls import Authority
from tests.rig.tools import tool
from tests.rig.tunnel import Tunnel
from tests.rig.waiting import wait_for


class ControlPlane:
    def __init__(self, directory: Path, tunnel: bool = False):
        self.directory = directory
        self._tunnel = Tunnel(directory) if tunnel else None
        self._authority = Authority(directory)
        self._port = free_port()
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes: dict[str, Process] = {}
        self._admin_token = secrets.token_hex()
        self.url = f"https://127.0.0.1:{self._port}"
        self.api = Api(self.url, self._authority.ca_file, self._admin_token)
        self.audit = audit.AuditLog(directory / "audit.log")
        self.kubeconfig = self.write_kubeconfig("admin", self._admin_token)

    def start(self, controllers: Sequence[str] = ()) -> None:
        """`controllers` are those of kube-controller-manager to run, such as "namespace-controller"."""
        certificate = self._authority.issue("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.directory / "serving.pem")
        self._authority.issue("accounts").private_key_pem.write_to_path(self.directory / "accounts.key")
        (self.directory / "tokens.csv").write_text(f"{self._admin_token},admin,admin,system:masters\n")
        (self.directory / "audit-policy.json").write_text(json.dumps(audit.POLICY))
        self._start_etcd()
        self.start_api_server()
        if controllers:
            self._spawn(
                "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                f"--controllers={','.join(controllers)}",
                "--leader-elect=false",
                "--secure-port=0",
            )

    def stop(self) -> None:
        for process in reversed(self._processes.values()):
            process.kill()
        if self._tunnel:
            self._tunnel.stop()

    def start_api_server(self) -> None:
        """Start it, or start it again on the same port and data, and wait until it is ready."""
        files = self.directory
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            f"--tls-cert-file={files}/serving.pem",
            f"--tls-private-key-file={files}/serving.pem",
            f"--token-auth-file={files}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={files}/accounts.key",
            f"--service-account-signing-key-file={files}/accounts.key",
            "--service-cluster-ip-range=198.18.0.0/16",
            f"--audit-policy-file={files}/audit-policy.json",
            f"--audit-log-path={self.audit.path}",
            "--audit-log-maxsize=10000",  # Megabytes: a rotation would void the marks.
            # The default reconciler refuses to publish a loopback address.
            "--endpoint-reconciler-type=none",
            # It would refuse every pod, since no controller makes a namespace's default account.
            "--disable-admission-plugins=ServiceAccount",
            *([self._tunnel.flag] if self._tunnel else []),
        )
        wait_for(self._is_ready, timeout=90)

    def stop_api_server(self) -> None:
        """Kill it, as a crash would. A graceful stop waits up to a minute for open watches."""
        self._processes["kube-apiserver"].kill()

    def signal_api_server(self, number: int) -> None:
        """SIGSTOP makes watches go silent without closing, and SIGCONT ends that."""
        self._processes["kube-apiserver"].signal(number)

    def write_kubeconfig(self, user: str, token: str) -> Path:
        """The token is in a file of its own, as in a pod, so writing it again rotates it."""
        token_file = self.directory / f"{user}.token"
        staged = token_file.with_suffix(".new")
        staged.write_text(token)
        staged.replace(token_file)
        cluster = {"server": self.url, "certificate-authority": str(self._authority.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": user, "user": {"tokenFile": str(token_file)}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
            "current-context": "rig",
        }
        path = self.directory / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def _start_etcd(self) -> None:
        peer_url = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        )

    def _spawn(self, name: str, *flags: str) -> None:
        self._processes[name] = Process([tool(name), *flags], self.directory / f"{name}.log")

    def _is_ready(self) -> bool:
        self._processes["etcd"].require_running()
        self._processes["kube-apiserver"].require_running()
        try:
            self.api.request("GET", "/readyz")
            self.api.request("GET", "/api/v1/namespaces/default")  # Made a moment after it says ready.
        except ApiError as error:
            raise AssertionError(error) from None
        return True
