"""Runs the real operator through a story, and keeps what it said and what its clients got."""

import asyncio
import logging
import random
from collections import Counter, deque
from functools import partial
from itertools import count, takewhile
from operator import gt
from typing import NamedTuple
from unittest.mock import patch

from llm_health.app.monitor import Monitor
from llm_health.app.supervisor import Supervisor
from llm_health.cluster.tokens import AccountTokens
from llm_health.probes.client import Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.stalls import StallDetector
from llm_health.settings import Settings
from tests.sim.api_server import ApiServer, Client, Watch
from tests.sim.clock import EPOCH, Clock
from tests.sim.cluster import Cluster
from tests.sim.data_plane import DataPlane
from tests.sim.story import END
from tests.sim.wire import Wire

SCRAPE = 30
_CLIENTS_EVERY, _CLIENTS = 5, 10
# As the chart sets them.
SETTINGS = Settings(leaderElection={"enabled": True})


class Said(NamedTuple):
    """One line of the operator's log of verdicts."""

    at: float
    kind: str
    name: str
    serving: str
    findings: list[dict]


class World(logging.Handler):
    def __init__(self, story):
        super().__init__()
        self.story, self.clock, self.chance = story, Clock(), random.Random(story.seed)
        self.models = {model.name: model for model in story.models}
        self.said, self.scrapes, self.requests = [], {}, Counter()
        # By model, and by time: the share of its clients' requests that failed, for those with a fault.
        self.losses = {model.name: {} for model in story.models if story.faults_of(model)}
        self._errors = []

    def run(self, until=END):
        log = logging.getLogger("llm_health")
        quiet = patch.multiple(log, handlers=[self], propagate=False)
        # Our stalls last longer than this, and the usual beat would take a tenth of the run.
        beat, watch = (
            patch("llm_health.probes.stalls._BEAT", 2),
            patch("llm_health.app.supervisor.Watch", Watch),
        )
        with self.clock.in_charge(self.story.seed), beat, watch, quiet:
            log.setLevel(logging.INFO)
            self.api = ApiServer(grants_tokens=self.story.auth == "token")
            self.cluster = Cluster(self.story, self.api)
            self.plane = DataPlane(self.story, self.cluster)
            self._send_clients(until)
            self._script = deque(sorted((e for e in self._happenings() if e[0] <= until), key=lambda e: e[0]))
            while self._script:
                away = self.clock.run(self._live())
                self.clock.now += away
        assert not self._errors, f"seed {self.story.seed}: {self._errors[0]}"
        return self

    def emit(self, record):
        if record.levelno >= logging.ERROR:
            self._errors.append(logging.Formatter().format(record))
        elif record.msg == "verdict":
            subject, serving = record.subject, getattr(record, "serving", "")
            self.said.append(Said(self.clock.now, subject["kind"], subject["name"], serving, record.findings))

    def _send_clients(self, until):
        chance = random.Random(-self.story.seed)
        for name, losses in self.losses.items():
            for now in range(0, until, _CLIENTS_EVERY):
                fates = (self.plane.as_a_client(self.models[name], now, chance) for _ in range(_CLIENTS))
                losses[now] = sum(fate.is_lost(SETTINGS.probe.timeout) for fate in fates) / _CLIENTS

    def _happenings(self):
        """An action that gives a number kills us for so long."""
        yield from ((at, partial(self._scrape, at)) for at in range(0, END, SCRAPE))
        for change in self.story.life:
            yield change.at, partial(self.cluster.begin, change, self.models[change.model])
            yield change.at + change.lasts, partial(self.cluster.finish, change, self.models[change.model])
        for fault in self.story.faults:
            if fault.by_node:
                yield fault.start, partial(self.cluster.mark_node, True)
                yield fault.end, partial(self.cluster.mark_node, False)
            if fault.hop == "container":
                pod = next(pod for pod in self.cluster.ready[fault.model] if pod.is_first)
                for at in takewhile(partial(gt, fault.end), count(fault.start, fault.duty[1])):
                    yield at, partial(self.cluster.end_container, pod, fault.mode)
                    yield min(at + fault.duty[0], fault.end), partial(self.cluster.load_container, pod)
        for what, at, lasts, _ in self.story.troubles:
            if what == "api-outage":
                yield at, partial(self.api.set_away, True)
                yield at + lasts, partial(self.api.set_away, False)
            else:
                yield at, partial(self._stall if what == "stall" else float, lasts)

    def _stall(self, seconds):
        self.clock.now += seconds

    def _scrape(self, due):
        if self.clock.now - due < 10:
            page = self._monitor.metrics().decode()
            self.scrapes[due] = f"{page}process_start_time_seconds {EPOCH + self._started:.0f}\n"

    async def _live(self):
        api, stalls, probe = Client(self.api), StallDetector(), SETTINGS.probe
        tools = Tools(probe, Wire(probe, stalls, self), Credentials(probe, AccountTokens(api, probe)))
        self._started, self.api.watches = self.clock.now, []
        monitor = self._monitor = Monitor(api, tools, SETTINGS)
        supervisor = Supervisor(api, monitor.inventory, SETTINGS)
        jobs = (stalls.run, supervisor.run, monitor.election.run, monitor.reporter.writer.run, monitor.run)
        tasks, away = [asyncio.create_task(job()) for job in jobs], None
        while self._script and not away:
            at, action = self._script.popleft()
            await asyncio.sleep(at - self.clock.now)
            away = action()
        for task in filter(asyncio.Task.done, tasks):
            task.result()
        monitor.scheduler.forget_all()
        return away or 0
