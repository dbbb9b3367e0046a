from tests.capture.scenes import at_that_time

__all__ = ["at_that_time"]
