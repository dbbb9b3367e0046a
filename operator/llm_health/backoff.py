"""How long to stay away from something that has failed."""

import random


def backoff(failures: int, most: float = 10) -> float:
    """Doubles from half a second, with jitter so that many clients do not return together."""
    return min(most, 0.25 * 2.0 ** min(failures, 16)) * random.uniform(0.5, 1)
