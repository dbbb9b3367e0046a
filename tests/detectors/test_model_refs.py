"""A MaaSModelRef serves as its backend does, unless its own state stops requests."""

import pytest

from llm_health.model.findings import Layer
from llm_health.report.problems import problems, worth_alerting
from llm_health.text import rfc3339
from tests.detectors.world import DAY, GENERATED, HOUR, HUNG, MINUTE, UNAVAILABLE
from tests.rig import objects
from tests.rig.objects import auth_policy, llm_stack, model_ref, subscription
from tests.rig.objects.maas import gateway_policy

HOME = "models-as-a-service"
REF = model_ref("llm", "front")


@pytest.fixture
def world(new_world):
    return new_world(kinds=["llmisvc", "ExternalModel", "MaaSModelRef"])


def ref(state="ready", **options):
    return model_ref("llm", "front", state, **{"backend": "chat"} | options)


def serve(world, *others, **options):
    world.apply(*llm_stack("llm", "chat", age=HOUR, **options), *others)
    world.probe("chat", GENERATED)


def alerts(world):
    """The subjects that page, and those that open a ticket."""
    found = [(a.topic, a.finding) for a in world.evaluator.context.shared.values() if a.finding]
    found += [each for case in world.evaluator.cases.values() for each in worth_alerting(case.verdict)]
    loud = [problem.finding for problem in problems(found) if not problem.explained]
    return [sorted(f.subject.name for f in loud if f.pages == pages) for pages in (True, False)]


def states(world):
    return world.verdict("front").serving, world.verdict("front").reconcile


def test_it_serves_as_its_backend_does_and_adds_no_page(world):
    serve(world, ref(), subscription(HOME, REF), auth_policy(HOME, REF))
    assert (states(world), world.reasons()) == (("ok", "ok"), [])

    world.probe("chat", HUNG, HUNG, HUNG)

    assert (states(world), alerts(world)) == (("down", "ok"), [["chat"], []])


def test_it_does_not_page_in_the_place_of_a_silenced_backend(world):
    serve(world, ref(), annotations={"llm-health/silence-until": rfc3339(world.now + HOUR)})
    world.probe("chat", HUNG, HUNG, HUNG)
    assert (states(world)[0], alerts(world)) == ("down", [[], []])


@pytest.mark.parametrize("state", ["unrouted", "unrouted, once ungoverned", "unhealthy"])
def test_a_stopped_backend_raises_nothing(world, state):
    world.apply(*llm_stack("llm", "chat", stopped=True, age=HOUR), ref(state, age=HOUR))
    world.wait(HOUR, step=MINUTE)
    assert (states(world), world.reasons()) == (("stopped", "ok"), [])


@pytest.mark.parametrize("state", ["unrouted", "unrouted, once ungoverned", "unhealthy"])
def test_a_backend_that_is_not_ready_has_the_only_finding(world, state):
    world.apply(*llm_stack("llm", "chat", ready=False, age=HOUR), ref(state, age=HOUR))
    world.wait(HOUR, step=MINUTE)
    assert ([f.subject.name for f in world.evaluator.findings()], states(world)[1]) == (
        ["chat"],
        "progressing",
    )


@pytest.mark.parametrize(
    ("build", "reason", "layer", "words"),
    [
        (
            lambda: [ref("unrouted", backend="chta")],
            "ReferenceMissing",
            "controller",
            "There is one named chat",
        ),
        (
            lambda: [ref("unrouted", kind="ExternalModel")],
            "ReferenceMissing",
            "controller",
            "ExternalModel llm/chat",
        ),
        (
            lambda: [ref("ungoverned")],
            "ReferenceMissing",
            "auth",
            "No MaaSSubscription and no MaaSAuthPolicy",
        ),
        (
            lambda: [ref("ungoverned"), auth_policy(HOME, REF)],
            "ReferenceMissing",
            "auth",
            "No MaaSSubscription names",
        ),
        (
            lambda: [ref("ungoverned"), subscription(HOME, REF), auth_policy("llm", REF, None)],
            "ReferenceMissing",
            "auth",
            "No MaaSAuthPolicy names it. MaaSAuthPolicy llm/all names it, but has no status",
        ),
        (lambda: [ref("elsewhere")], "ReconcileFailing", "gateway", "found: kserve/other"),
        (lambda: [ref("unrouted")], "NotReady", "gateway", "finds no HTTPRoute"),
    ],
)
def test_one_that_never_worked_is_a_ticket_that_says_why(world, build, reason, layer, words):
    serve(world)
    world.apply(*build(), age=0)
    world.wait(5 * MINUTE - 10)
    assert (states(world), world.reasons()) == (("starting", "progressing"), [])

    world.wait(HOUR, step=MINUTE)

    finding = world.finding(reason)
    assert (finding.layer, states(world), alerts(world)) == (layer, ("down", "stuck"), [[], ["front"]])
    assert words in finding.message


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: [ref("ungoverned")], "MaaSAuthPolicy"),
        (lambda: [ref("elsewhere")], "another Gateway"),
        (lambda: [subscription(HOME, REF, "Failed")], "it is Failed"),
        (lambda: [subscription(HOME, REF, "Degraded", unlimited="front")], "maas-trlp-front is not ready"),
    ],
)
def test_one_that_worked_and_now_stops_requests_pages_after_a_minute(world, build, words):
    serve(world, ref(age=DAY))
    world.apply(*build())
    world.wait(50)
    assert (states(world)[0], world.pages()) == ("unknown", [])

    world.wait(10)

    assert (states(world)[0], alerts(world)[0]) == ("down", ["front"])
    assert words in world.verdict("front").route_finding.message
    world.apply(ref(), subscription(HOME, REF))
    assert (states(world), world.reasons()) == (("ok", "ok"), [])


