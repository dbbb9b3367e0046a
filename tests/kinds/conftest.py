from tests.detectors.conftest import new_world, world

__all__ = ["new_world", "world"]
