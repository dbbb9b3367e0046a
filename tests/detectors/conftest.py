from datetime import datetime

import pytest

from tests.detectors.world import World
from tests.rig import objects
from tests.rig.objects import common


@pytest.fixture
def new_world(monkeypatch):
    """Makes a world with a Gateway in it. The builders' ages then count from that world's clock."""

    def make(**settings):
        world = World(**settings)

        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromtimestamp(world.now, tz)

        monkeypatch.setattr(common, "datetime", Clock)
        world.apply(objects.gateway())
        return world

    return make


@pytest.fixture
def world(new_world):
    return new_world()
