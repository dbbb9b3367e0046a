"""Services come and go, and none of them stays in memory."""

import asyncio
import gc
import logging
import signal
from types import FunctionType, ModuleType

import pytest
import uvloop

from llm_health.app.operator import operate
from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection
from llm_health.settings import Settings
from llm_health.state.case import Case
from tests.faults.looks import LONG, reasons
from tests.rig import objects, wait_for, write_settings

# Through these, everything in the process can be reached, the test and the libraries' small caches too.
GLOBAL = (type, ModuleType, FunctionType, asyncio.AbstractEventLoop, logging.Logger)


def texts_held_by(root, word):
    seen, todo = {}, [root]
    while todo:
        found = todo.pop()
        if id(found) not in seen and not isinstance(found, GLOBAL):
            seen[id(found)] = found
            todo += [*gc.get_referents(found), *(found if type(found) is dict else ())]
    return {found for found in seen.values() if type(found) is str and word in found}


def unfreed_cases(namespace):
    cases = (found for found in gc.get_objects() if type(found) is Case)
    return [case.target.subject.name for case in cases if case.target.subject.namespace == namespace]


@pytest.fixture
def no_collector():
    """What only a full collection frees is held for minutes, and the process keeps the pages for good."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_a_deleted_service_leaves_nothing(cluster, namespace, gateway, tmp_path):
    written = write_settings(tmp_path / "settings.yaml", gateway=gateway, namespaces=[namespace])
    well, hung, failing = (objects.llm_stack(namespace, f"passer-{name}") for name in ("a", "b", "c"))
    gateway.when(route="passer-b").hang()
    diagnosis = gateway.when(where=lambda request: request.host.startswith("passer-c")).hang()
    gateway.when(route="passer-c").reply(503, "no healthy upstream")

    def come_and_go(running):
        cluster.apply(*well, *hung, *failing)
        wait_for(lambda: reasons(cluster, hung[0]) and reasons(cluster, failing[0]), LONG)
        assert len(unfreed_cases(namespace)) == 3
        assert texts_held_by(running, "passer-a/v1/")

        asked = diagnosis.hits
        wait_for(lambda: diagnosis.hits > asked)
        for body in (*hung, *failing, *well):
            cluster.delete(body)
        wait_for(lambda: texts_held_by(running, "passer-"), equals=set())
        wait_for(lambda: unfreed_cases(namespace), equals=[])

    async def run():
        api = Api(await Connection.open(cluster.kubeconfig_for(), None))
        running = asyncio.create_task(operate(api, Settings.model_validate(written)))
        try:
            await asyncio.to_thread(come_and_go, running)
        finally:
            signal.raise_signal(signal.SIGTERM)
            await running
            await api.close()

    uvloop.run(run())
