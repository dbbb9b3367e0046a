"""`python -m tests.sim FIRST-LAST` prints the scores of those seeds, and `SEED` or `SEED/MODEL` a run."""

import sys
from multiprocessing import Pool

from tests.sim.alerts import fired
from tests.sim.scores import marks, summary
from tests.sim.story import END, draw
from tests.sim.timeline import timeline
from tests.sim.world import World


def score(seed):
    world = World(draw(seed)).run()
    return list(marks(world, fired(world.scrapes))), len(world.models) * END / 3600


def print_scores(seeds):
    with Pool() as pool:
        results = pool.map(score, seeds, chunksize=2)
    print(f"{len(seeds)} seeds, {sum(hours for _, hours in results):,.0f} model-hours")
    for measure, (met, missed) in summary(mark for found, _ in results for mark in found).items():
        total = met + len(missed)
        print(
            f"{measure:38} {met / total:6.1%} {met:5} of {total:<5} {' '.join([*dict.fromkeys(missed)][:8])}"
        )


for wanted in sys.argv[1:] if __name__ == "__main__" else ():
    if "-" in wanted:
        first, last = map(int, wanted.split("-"))
        print_scores(range(first, last + 1))
    else:
        seed, _, name = wanted.partition("/")
        run = World(draw(int(seed))).run()
        print(timeline(run, fired(run.scrapes), name))
