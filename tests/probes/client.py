"""The real rounds and Transport in this process, with a blocking face."""

import asyncio
import dataclasses

import uvloop

from llm_health.model.probing import Endpoint, EndpointClass, Plan
from llm_health.model.resources import LLM_SERVICES
from llm_health.model.target import Options, Target
from llm_health.probes.client import ModelClient, Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.stalls import StallDetector
from llm_health.probes.transport import Request, Transport
from llm_health.schedule.rounds import send_round
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.state.probe_record import ProbeRecord

HOST = "llm.example.com"
SERVICE_HOST = "chat-kserve-workload-svc.team.svc"


def route(scheme="http", host=HOST, dial=None, **fields):
    return Endpoint(
        EndpointClass.PATH, f"{scheme}://{host}/team/chat", host if dial is None else dial, **fields
    )


class NoAccounts:
    async def get(self, namespace, refused=False):
        return None


class Client:
    """Keywords are the `probe` settings, spelt as in the file. All connections go to `server`, if any."""

    def __init__(self, server=None, **settings):
        everything = [{"from": "*", "to": server.address}] if server else []
        self.settings = Probe(**{"connectTo": everything} | settings)
        self.target = Target(LLM_SERVICES, LLM_SERVICES.subject("team", "chat"), "uid", "v1alpha2", 1, 0)
        self.plan = Plan((route(),), model="chat")
        self.stalls = StallDetector()
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.transport = Transport(self.settings, self.stalls)
        self.tools = Tools(self.settings, self.transport, Credentials(self.settings, NoAccounts()))
        self.record = ProbeRecord()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.transport.close())
        self._runner.close()

    def run(self, coroutine):
        async def beating():
            beat = asyncio.create_task(self.stalls.run())
            await asyncio.sleep(0)
            try:
                return await coroutine
            finally:
                beat.cancel()

        return self._runner.run(beating())

    def probe(self, endpoint=None, retry=False):
        [attempt] = self.round(
            self.plan._replace(endpoints=(endpoint,)) if endpoint else self.plan, retry
        ).attempts
        return attempt

    def round(self, plan, retry=False, brief=False):
        record = self.record
        record.follow(self.target, plan)
        client = ModelClient(self.tools, self.target, plan, record.hints)
        round_ = self.run(
            send_round(client, Case(self.target, plan, record=record), record.free, retry, brief)
        )
        record.note_endpoints(record.free, round_)
        record.free.add(round_, self.settings, None)
        return round_

    def get(self, url, dial, **fields):
        return self.run(self.transport.send(Request(url, dial, self.settings.timeout, **fields)))

    def annotate(self, **options):
        self.target = dataclasses.replace(self.target, options=Options(**options))

    def change_spec(self):
        self.target = dataclasses.replace(self.target, generation=self.target.generation + 1)
