"""The Events that wait for the API server, and those that an earlier process left open."""

import asyncio
from dataclasses import replace

import pytest

from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Subject,
    Topic,
    TopicStatus,
)
from llm_health.report import events
from llm_health.report.episodes import Episodes
from tests.faults.looks import LONG

CHAT = Subject("serving.kserve.io", "LLMInferenceService", "llm", "chat")
UNPROVEN = TopicStatus(CHAT, Topic.ROUTE, uid="first", api_version="serving.kserve.io/v1alpha2")
PROVEN = replace(UNPROVEN, proven=True)
FLAKY = replace(
    UNPROVEN, finding=Finding(CHAT, Reason.ROUTE_FLAKY, Severity.WARNING, 0, Explanation(Layer.ENGINE, "So."))
)
# A healthy, quiet target is not judged again.
QUIET = None


@pytest.mark.parametrize(
    ("answers", "written"),
    [
        ([PROVEN, QUIET, QUIET], []),
        ([PROVEN, QUIET, QUIET, QUIET, QUIET], ["Recovered x1 at 1"]),
        ([PROVEN, PROVEN, PROVEN, PROVEN], ["Recovered x1 at 1"]),
        ([PROVEN, QUIET, FLAKY, QUIET, QUIET], ["RouteFlaky x2 at 3"]),
        ([PROVEN, UNPROVEN, PROVEN, QUIET, QUIET], []),
        ([PROVEN, UNPROVEN, PROVEN, QUIET, QUIET, QUIET], ["Recovered x1 at 3"]),
        ([FLAKY, PROVEN], ["RouteFlaky x2 at 1", "Recovered x1 at 2"]),
        ([replace(PROVEN, uid="a namesake"), QUIET, QUIET, QUIET], []),
    ],
)
def test_proof_must_outlast_the_time_that_an_inherited_fault_takes_to_find(answers, written):
    episodes, owed = Episodes(), []
    episodes.resume([Episodes().note(FLAKY, 0)], time_to_find=lambda _: 3)

    for now, answer in enumerate(answers, start=1):
        due = [answer and episodes.note(answer, now), *episodes.end_probations(now)]
        owed += [f"{event.reason} x{event.count} at {event.last}" for event in due if event]

    assert owed == written


def test_a_full_queue_drops_its_oldest_and_counts_them(cluster, namespace, monkeypatch):
    monkeypatch.setattr(events, "MAX_OWED", 3)

    def written():
        stored = cluster.list("events.k8s.io/v1", "Event", namespace)
        return sorted(event["regarding"]["name"] for event in stored)

    async def run():
        api = Api(await Connection.open(cluster.kubeconfig_for(), None))
        writer = events.EventWriter(api, "test", may_write=lambda _: True)
        for name in "abcde":
            subject = CHAT._replace(namespace=namespace, name=name)
            writer.owe(Episodes().note(replace(FLAKY, subject=subject), 1e9))
        writing = asyncio.create_task(writer.run())
        async with asyncio.timeout(LONG):
            while len(await asyncio.to_thread(written)) < 3:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        writing.cancel()
        await api.close()
        return writer.dropped

    assert asyncio.run(run()) == 2
    assert written() == ["c", "d", "e"]
