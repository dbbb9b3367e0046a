"""Fixtures over tests.rig.

Each xdist worker keeps one cluster per set of CRDs, and a test has namespaces of its own in it. A test that
changes anything cluster-wide (RBAC, the API server), or looks at all of it, takes a `private_cluster`.
"""

import itertools
import os
import secrets
from contextlib import ExitStack
from functools import cache

import hypothesis
import pytest

from tests.rig import Authority, Cluster, Gateway, Server, call_cli, crds, objects, write_settings
from tests.rig.permissions import audited_operator
from tests.rig.tools import MissingTool, tool

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis.settings.load_profile("quick")

# The Go programs that tests start are short-lived, and would spend a third of their time collecting garbage.
os.environ.setdefault("GOGC", "800")

pytest_plugins = ["tests.crd_sets", "tests.schedule"]


@pytest.fixture(scope="session")
def tools():
    """Skips a test where the programs are not installed, except in CI, where that fails it."""
    try:
        for name in ("etcd", "kube-apiserver", "kubectl", "helm"):
            tool(name)
    except MissingTool as missing:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(missing))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_directory(tmp_path):
    numbers = itertools.count(1)

    def make(prefix):
        directory = tmp_path / f"{prefix}-{next(numbers)}"
        directory.mkdir()
        return directory

    return make


@pytest.fixture
def crd_set():
    return "own"


@pytest.fixture(scope="session")
def shared_cluster(tools, tmp_path_factory):
    with ExitStack() as stack:
        yield cache(lambda crd_set: stack.enter_context(Cluster(tmp_path_factory.mktemp(crd_set), crd_set)))


@pytest.fixture
def cluster(shared_cluster, crd_set):
    return shared_cluster(crd_set)


@pytest.fixture
def private_cluster(tools, cleanup, new_directory, crd_set):
    """Starts a cluster for this test alone. Takes the options of Cluster."""

    def start(crd_set=crd_set, **options):
        return cleanup.enter_context(Cluster(new_directory("cluster"), crd_set, **options))

    return start


@pytest.fixture
def remove_crds(cluster, cleanup):
    """Takes CRDs out of the shared cluster until the test ends. None of their objects may have finalizers."""

    def forget(names):
        for name in names:
            for event in cluster.events(crds.reference(name)):
                cluster.delete(event)

    def remove(*names):
        forget(names)
        cleanup.callback(forget, names)
        cleanup.callback(cluster.install_crds, *names)
        cluster.remove_crds(*names)

    return remove


@pytest.fixture
def namespace(cluster):
    name = f"test-{secrets.token_hex(4)}"
    cluster.create(objects.namespace(name))
    cluster.forget_state()
    return name


@pytest.fixture
def platform(cluster, namespace):
    """A second namespace, for a test's own Gateways and controllers."""
    name = f"{namespace}-platform"
    cluster.create(objects.namespace(name))
    return name


@pytest.fixture
def authority(new_directory):
    return Authority(new_directory("authority"))


@pytest.fixture
def start_server(cleanup):
    return lambda **options: cleanup.enter_context(Server(**options))


@pytest.fixture
def start_gateway(request, cleanup):
    """It routes by the test's `cluster`, or by the private one of an operator that is aimed at it."""
    shared = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    return lambda cluster=shared, **options: cleanup.enter_context(Gateway(cluster, **options))


@pytest.fixture
def gateway(start_gateway):
    """The server that probes reach, whatever host they name."""
    return start_gateway()


@pytest.fixture
def engine(start_gateway):
    """The server that direct probes reach. In a test that does not ask for it, they reach `gateway`."""
    return start_gateway()


@pytest.fixture
def aim(request, gateway):
    """Gives the cluster and the settings for one run of the product; a shared cluster is narrowed to ours."""

    def choose(cluster, settings):
        defaults = {"gateway": gateway}
        if "engine" in request.fixturenames:
            defaults["engine"] = request.getfixturevalue("engine")
        if cluster is None:
            cluster = request.getfixturevalue("cluster")
            defaults["namespaces"] = [request.getfixturevalue("namespace")]
            defaults["platformNamespaces"] = [objects.GATEWAY_NAMESPACE, request.getfixturevalue("platform")]
        settings = defaults | settings
        for server in settings.values():
            if isinstance(server, Gateway):
                server.cluster = cluster
        return cluster, settings

    return choose


@pytest.fixture
def start_operator(aim, cleanup, new_directory):
    """Starts the operator on this test's namespace, or on all of a private cluster that it is given.

    The teardown fails if the audit log shows a write that the operator may not make, or a read of a Secret.
    """

    def start(cluster=None, *, wait=True, **settings):
        cluster, settings = aim(cluster, settings)
        operator = cleanup.enter_context(audited_operator(cluster, new_directory("operator"), **settings))
        # pytest shows what a teardown printed only if the test failed.
        cleanup.callback(lambda: print(f"--- {operator.log_file}\n{operator.output()}"))
        return operator.wait_ready() if wait else operator

    return start


@pytest.fixture
def cli(aim, new_directory):
    """Runs a command, such as `cli("check", "-n", namespace)`, as the cluster's admin."""

    def run(*args, cluster=None, kubeconfig=None, env=None, **settings):
        cluster, settings = aim(cluster, settings)
        config = new_directory("cli") / "settings.yaml"
        write_settings(config, **settings)
        return call_cli(*args, "--kubeconfig", kubeconfig or cluster.kubeconfig, "--config", config, env=env)

    return run
