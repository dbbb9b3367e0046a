"""A pytest plugin: which tests are slow, which share an xdist worker, and which go first."""

import pytest

from tests.crd_sets import crd_set_of

CLUSTERS = {"shared_cluster", "private_cluster"}


def group_of(item):
    """What is costly to start is started on one worker only. None lets any worker take the test."""
    if "shared_cluster" in item.fixturenames and crd_set_of(item) != "own":
        return crd_set_of(item)
    fixtures = item._fixtureinfo.name2fixturedefs
    shared = [name for name in item.fixturenames if name in fixtures and fixtures[name][-1].scope == "module"]
    return f"{item.path.stem}.{min(shared)}" if shared else None


def rank(item):
    """The longest go first, so that at the end no worker waits for another."""
    if item.get_closest_marker("slow") or item.path.parent.name == "sim":
        return 0
    if group_of(item):
        return 1
    if CLUSTERS.isdisjoint(item.fixturenames):
        return 4
    return 2 if item.path.parent.name == "faults" else 3


def pytest_itemcollected(item):
    if "private_cluster" in item.fixturenames or crd_set_of(item) != "own":
        item.add_marker(pytest.mark.slow)
    if group := group_of(item):
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    # In one process, this order would start a module's fixtures more than once.
    if hasattr(config, "workerinput"):
        items.sort(key=rank)
