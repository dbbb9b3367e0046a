"""Objects as a cluster held them at TAKEN, which is long before any run of the tests."""

import itertools
from datetime import datetime

import pytest

from llm_health.text import rfc3339
from tests.logs.samples import START
from tests.rig import call_cli, objects
from tests.rig.objects import common

HOUR = 3600
TAKEN = START + 60
CONTROLLER_POD = "llmisvc-controller-manager-1"
_serial = itertools.count(1)


@pytest.fixture(autouse=True)
def at_that_time(monkeypatch):
    class Then(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(TAKEN, tz)

    monkeypatch.setattr(common, "datetime", Then)


def stored(*bodies, age=HOUR):
    for body in bodies:
        serial = str(next(_serial))
        given = {"uid": serial, "resourceVersion": serial, "creationTimestamp": rfc3339(TAKEN - age)}
        body["metadata"] = given | {"generation": 1} | body["metadata"]
    return list(bodies)


def platform(lease_age=2, **controller):
    deployment = objects.controller_deployment("kserve", age=HOUR, **controller)
    lease = objects.lease("kserve", duration=15, age=lease_age)
    return stored(objects.gateway(), deployment, objects.pod(deployment, age=HOUR), lease)


def healthy(name="fine", namespace="llm"):
    stack = objects.llm_stack(namespace, name, age=HOUR)
    return stored(*stack, objects.pod(stack[1], age=HOUR))


def crashing(name="chat", message=""):
    stack = objects.llm_stack("llm", name, ready=False, age=HOUR)
    pod = objects.pod(stack[1], waiting="CrashLoopBackOff", last_exit="Error", restarts=4, age=HOUR)
    pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] = message
    return stored(*stack, pod)


def check(*paths, flags=()):
    return call_cli("check", *(word for path in paths for word in ("--from", path)), "-o", "json", *flags)


def reasons(result):
    return sorted((finding["reason"], finding["name"]) for finding in result.json["findings"])


def states(result):
    return {target["name"]: (target["serving"], target["reconcile"]) for target in result.json["targets"]}
