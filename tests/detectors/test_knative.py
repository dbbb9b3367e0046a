"""An InferenceService's revisions, by their objects alone."""

import pytest

from llm_health.detectors.waiting import WaitResult, wait_result
from llm_health.model.probing import EndpointClass
from tests.detectors.world import GENERATED, HOUR, MINUTE, UNAVAILABLE
from tests.rig.objects import knative_service, pod, revision_deployment

CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}
NO_IMAGE = 'Unable to fetch image "registry.example.com/vllm:typo": failed to resolve image to digest'
# The cause is in the middle, which a condition's message loses.
CRASHED = (
    "Container failed with: "
    + "INFO 01-15 08:00:00 [loader.py:1] Loading weights\n" * 60
    + "ValueError: No available memory for the cache blocks.\n"
    + "/lib/x.py:1: UserWarning: leaked semaphore\n" * 8
)
FAILURES = [(CRASHED, "cache blocks. The weights leave no GPU memory"), (NO_IMAGE, "vllm:typo")]


@pytest.fixture
def world(new_world):
    return new_world(kinds=["isvc"])


@pytest.fixture
def old(world):
    service = knative_service("llm", "chat", age=HOUR)
    world.apply(service, deployment := revision_deployment(service, age=HOUR), pod(deployment))
    return deployment


@pytest.mark.parametrize("min_replicas", [0, 1])
@pytest.mark.parametrize(("failed", "words"), FAILURES)
def test_a_first_revision_that_has_failed_is_stuck_with_no_pod_left(world, failed, words, min_replicas):
    service = knative_service("llm", "chat", traffic={}, new=1, failed=failed, min_replicas=min_replicas)
    world.apply(service, *[revision_deployment(service, replicas=0)] * (failed is CRASHED), age=0)
    world.wait(5 * MINUTE)
    finding = world.finding("StartupStalled")
    assert (finding.layer, words in finding.message) == ("workload", True)


@pytest.mark.parametrize(("state", "minutes"), [({"ready": False}, 20), (CRASHING, 5)])
def test_a_new_revision_is_a_rollout(world, old, state, minutes):
    service = knative_service("llm", "chat", new=2)
    new = revision_deployment(service, 2, ready=0)
    world.apply(service, new, pod(new, **state), age=0)
    world.wait(minutes * MINUTE - 10)
    assert world.reasons() == []
    world.wait(10)
    assert world.reasons() == ["RolloutStalled"]
    assert "revision chat-predictor-00002" in world.finding("RolloutStalled").message


@pytest.mark.parametrize(("failed", "words"), FAILURES)
def test_a_new_revision_that_has_failed_is_still_only_a_rollout(world, old, failed, words):
    service = knative_service("llm", "chat", new=2, failed=failed)
    world.apply(service, *[revision_deployment(service, 2, replicas=0)] * (failed is CRASHED), age=0)
    world.probe("chat", *[{EndpointClass.SERVICE: GENERATED}] * 11)
    assert (world.verdict("chat").serving, world.reasons()) == ("ok", ["RolloutStalled"])
    assert words in world.finding("RolloutStalled").message


@pytest.mark.parametrize("failed", ["", NO_IMAGE])
def test_the_old_revision_cannot_pass_for_a_new_one_that_has_no_workload(world, old, failed):
    world.apply(knative_service("llm", "chat", new=2, failed=failed), generation=2)
    world.probe("chat", {EndpointClass.SERVICE: GENERATED})
    assert wait_result(world.case("chat"), world.evaluator.context) is WaitResult.PENDING


def test_a_failed_revision_does_not_explain_an_outage_of_the_old_one(world, old):
    world.apply(knative_service("llm", "chat", new=2, failed=NO_IMAGE))
    world.probe("chat", *[{EndpointClass.SERVICE: UNAVAILABLE}] * 3)
    assert "It is Knative's gateway or the engine" in world.finding("RouteError").message