@pytest.mark.parametrize(
    "build",
    [
        lambda: [subscription(HOME, REF, "Degraded", unlimited="another")],
        lambda: [subscription(HOME, REF, "Failed"), subscription(HOME, REF, name="paid")],
        lambda: [subscription("tenant", REF, None), auth_policy("tenant", REF, None)],
        lambda: [subscription(HOME, model_ref("other", "front"), "Failed")],
        lambda: [gateway_policy("Overridden")],
        lambda: [subscription(HOME, REF, "Degraded", unlimited="front", why="BackendNotReady")],
    ],
    ids=[
        "another model's limit",
        "one of two works",
        "ignored by the controller",
        "a namesake's",
        "overridden",
        "lagging",
    ],
)
def test_these_stop_no_request(world, build):
    serve(world, ref(age=DAY), *build())
    world.wait(HOUR, step=MINUTE)
    assert (states(world), world.reasons()) == (("ok", "ok"), [])


@pytest.mark.parametrize(
    "build",
    [
        lambda: [auth_policy(HOME, REF, "Pending")],
        lambda: [auth_policy(HOME, REF), gateway_policy("Unknown")],
    ],
)
def test_a_policy_that_is_not_enforced_is_a_ticket(world, build):
    serve(world, ref(age=DAY), *build())
    world.wait(5 * MINUTE)
    finding = world.finding("ReconcileFailing", "front")
    assert (finding.layer, states(world)) == ("auth", ("ok", "stuck"))
    assert alerts(world) == [[], [finding.caused_by.name]]
    assert "ingress/maas-gateway-auth" in finding.message


def test_a_backend_that_is_deleted_pages_nobody(world):
    stack = llm_stack("llm", "chat", age=HOUR)
    world.apply(*stack, ref(age=DAY))
    world.delete(*stack)
    world.apply(ref("unrouted"))
    world.wait(HOUR, step=MINUTE)
    assert (world.reasons(), alerts(world)) == (["ReferenceMissing"], [[], ["front"]])


@pytest.mark.parametrize(
    ("home", "gateway", "down"),
    [
        ("odh-ai-gateway-infra", "llm", True),
        ("odh-ai-gateway-infra", "other", False),
        ("tenant", "llm", False),
    ],
)
def test_maas_api_is_the_one_page_for_all_that_it_authorizes(world, home, gateway, down):
    api = objects.controller_deployment(home, "maas-api", ready=0, age=HOUR)
    named = {"GATEWAY_NAMESPACE": objects.GATEWAY_NAMESPACE, "GATEWAY_NAME": gateway}
    api["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": k, "value": v} for k, v in named.items()
    ]
    serve(world, ref(), api)
    believed = ["maas-api"] * (home != "tenant")
    assert (states(world)[0], alerts(world)[0]) == ("down" if down else "ok", believed)

    world.probe("chat", *[UNAVAILABLE._replace(layer=Layer.AUTH)] * 3)

    assert alerts(world)[0] == ["chat"] * (not down) + believed


def test_one_that_its_controller_has_not_seen_waits_for_that_controller(world):
    unseen = ref()
    del unseen["status"]
    serve(world, unseen, objects.controller_deployment("opendatahub", "maas-controller", ready=0, age=HOUR))
    assert world.finding("ReconcileNotObserved").caused_by.name == "maas-controller"


@pytest.mark.parametrize("watched", [True, False])
def test_a_subscription_that_fails_for_a_stopped_backend_raises_nothing(new_world, watched):
    world = new_world(kinds=["maasmodelref", *["llmisvc"] * watched])
    stopped = llm_stack("llm", "chat", stopped=True, age=HOUR)
    world.apply(ref(age=DAY), *llm_stack("llm", "chat", age=DAY))
    world.apply(*stopped, ref("unrouted"), subscription(HOME, REF, "Failed"))
    world.wait(HOUR, step=MINUTE)
    assert world.reasons() == []

    world.apply(*llm_stack("llm", "chat"), ref())
    world.wait(50)
    assert world.reasons() == []


def test_one_lost_subscription_is_one_page(world):
    serve(world, *(model_ref("llm", name, backend="chat", age=DAY) for name in "abc"))
    world.apply(*(model_ref("llm", name, "ungoverned", backend="chat") for name in "abc"))
    world.wait(2 * MINUTE)
    assert (len(world.pages()), len(alerts(world)[0])) == (3, 1)


@pytest.mark.parametrize(("others_age", "pages"), [(2 * MINUTE, []), (DAY, ["RouteError"])])
def test_its_conditions_times_show_whether_it_was_ever_ready(world, others_age, pages):
    fallen = ref("ungoverned", age=2 * MINUTE)
    for condition in fallen["status"]["conditions"][1:]:
        condition["lastTransitionTime"] = objects.ago(others_age)
    serve(world, fallen)
    assert world.pages() == pages
