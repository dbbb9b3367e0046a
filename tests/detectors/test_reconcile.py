"""When a reconcile counts as stuck. `stuck.after` is 5 minutes and `stuck.startup` is 20."""

import pytest

from llm_health.model.evidence import Namespace, NamespaceOf
from llm_health.model.objects import WatchFailure
from llm_health.model.resources import LLM_SERVICES
from tests.detectors.world import DAY, HOUR, MINUTE
from tests.rig import crds, objects
from tests.rig.objects import ago, llm_service, llm_stack

ROUTE_ERROR = {"HTTPRoutesReady": ("HTTPRouteReconcileError", "failed to create the route")}
FINALIZER = "serving.kserve.io/llmisvc-finalizer"


def unseen():
    service = llm_service("llm", "chat")
    del service["status"]
    return service


def edited():
    return llm_service("llm", "chat", generation=2)


def deleted():
    return llm_service("llm", "chat", deletionTimestamp=ago(), finalizers=[FINALIZER])


@pytest.mark.parametrize(
    ("build", "reason", "layer", "words"),
    [
        (unseen, "ReconcileNotObserved", "controller", "no status for 5m"),
        (edited, "ReconcileNotObserved", "controller", "that of generation 1"),
        (deleted, "DeletionStuck", "controller", f"{FINALIZER}, which llmisvc-controller-manager should"),
        (
            lambda: llm_service("llm", "chat", failing=ROUTE_ERROR),
            "ReconcileFailing",
            "controller",
            "HTTPRoutesReady is failing (HTTPRouteReconcileError): failed to create the route",
        ),
        (
            lambda: objects.external_provider("llm", "chat", failing=("SecretNotFound", "no chat-key")),
            "ReconcileFailing",
            "controller",
            "(SecretNotFound): no chat-key",
        ),
        (lambda: objects.legacy_model("llm", "chat"), "MigrationStuck", "controller", "llm-health logs -"),
    ],
)
def test_a_finding_opens_with_time_alone(world, build, reason, layer, words):
    world.apply(build(), age=0)
    began = world.now

    world.wait(5 * MINUTE - 10)
    assert (world.verdict("chat").reconcile, world.reasons()) == ("progressing", [])

    world.wait(10)
    finding = world.finding(reason)
    assert world.verdict("chat").reconcile == "stuck"
    assert (finding.severity, finding.layer, finding.since) == ("warning", layer, began)
    assert words in finding.message


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (unseen, "ReconcileNotObserved"),
        (lambda: llm_service("llm", "chat", failing=ROUTE_ERROR, age=HOUR), "ReconcileFailing"),
        (lambda: llm_service("llm", "chat", ready=False, age=DAY), "StartupStalled"),
        (lambda: llm_service("llm", "chat", ready=False, age=HOUR), "NotReady"),
        (lambda: objects.legacy_model("llm", "chat"), "MigrationStuck"),
    ],
)
def test_an_objects_own_timestamps_spare_a_new_monitor_the_wait(world, build, reason):
    world.apply(build(), age=DAY)
    assert world.reasons() == [reason]


def test_a_slow_start_has_until_its_deadline(world):
    world.apply(*llm_stack("llm", "chat", ready=False), age=0)
    patient = {"llm-health/startup": "45m"}
    world.apply(*llm_stack("llm", "large", ready=False, annotations=patient), age=0)

    world.wait(19 * MINUTE)
    assert world.reasons() == []

    world.wait(MINUTE)
    assert "MainWorkloadReady is failing" in world.finding("StartupStalled", "chat").message
    assert world.verdict("large").reconcile == "progressing"


def test_not_ready_counts_from_the_fall_and_ends_with_it(world):
    world.apply(*llm_stack("llm", "chat"), age=MINUTE)
    world.wait(MINUTE)
    world.apply(*llm_stack("llm", "chat", ready=False))
    world.wait(4 * MINUTE)
    assert world.reasons() == []

    world.wait(MINUTE)
    assert world.finding("NotReady").layer == "workload"

    world.apply(*llm_stack("llm", "chat"))
    assert (world.verdict("chat").reconcile, world.reasons()) == ("ok", [])


def test_a_terminating_namespace_explains_whatever_is_stuck_in_it(world):
    world.evidence[NamespaceOf("llm")] = Namespace(deleted=world.now - HOUR)
    world.apply(llm_service("llm", "chat", failing=ROUTE_ERROR, age=HOUR), llm_service("llm", "fine"))

    assert world.reasons() == ["NamespaceTerminating"]
    assert "terminating for 60m" in world.finding("NamespaceTerminating", "chat").message


def test_a_controller_that_keeps_up_with_a_stream_of_edits_is_not_stuck(world):
    for generation in range(2, 60):
        service = llm_service("llm", "chat", generation=generation)
        service["status"]["observedGeneration"] = generation - 1
        world.apply(service)
        world.wait(20)
        assert world.reasons() == []


def test_a_burst_of_status_updates_and_then_silence_is_healthy(world):
    for number in range(61):
        service = llm_service("llm", "chat")
        service["status"]["annotations"] = {"pass": str(number)}
        world.apply(service)
    world.wait(HOUR, step=MINUTE)
    assert (world.verdict("chat").reconcile, world.reasons()) == ("ok", [])


@pytest.mark.parametrize(
    ("options", "serving"),
    [({"stopped": True}, "stopped"), ({"replicas": 0}, "idle")],
)
def test_a_service_that_is_off_on_purpose_is_left_alone(world, options, serving):
    world.apply(*llm_stack("llm", "chat", **options))
    world.wait(HOUR, step=MINUTE)

    verdict = world.verdict("chat")
    assert (verdict.serving, verdict.reconcile, world.reasons()) == (serving, "ok", [])
    assert world.case("chat").plan is None


@pytest.mark.parametrize(
    ("key", "value", "refused"),
    [("tls", "false", False), ("tls", "no", True), ("port", "https", True), ("port", "70000", True)],
)
def test_a_model_that_the_migration_skips_fails_only_for_a_bad_annotation(world, key, value, refused):
    legacy = objects.legacy_model("llm", "chat", annotations={f"maas.opendatahub.io/{key}": value})
    world.apply(objects.http_route(legacy), legacy)
    world.wait(5 * MINUTE)
    assert world.reasons() == ["ReconcileFailing"] * refused
    assert not refused or f'{key} is "{value}"' in world.finding("ReconcileFailing").message


def test_the_migration_gets_its_time_from_when_the_new_crds_arrive(world):
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    legacy = objects.legacy_model("llm", "chat")
    world.apply(objects.http_route(legacy), legacy)
    world.wait(HOUR, step=MINUTE)
    assert world.reasons() == []

    world.install_crds(crds.MODELS, crds.PROVIDERS)
    world.wait(4 * MINUTE)
    assert world.reasons() == []
    world.wait(MINUTE)
    assert world.reasons() == ["MigrationStuck"]

    world.apply(*objects.migrated(legacy))
    assert world.reasons() == []


def test_a_kind_that_we_cannot_watch_is_neither_stuck_nor_ok(world):
    world.apply(unseen(), llm_service("llm", "fine"))
    world.facts.unwatched[LLM_SERVICES] = WatchFailure(
        frozenset([""]), "forbidden", world.now, forbidden=True
    )
    world.evaluator.note_wide_change()
    world.judge()

    assert [world.verdict(name).reconcile for name in ("chat", "fine")] == ["unknown", "unknown"]
    assert world.reasons() == ["WatchFailing"]
