import pytest

from tests.detectors.conftest import new_world, world
from tests.probes.client import Client
from tests.probes.watch import Watch

__all__ = ["new_world", "world"]


@pytest.fixture
def gateway(start_server):
    """These tests are about requests and replies, and have no cluster whose routes a Gateway could follow."""
    return start_server()


@pytest.fixture
def engine(start_server):
    return start_server()


@pytest.fixture
def connect(cleanup):
    return lambda *server, **settings: cleanup.enter_context(Client(*server, **settings))


@pytest.fixture
def client(connect, gateway):
    return connect(gateway)


@pytest.fixture
def watch(new_world, connect, monkeypatch):
    """Watches the objects. `servers` maps patterns of hosts to servers, and the last takes all the rest."""

    def start(bodies, servers, **probe):
        assert list(servers)[-1] == "*"
        probe["connectTo"] = [{"from": host, "to": server.address} for host, server in servers.items()]
        world = new_world(probe=probe)
        world.apply(*bodies)
        return Watch(world, connect(**probe), monkeypatch)

    return start