def test_a_revision_that_is_overtaken_while_it_loads_raises_nothing(world, old):
    service = knative_service("llm", "chat", new=2)
    world.apply(service, second := revision_deployment(service, 2, ready=0), pod(second, ready=False), age=0)
    world.wait(18 * MINUTE, step=MINUTE)
    service["status"]["components"]["predictor"]["latestCreatedRevision"] = "chat-predictor-00003"
    world.apply(service, generation=2)
    world.apply(third := revision_deployment(service, 3, ready=0), pod(third, ready=False), age=0)
    world.wait(10 * MINUTE, step=MINUTE)
    assert world.reasons() == []


def test_the_serving_revision_may_stall_in_a_rollout_of_its_own(world, old):
    stalled = revision_deployment(knative_service("llm", "chat"), stalled=True)
    world.apply(stalled, pod(stalled, 2, **CRASHING))
    world.wait(5 * MINUTE)
    assert world.reasons() == ["RolloutStalled"]


def test_a_revision_that_ran_and_then_failed_did_not_stall_at_its_start(world):
    service = knative_service("llm", "chat", traffic={}, new=1, failed=CRASHED, age=6 * MINUTE)
    deployment = revision_deployment(service, ready=0)
    deployment["status"]["conditions"][1]["reason"] = "NewReplicaSetAvailable"
    world.apply(deployment, pod(deployment, **CRASHING), service, age=10 * MINUTE)
    assert world.reasons() == ["NotReady"]


def test_a_first_revision_that_is_scaled_away_at_its_deadline_was_never_ready(world):
    service = knative_service("llm", "chat", traffic={}, new=1, failed=CRASHED)
    world.apply(service, revision_deployment(service, replicas=0, stalled=True), age=10 * MINUTE)
    assert (world.verdict("chat").serving, world.reasons()) == ("starting", ["StartupStalled"])


def test_a_transformer_that_has_traffic_does_not_hide_a_predictor_that_has_none(world):
    service = knative_service("llm", "chat", traffic={}, new=1)
    traffic = [{"revisionName": "chat-transformer-00001", "percent": 100}]
    service["status"]["components"]["transformer"] = {"traffic": traffic}
    deployment = revision_deployment(service, ready=0, stalled=True)
    world.apply(service, deployment, pod(deployment, **CRASHING), age=10 * MINUTE)
    assert world.reasons() == ["StartupStalled"]


def test_the_finding_outlasts_the_pods_of_the_revision(world, old):
    service = knative_service("llm", "chat", new=2)
    new = revision_deployment(service, 2, ready=0)
    world.apply(service, new, crashing := pod(new, **CRASHING), age=0)
    world.wait(10 * MINUTE)
    since = world.finding("RolloutStalled").since

    world.delete(crashing)
    world.apply(
        knative_service("llm", "chat", new=2, failed=CRASHED), revision_deployment(service, 2, replicas=0)
    )

    assert world.finding("RolloutStalled").since == since


@pytest.mark.parametrize(
    ("options", "asked", "rolling"),
    [
        ({"new": 2}, [1], True),
        ({"traffic": {2: 100}}, [2], False),
        ({"traffic": {2: 30, 1: 70}}, [1, 2], False),
        ({"traffic": {2: 0, 1: 100}}, [1], False),
    ],
)
def test_only_revisions_with_traffic_are_its_replicas(world, old, options, asked, rolling):
    world.apply(service := knative_service("llm", "chat", **options), revision_deployment(service, 2))
    plan = world.case("chat").plan
    assert sorted(plan.pod_prefixes) == [f"chat-predictor-0000{number}-deployment-" for number in asked]
    assert (plan.replicas, plan.rolling) == (len(asked), rolling)


@pytest.mark.parametrize(("mode", "limit"), [("Knative", 4), ("Standard", 0)])
def test_only_knative_holds_requests_back_and_behind_a_transformer_too(world, mode, limit):
    service = knative_service("llm", "chat", concurrency=4)
    service["spec"]["transformer"], service["status"]["deploymentMode"] = {}, mode
    world.apply(service)
    assert world.case("chat").plan.concurrency == limit
