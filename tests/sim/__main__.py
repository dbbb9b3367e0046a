"""`python -m tests.sim FIRST-LAST` prints the scores of those seeds, and `SEED` or `SEED/MODEL` a run."""

import sys
from multiprocessing import Pool

from tests.sim.alerts import fired
from tests.sim.limits import LIMITS
from tests.sim.scores import marks, summary
from tests.sim.story import END, draw
from tests.sim.timeline import timeline
from tests.sim.world import World


def score(seed):
    world = World(draw(seed)).run()
    return list(marks(world, fired(world.scrapes))), len(world.models) * END / 3600


def print_scores(seeds):
    """Gives whether every measure is within its limit."""
    with Pool() as pool:
        results = pool.map(score, seeds, chunksize=2)
    print(f"{len(seeds)} seeds, {sum(hours for _, hours in results):,.0f} model-hours")
    short = []
    for measure, (met, missed) in summary(mark for found, _ in results for mark in found).items():
        total = met + len(missed)
        print(f"{measure:38} {met / total:6.1%} {met:5} of {total:<5}", *[*dict.fromkeys(missed)][:8])
        short += [measure] * (100 * met < LIMITS[measure] * total)
    for measure in short:
        print(f"Under its limit of {LIMITS[measure]}%: {measure}")
    return not short


def main(wanted):
    if "-" in wanted:
        first, last = map(int, wanted.split("-"))
        sys.exit(not print_scores(range(first, last + 1)))
    seed, _, name = wanted.partition("/")
    world = World(draw(int(seed))).run()
    print(timeline(world, fired(world.scrapes), name))


if __name__ == "__main__":
    main(*sys.argv[1:])
