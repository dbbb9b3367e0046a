"""A pytest plugin: runs tests on each set of CRDs, and skips those whose set is not on this machine."""

import pytest

from tests.rig import crds


def crd_set_of(item):
    """A test names its set with a `crd_set` parameter, and a `scene` fixture with its own parameter."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    named = params.get("crd_set") or params.get("scene")
    return named if named in crds.EVERY_SET else "own"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_crd_set"):
        metafunc.parametrize("crd_set", crds.EVERY_SET)


def pytest_itemcollected(item):
    if crd_set_of(item) not in crds.SETS:
        item.add_marker(pytest.mark.skip(reason="upstream's CRDs are not in ../shared/crds"))
