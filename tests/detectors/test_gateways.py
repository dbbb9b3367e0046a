"""What the targets of one Gateway add up to."""

import pytest

from llm_health.detectors.platform import gateways
from llm_health.model.findings import Layer
from llm_health.model.probing import Certificate, EndpointClass, ReplicaCheck
from llm_health.schedule.pace import spares_provider
from tests.detectors.test_nodes import hang, serve
from tests.detectors.world import ANSWERED, DAY, GENERATED, HOUR, HUNG, UNAUTHORIZED, UNAVAILABLE
from tests.rig.objects import external_model, external_provider, http_route, llm_stack

# What the route gives, and what the engine gives when asked directly.
TARGETS = {
    ".": (GENERATED, None),
    "g": (HUNG, GENERATED),
    "e": (HUNG, HUNG),
    "a": (UNAUTHORIZED, None),
    "u": (HUNG, None),
}


def probe_all(world, letters):
    for number, letter in enumerate(letters):
        route, engine = TARGETS[letter]
        world.probe(f"model-{number}", *[route] * 3, engines=[ReplicaCheck("pod", engine)] if engine else [])


def fleet(world, letters):
    for number in range(len(letters)):
        world.apply(*llm_stack("llm", f"model-{number}", age=HOUR))
    probe_all(world, letters)


@pytest.mark.parametrize(
    ("letters", "down"),
    [
        ("g", False),
        ("gg", True),
        (".gggg", True),
        (".ggg", False),
        ("eeee", False),
        ("aaaagg", True),
        ("gguu", True),
        ("guuu", False),
    ],
)
def test_it_takes_two_and_four_in_five(world, letters, down):
    fleet(world, letters)
    assert world.reasons().count("GatewayDown") == down


def test_only_those_that_fail_for_it_point_to_it(world):
    fleet(world, "egggu")
    gateway = world.finding("GatewayDown").subject
    causes = [world.verdict(f"model-{number}").route_finding.caused_by for number in range(5)]
    assert causes == [None, *[gateway] * 4]


@pytest.mark.parametrize(
    ("in_cluster", "external", "pages"),
    [("", 1, "ExternalModel"), ("", 3, "ExternalProvider"), ("gg", 3, "Gateway")],
)
def test_external_models_that_time_out_together_make_one_page(world, in_cluster, external, pages):
    fleet(world, in_cluster)
    world.apply(external_provider("llm", "acme"))
    for name in (f"gpt-{number}" for number in range(external)):
        model = external_model("llm", name, providers=["acme"])
        world.apply(model, http_route(model))
        world.probe(name, HUNG, HUNG, HUNG)
    assert [finding.subject.kind for finding in world.evaluator.findings() if not finding.caused_by] == [
        pages
    ]


def test_it_stays_open_while_its_targets_recover_one_by_one(world):
    fleet(world, "ggggg")
    probe_all(world, "..")
    assert "GatewayDown" in world.reasons()

    probe_all(world, ".....")
    assert world.reasons() == []


@pytest.mark.parametrize(
    ("life", "left", "warned"),
    [
        (90 * DAY, 8 * DAY, False),
        (90 * DAY, 6 * DAY, True),
        (DAY, 8 * HOUR, False),
        (DAY, 2 * HOUR, True),
    ],
)
def test_a_certificate_must_be_near_its_end_and_late_in_its_life(world, life, left, warned):
    world.apply(*llm_stack("llm", "chat"))
    end = world.now + left
    world.probe("chat", GENERATED._replace(certificate=Certificate(end - life, end)))
    assert world.reasons() == ["CertificateExpiring"] * warned
    assert world.verdict("chat").serving == "ok"


def test_another_hosts_certificate_is_no_renewal(world):
    world.apply(*llm_stack("llm", "chat"))
    old, new = (
        GENERATED._replace(certificate=Certificate(end - 90 * DAY, end))
        for end in (world.now + DAY, world.now + 89 * DAY)
    )
    world.probe("chat", old, new, new)
    assert world.reasons() == ["CertificateExpiring"]
    world.probe("chat", *[new] * 10)
    assert world.reasons() == []


def test_one_blip_does_not_turn_three_in_five_into_a_gateway_that_is_down(world):
    fleet(world, "..ggg")
    world.probe("model-0", HUNG, engines=[ReplicaCheck("pod", GENERATED)])
    assert "GatewayDown" not in world.reasons()


def test_a_sample_stands_for_the_diagnosis_of_all(world, monkeypatch):
    monkeypatch.setattr(gateways, "LARGE_FLEET", 5)
    works = [ReplicaCheck("pod", GENERATED)]
    for number in range(10):
        world.apply(*llm_stack("llm", f"model-{number}", scheduler=True, age=HOUR))
        world.probe(f"model-{number}", GENERATED)
    world.probe("model-9", *[HUNG] * 3, engines=works)
    assert world.finding("RouteTimeout", "model-9").layer == "unknown"

    for number in range(2):
        world.probe(f"model-{number}", *[HUNG] * 3, engines=works, listing=HUNG)
    for number in range(2, 7):
        assert "GatewayDown" not in world.reasons()
        world.probe(f"model-{number}", HUNG, engines=works)

    gateway, last = world.finding("GatewayDown"), world.finding("RouteTimeout", "model-9")
    assert gateway.message.startswith("8 of the 10 models")
    assert (last.layer, last.caused_by) == ("gateway", gateway.subject)
    # Each is down only when its own requests have shown it.
    assert [world.verdict(f"model-{number}").serving for number in (2, 8)] == ["ok", "ok"]


def test_a_model_that_spares_its_provider_is_asked_once_more_when_its_neighbours_fail(world):
    model = external_model("llm", "remote", age=HOUR)
    world.apply(model, http_route(model))
    passed_on = ANSWERED._replace(from_provider=True)
    world.probe("remote", passed_on)
    assert spares_provider(world.case("remote"), world.now, 600)

    fleet(world, "gg")
    assert not spares_provider(world.case("remote"), world.now, 600)
    world.probe("remote", passed_on)
    assert spares_provider(world.case("remote"), world.now, 600)


def test_a_model_that_fails_in_part_at_a_gateway_that_is_down_raises_no_ticket_of_its_own(world):
    world.apply(*llm_stack("llm", "partly", age=HOUR))
    world.probe("partly", GENERATED)
    fleet(world, "gggg")
    half = {EndpointClass.PATH: HUNG, EndpointClass.HEADER: GENERATED}
    world.probe("partly", *[half] * 3, engines=[ReplicaCheck("pod", GENERATED)])
    own = world.finding("RouteTimeout", "partly")
    assert (own.pages, own.caused_by) == (False, world.finding("GatewayDown").subject)


def test_engines_that_hung_a_while_ago_do_not_make_one_flaky_route_the_gateways_fault(world):
    serve(world, "chat", "code", "mail")
    signed, seen = UNAVAILABLE._replace(layer=Layer.GATEWAY), set()
    for number in range(50):
        world.probe("chat", signed if number % 2 else GENERATED)
        if number == 30:
            hang(world, "code", "mail")
            for name in ("code", "mail"):
                world.probe(name, GENERATED, GENERATED)
        seen |= set(world.reasons())
    assert seen == {"RouteFlaky"}
