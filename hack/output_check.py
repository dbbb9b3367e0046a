"""`python -m hack.output_check URL MODEL chat|completion` shows how the output check judges a real engine."""

import asyncio
import itertools
import sys
from collections import Counter

import aiohttp

from llm_health.model.dialects import Dialect, questions
from llm_health.model.target import Task
from llm_health.probes.corruption import judge_text
from llm_health.probes.output import read_output

OPENINGS = (
    "{} plus {} equals",
    "The numbers from {} are {},",
    "def add_{}(x):\n    return x + {}\n\ndef",
    'A user as JSON: {{"id": {}, "age": {},',
    "Is this review positive or negative? One word. I gave it {} of {} stars. Answer:",
    "In the year {}, a town of {} people",
    "第{}章，第{}节。从前有一个",  # noqa: RUF001
    "Глава {}, часть {}. Жила-была девочка, которая",
    "الفصل {} الجزء {} كان يا ما كان",
    "Kapitel {}, Teil {}. Es war einmal ein",
)


async def main(url: str, model: str, task: str) -> None:
    dialect, slots = Dialect(Task(task)), asyncio.Semaphore(64)
    numbers = zip(range(1000, 1950, 38), itertools.count(2))
    prompts = {
        "the fixed question": [questions(fixed_first=True)[0]] * 10,
        "the question with a nonce": [questions(fixed_first=False)[0] for _ in range(250)],
        "sums, code and other scripts": [each.format(*pair) for pair in numbers for each in OPENINGS],
    }

    async def ask(session: aiohttp.ClientSession, prompt: str) -> str:
        body, headers = dialect.body(model, False, prompt), {"Content-Type": "application/json"}
        async with slots, session.post(url + dialect.path("", model), data=body, headers=headers) as reply:
            reply.raise_for_status()
            return judge_text(read_output(await reply.read())) or "stops with no text"

    async with aiohttp.ClientSession() as session:
        for name, group in prompts.items():
            print(
                f"{name}:",
                dict(Counter(map(str, await asyncio.gather(*(ask(session, each) for each in group))))),
            )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
