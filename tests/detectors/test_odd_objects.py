"""Whatever an object holds, it is `unknown` at worst, and its neighbours are untouched."""

import copy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from llm_health.kinds.fields import MAX_ITEMS
from llm_health.report.metrics import Page
from tests.detectors.world import GENERATED, HOUR, MINUTE
from tests.rig import objects
from tests.rig.metrics import Metrics
from tests.rig.objects import ago, llm_service, llm_stack

MISSING = object()
VALUES = st.recursive(
    st.sampled_from(
        [MISSING, None, "", "\x1b[2J\n", "x" * 100_000, "9999-12-31T23:59:59Z", "http://[", 2**63]
    )
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.text(max_size=10),
    lambda inner: (
        st.lists(inner.filter(lambda value: value is not MISSING), max_size=3)
        | st.dictionaries(st.sampled_from(["name", "type", "url"]), inner.filter(lambda v: v is not MISSING))
    ),
    max_leaves=4,
)


def odd_ones():
    failing = {"MainWorkloadReady": ("SomeError", "no")}
    service, deployment, route = llm_stack(
        "llm", "odd", adapters=["sql"], scheduler=True, model_routing=True, failing=failing, via=OWN_GATEWAY
    )
    service["spec"] |= {"baseRefs": [{"name": "preset"}], "scaling": {"keda": {"idleReplicaCount": 0}}}
    model = objects.external_model("llm", "odd-model")
    return [
        service,
        deployment,
        route,
        objects.pod(deployment, waiting="CrashLoopBackOff", last_exit="Error", restarts=3),
        copy.deepcopy(OWN_GATEWAY),
        model,
        objects.http_route(model, via=OWN_GATEWAY),
        objects.external_provider("llm", "odd-model"),
        objects.legacy_model("llm", "odd-legacy"),
        classic := objects.inference_service("llm", "odd-classic", failure=("InvalidSpec", "NoRuntime", "")),
        objects.classic_route(classic),
        ref := objects.model_ref("llm", "odd-ref", "ungoverned", backend="odd"),
        objects.subscription("llm", ref, "Degraded", unlimited="odd-ref"),
    ]


OWN_GATEWAY = objects.gateway("llm", "own")


def places(value):
    """Every container and key below, at any depth."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_field_may_be_missing_null_huge_or_of_another_type(new_world, data):
    world = new_world()
    world.apply(*llm_stack("llm", "fine", age=HOUR))
    bodies = copy.deepcopy(odd_ones())
    # The API server vouches for metadata, and for the built-in kinds' schemas.
    custom = [body for body in bodies if body["kind"] not in ("Pod", "Deployment")]
    candidates = [place for body in custom for place in places(body) if place[1] in ("spec", "status")]
    candidates = [*candidates, *(deep for body, key in candidates for deep in places(body[key]))]
    for index in data.draw(st.sets(st.integers(0, len(candidates) - 1), min_size=1, max_size=4)):
        (container, key), value = candidates[index], data.draw(VALUES)
        if value is MISSING and isinstance(container, dict):
            del container[key]
        else:
            container[key] = None if value is MISSING else value

    world.apply(*bodies)
    world.probe("fine", GENERATED)
    world.wait(HOUR, step=30 * MINUTE)

    page = Page()
    page.add_targets(world.evaluator.cases.values(), world.settings)
    page.add_findings(world.evaluator.findings())
    metrics = Metrics(page.render().decode())
    assert (metrics.serving("fine"), metrics.reconcile("fine"), metrics.reasons("fine")) == ("ok", "ok", [])
    assert metrics.serving("odd") in ("unknown", "idle")
    for finding in world.evaluator.findings():
        assert finding.message.isprintable()
        assert len(finding.message) < 2000
        # The assessor reports a detector's exception in this way too, and no value here is past a limit.
        assert finding.reason != "ObjectUnreadable", finding.message


def test_a_list_past_the_limit_is_named(world):
    service = llm_service("llm", "chat")
    service["status"]["addresses"] = service["status"]["addresses"][:1] * (MAX_ITEMS + 1)
    world.apply(service)

    verdict = world.verdict("chat")
    assert (verdict.serving, verdict.reconcile) == ("unknown", "unknown")
    assert "addresses has 1025 entries, over the limit of 1024" in world.finding("ObjectUnreadable").message


def test_conditions_that_we_do_not_know_are_no_news(world):
    service = llm_service("llm", "chat")
    future = {
        "type": "QuantumReady",
        "status": "False",
        "reason": "SomeError",
        "lastTransitionTime": ago(HOUR),
    }
    service["status"]["conditions"].append(future)
    world.apply(service)
    assert (world.verdict("chat").reconcile, world.reasons()) == ("ok", [])


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("probe", "no", '"true" or "false"'),
        ("silence-until", "tomorrow", "an RFC 3339 time"),
        ("silence-until", "2030-01-01T00:00:00", "an RFC 3339 time"),
        ("silence-until", "2099-01-01T00:00:00Z", "over 30 days ahead"),
        ("startup", "45", "a duration"),
        ("timeout", "6m", "at most 5m"),
        ("model", "a\nb", "a model name"),
        ("task", "poetry", "one of completion, chat"),
        ("timeoutt", "5s", "is not one of"),
    ],
)
def test_a_malformed_annotation_is_reported_and_otherwise_ignored(world, key, value, words):
    world.apply(*llm_stack("llm", "chat", annotations={f"llm-health/{key}": value}))
    world.probe("chat", GENERATED)

    finding, verdict = world.finding("AnnotationInvalid"), world.verdict("chat")
    assert (finding.severity, verdict.serving, verdict.silenced) == ("info", "ok", False)
    assert f"llm-health/{key} " in finding.message
    assert words in finding.message


def test_a_silence_ends_with_time_alone(world):
    world.apply(*llm_stack("llm", "chat", annotations={"llm-health/silence-until": ago(-HOUR)}))
    world.wait(59 * MINUTE, step=MINUTE)
    assert world.verdict("chat").silenced
    world.wait(MINUTE)
    assert not world.verdict("chat").silenced
