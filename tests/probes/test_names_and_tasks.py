"""Healthy models that refuse the plainest request, beside broken ones that refuse it too."""

import pytest

from tests.detectors.world import DAY
from tests.rig import GENERATION
from tests.rig.objects import llm_stack, workload_deployment

HEADER = "X-Gateway-Model-Name"
LONG = "publishers/llm/models/chat"
NO_SUCH_API = (404, {"detail": "Not Found"})
UNSUPPORTED = ("unknown", "info ProbeUnsupported")


def stack(**options):
    return llm_stack("llm", "chat", age=DAY, **options)


def by_header(request):
    return HEADER in request.headers


def names_sent(server, where=by_header):
    return [request.model for request in server.seen(method="POST", where=where)]


def test_the_body_repeats_the_model_header_for_a_gateway_that_routes_by_the_body(watch, gateway):
    gateway.when(method="POST", where=lambda r: r.headers.get(HEADER, r.model) != r.model).reply(404)
    assert watch(stack(adapters=["sql"]), {"*": gateway}).rounds() == ("ok",)
    assert set(names_sent(gateway)) == {LONG, "publishers/llm/models/sql"}
    assert set(names_sent(gateway, lambda request: not by_header(request))) == {"chat", "sql"}


def test_an_engine_that_serves_only_the_short_name_is_asked_for_the_long_one_once(watch, gateway):
    gateway.models = ["chat"]
    assert watch(stack(), {"*": gateway}).rounds(3) == ("ok",)
    assert names_sent(gateway) == [LONG, "chat", "chat", "chat"]


def test_a_fault_is_not_taken_for_the_wrong_name(watch, gateway):
    gateway.when(method="POST", where=by_header).reply(500)
    assert watch(stack(), {"*": gateway}).rounds() == ("degraded", "warning RouteError")
    assert set(names_sent(gateway)) == {LONG}


@pytest.mark.parametrize(
    ("rolling", "old_pod_works", "expected"),
    [
        ("workload", True, ("ok",)),
        ("workload", False, ("down", "critical RouteError")),
        # No pod that is on its way would serve the name.
        ("router-scheduler", True, ("down", "critical ModelNotServed")),
        (None, True, ("down", "critical ModelNotServed")),
    ],
)
def test_the_old_name_is_good_enough_while_the_engine_rolls_out(
    watch, gateway, rolling, old_pod_works, expected
):
    gateway.models = ["old", "publishers/llm/models/old"]
    if not old_pod_works:
        gateway.when(model="old").reply(500)
    rollouts = [workload_deployment("llm", "chat", component=rolling, stalled=True)] if rolling else []
    assert watch([*stack(), *rollouts], {"*": gateway}).rounds() == expected


def test_a_rollout_that_ends_without_the_new_name_is_an_outage(watch, gateway):
    gateway.models = ["old"]
    watched = watch([*stack(), workload_deployment("llm", "chat", stalled=True)], {"*": gateway})
    assert watched.rounds() == ("ok",)
    watched.world.apply(workload_deployment("llm", "chat"))
    assert watched.rounds() == ("down", "critical ModelNotServed")


def test_the_base_model_does_not_vouch_for_an_adapter_that_is_still_rolling_out(watch, gateway):
    gateway.models = ["chat", LONG]
    rollout = workload_deployment("llm", "chat", stalled=True)
    watched = watch([*stack(adapters=["sql"]), rollout], {"*": gateway})
    assert watched.rounds() == ("ok",)
    attempts = watched.world.case("chat").record.route.last.attempts
    assert {attempt.outcome for attempt in attempts if attempt.model == "sql"} == {"inconclusive"}


def test_a_speech_model_is_only_listed_and_can_still_be_found_down(watch, gateway):
    gateway.models = ["chat", LONG]
    gateway.when(method="POST").reply(*NO_SUCH_API)
    watched = watch(stack(), {"*": gateway})
    assert watched.rounds(1) == UNSUPPORTED
    assert "llm-health/task" in watched.finding.message

    gateway.requests.clear()
    assert (watched.rounds(), gateway.seen(method="POST")) == (UNSUPPORTED, [])
    gateway.when().reply(503)
    assert watched.rounds() == ("down", "critical RouteError")


@pytest.mark.parametrize(
    ("refusal", "listed", "generated_before"),
    [((404, "no route"), ["chat"], False), (NO_SUCH_API, ["other"], False), (NO_SUCH_API, ["chat"], True)],
    ids=["the gateway refuses", "the model is not listed", "it generated before"],
)
def test_other_refusals_of_every_task_are_an_outage(watch, gateway, refusal, listed, generated_before):
    gateway.models = listed
    watched = watch(stack(), {"*": gateway})
    if generated_before:
        assert watched.rounds(1) == ("ok",)
    gateway.when(method="POST").reply(*refusal)
    assert watched.rounds()[0] == "down"


def healthy(gateway):
    return stack()


def failing_by_header(gateway):
    gateway.when(suffix=GENERATION, where=by_header).reply(500)
    return stack()


def only_to_be_listed(gateway):
    return stack(annotations={"llm-health/task": "models"})


def speaking(gateway):
    gateway.when(method="POST").reply(*NO_SUCH_API)
    return stack()


def renamed(gateway):
    gateway.models = ["old"]
    return [*stack(), workload_deployment("llm", "chat", stalled=True)]


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.parametrize(
    ("build", "serving"),
    [
        (healthy, "ok"),
        (failing_by_header, "degraded"),
        (only_to_be_listed, "unknown"),
        (speaking, "unknown"),
        (renamed, "ok"),
    ],
)
def test_a_setting_stops_every_get_with_the_model_header(watch, gateway, build, serving, allowed):
    gateway.models = ["chat", LONG]
    settings = {} if allowed else {"listByHeader": False}
    assert watch(build(gateway), {"*": gateway}, **settings).rounds()[0] == serving
    assert bool(gateway.seen(method="GET", where=by_header)) == allowed


def test_a_retry_does_not_fail_on_a_guessed_name(client, gateway):
    gateway.models = ["renamed"]
    client.plan = client.plan._replace(model_is_certain=False)
    assert [client.probe(retry=True).passed for _ in range(2)] == [True, True]
    assert [request.method for request in gateway.requests] == ["GET", "POST", "POST"]
