import pytest

from tests.probes.client import Client


@pytest.fixture
def connect(cleanup):
    return lambda *server, **settings: cleanup.enter_context(Client(*server, **settings))


@pytest.fixture
def client(connect, gateway):
    return connect(gateway)


@pytest.fixture
def gateway(start_server):
    """These tests are about requests and replies, and have no cluster whose routes a Gateway could follow."""
    return start_server()
