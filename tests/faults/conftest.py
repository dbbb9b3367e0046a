from functools import partial

import pytest

from tests.rig.proxy import Proxy


@pytest.fixture
def start_proxy(cleanup, new_directory):
    return lambda cluster: cleanup.enter_context(Proxy(cluster, new_directory("proxy")))


@pytest.fixture
def proxy(start_proxy, cluster):
    return start_proxy(cluster)


@pytest.fixture
def start_operator(start_operator):
    """A busy machine must not make a probe time out."""
    return partial(start_operator, probe={"timeout": "5s"})
