"""Engines that restart after they had served, and the changes that only look like it."""

import pytest

from tests.detectors.world import DAY, HOUR, MINUTE
from tests.probes.test_replicas import OK, stack, start
from tests.rig import objects

__all__ = ["start"]
RESTARTING = ("degraded", "warning EngineRestarting")
LWS = "leaderworkerset.sigs.k8s.io"


class Service:
    def __init__(self, start, pods=1, **metadata):
        self.body, self.deployment, route = stack(pods)[:3]
        self.replicas = pods
        self.watched = start([self.body, self.deployment, route])
        self.world = self.watched.world
        self.pods = [self.new_pod(number + 1, DAY, **metadata) for number in range(pods)]

    def new_pod(self, number, age=0, node="gpu-1", **metadata):
        pod = objects.on_node(objects.pod(self.deployment, number, age=age, **metadata), node)
        return self.world.apply(pod, age=age)

    def reloads(self, pod):
        """The pod is not ready for a minute, and its workload says so."""
        for ready in (False, True):
            workload = objects.with_ready(self.deployment, self.replicas - (not ready))
            self.world.apply(objects.set_ready(pod, ready), workload)
            self.watched.rounds(2 - ready)
        self.world.wait(10 * MINUTE, step=MINUTE)
        return self.watched.rounds(2)

    def restarts(self, reason="OOMKilled", which=0):
        return self.reloads(objects.restart(self.pods[which], reason))

    def is_replaced(self, number=1, **how):
        self.world.delete(self.pods[0])
        self.pods[0] = self.new_pod(number, **how)
        return self.reloads(self.pods[0])

    @property
    def told(self):
        return [f"{each.pod} {each.how}" for each in self.world.case("chat").record.restarts.untold]


@pytest.mark.parametrize(
    ("pods", "reason", "words"),
    [
        (1, "OOMKilled", "ran out of memory (OOMKilled, exit code 137)"),
        (2, "Completed", "exited (Completed, exit code 0)"),
    ],
)
def test_the_second_in_an_hour_is_a_warning_for_that_hour(start, pods, reason, words):
    service = Service(start, pods)
    assert service.watched.rounds(1) == OK
    assert (service.restarts(reason), service.told) == (OK, [f"chat-kserve-1 {words}"])
    assert service.restarts(reason, which=-1) == RESTARTING
    finding = service.watched.finding
    assert "restarted 2 times in the last hour" in finding.message
    assert finding.message.endswith(
        f"{words}. Run: kubectl logs -n llm chat-kserve-{pods} -c main --previous"
    )
    assert (finding.pages, len(service.told)) == (False, 2)
    service.world.wait(40 * MINUTE, step=MINUTE)
    assert service.watched.rounds(1) == OK


def test_two_that_are_an_hour_apart_are_not(start):
    service = Service(start)
    service.watched.rounds(1)
    service.restarts()
    service.world.wait(HOUR, step=10 * MINUTE)
    assert service.restarts() == OK


@pytest.mark.parametrize(
    ("ended", "expected"), [((3000, 600), RESTARTING), ((9000, 600), OK), ((9000, 8000), OK)]
)
def test_one_look_shows_two_restarts_if_both_are_of_this_hour(start, ended, expected):
    service = Service(start)
    for ago in ended:
        service.world.apply(objects.set_ready(objects.restart(service.pods[0], ended=ago), age=ago - 60))
    assert service.watched.rounds(1) == expected


def test_restarts_during_the_first_load_do_not_count(start):
    service = Service(start, 2)
    service.world.delete(service.pods[0])
    pod = service.new_pod(1, ready=False)
    for _ in range(3):
        service.watched.rounds(1)
        service.world.apply(objects.restart(pod))
    assert (service.reloads(pod), service.told) == (OK, [])


def test_a_reboot_of_the_node_does_not_count(start):
    service = Service(start)
    service.watched.rounds(1)
    assert ([service.restarts("Unknown") for _ in range(2)], service.told) == ([OK, OK], [])


def test_a_new_pod_does_not_count(start):
    service = Service(start)
    service.watched.rounds(1)
    assert ([service.is_replaced(number) for number in (2, 3)], service.told) == ([OK, OK], [])


def test_a_rollout_ends_those_of_the_old_revision(start):
    service = Service(start, labels={"pod-template-hash": "old"})
    service.watched.rounds(1)
    assert [service.restarts() for _ in range(2)] == [OK, RESTARTING]
    assert service.is_replaced(2, labels={"pod-template-hash": "new"}) == OK


def leader(revision):
    return {
        f"{LWS}/name": "chat-kserve",
        f"{LWS}/group-index": "1",
        f"{LWS}/template-revision-hash": revision,
    }


@pytest.mark.parametrize(
    ("revisions", "node", "expected"),
    [
        pytest.param("aa", {}, RESTARTING, id="a container exits"),
        pytest.param("bc", {}, OK, id="rollouts"),
        pytest.param("aa", {"unschedulable": True}, OK, id="drains"),
        pytest.param("aa", {"taints": [{"key": "karpenter.sh/disrupted"}]}, OK, id="an autoscaler's drains"),
    ],
)
def test_a_group_that_is_replaced(start, revisions, node, expected):
    service = Service(start, labels=leader("a"))
    service.world.apply(objects.node("gpu-1") | {"spec": node})
    service.watched.rounds(1)
    assert [service.is_replaced(labels=leader(each)) for each in revisions] == [OK, expected]
    assert len(service.told) == 2 * (expected == RESTARTING)


def test_a_group_that_is_scaled_away_and_back_does_not_count(start):
    service = Service(start, labels=leader("a"))
    service.world.apply(objects.node("gpu-1"))
    service.watched.rounds(1)
    service.deployment["spec"]["replicas"] = service.replicas = 2
    assert (service.is_replaced(labels=leader("a")), service.told) == (OK, [])


def test_ready_that_flips_with_the_restarts_is_no_second_finding(start):
    service = Service(start)
    service.watched.rounds(1)
    for ready in (False, True) * 3:
        pod = objects.set_ready(service.pods[0]) if ready else objects.restart(service.pods[0])
        status = objects.llm_service("llm", "chat", ready=ready)["status"]["conditions"]
        service.body["status"]["conditions"] = status
        service.world.apply(pod, objects.with_ready(service.deployment, int(ready)), service.body)
        service.watched.rounds(1)
    assert service.world.reasons() == ["EngineRestarting"]
