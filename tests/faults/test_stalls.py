"""The fault is our own: the process stands still, or one of its tasks dies."""

import asyncio
import signal

import aiohttp

from llm_health.app import monitor
from llm_health.app.operator import operate
from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection
from llm_health.detectors.evaluator import Evaluator
from llm_health.settings import Settings
from tests.faults.looks import LONG, ever_found, states, wait_for_more_probes
from tests.rig import GENERATION, holds_for, objects, wait_for, write_settings


def test_a_stall_of_ours_is_no_routes_time_out(cluster, namespace, gateway, start_operator):
    names = ["a", "b", "c"]
    for name in names:
        cluster.apply(*objects.llm_stack(namespace, name))
    operator = start_operator(probe={"timeout": "6s", "failureThreshold": 1})
    wait_for(lambda: states(operator), LONG, equals=dict.fromkeys(names, "ok"))
    hang = gateway.when(suffix=GENERATION).hang()
    wait_for(lambda: hang.hits >= len(names))

    operator.signal(signal.SIGSTOP)
    hang.mend()
    holds_for(lambda: operator.running, 8)
    operator.signal(signal.SIGCONT)

    for name in names:
        wait_for_more_probes(operator, name, 2, outcome="success")
        assert operator.metrics().probes(name, outcome="failure") == 0
    assert ever_found(operator) == set()


def test_an_operator_that_is_starved_of_cpu_says_so(cluster, namespace, gateway, start_operator):
    cluster.apply(*objects.llm_stack(namespace, "a"))
    operator = start_operator(probe={"timeout": "2s"})
    wait_for(lambda: states(operator), LONG, equals={"a": "ok"})
    gateway.when(suffix=GENERATION).hang()

    def after_a_stall():
        operator.signal(signal.SIGSTOP)
        holds_for(lambda: operator.running, 1.5)
        operator.signal(signal.SIGCONT)
        return operator.reasons("a")

    wait_for(after_a_stall, LONG, equals=["ProbeImpaired"])
    assert ever_found(operator) == {("a", "ProbeImpaired")}
    wait_for(lambda: operator.reasons("a"), LONG, equals=["RouteTimeout"])


def test_judging_that_dies_is_restarted_and_fails_healthz_until_it_works(
    cluster, namespace, tmp_path, monkeypatch, caplog
):
    written = write_settings(tmp_path / "settings.yaml", namespaces=[namespace], events={"enabled": False})
    monkeypatch.setattr(monitor, "MAX_SILENCE", 2)

    async def healthz(session, status):
        async with asyncio.timeout(LONG):
            while True:
                await asyncio.sleep(0.1)
                try:
                    async with session.get(f"http://{written['listen']}/healthz") as reply:
                        if reply.status == status:
                            return
                except aiohttp.ClientConnectionError:
                    continue

    def crashes():
        return [record.task for record in caplog.records if "a background task failed" in record.message]

    async def run():
        api = Api(await Connection.open(cluster.kubeconfig_for(), None))
        running = asyncio.create_task(operate(api, Settings.model_validate(written)))
        async with aiohttp.ClientSession() as session:
            await healthz(session, 200)
            with monkeypatch.context() as broken:
                broken.setattr(Evaluator, "tick", lambda *_: 1 / 0)
                while len(crashes()) < 2:
                    await healthz(session, 503)
            await healthz(session, 200)
        signal.raise_signal(signal.SIGTERM)
        await running
        await api.close()

    asyncio.run(run())

    assert set(crashes()) == {"Monitor.run"}
