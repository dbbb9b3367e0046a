"""Routes that turn to 403."""

import pytest

from llm_health.model.signatures import Sign
from tests.detectors.world import ANSWERED, DAY, GENERATED, HUNG, REFUSED, UNAUTHORIZED
from tests.rig import objects

NAMES = ("chat", "code", "mail")
FORBIDDEN = UNAUTHORIZED._replace(status=403, detail="answered 403")
WITH_KEY, KEY_REFUSED = (each._replace(with_token=True) for each in (GENERATED, FORBIDDEN))


def turn(world, before, after, names=NAMES):
    for name in NAMES:
        world.apply(*objects.llm_stack("llm", name, age=DAY))
        world.probe(name, before)
    for name in names:
        world.probe(name, *[after] * 3)
    world.wait(10)


@pytest.mark.parametrize(
    ("before", "after", "pages"),
    [
        pytest.param(GENERATED, FORBIDDEN, True, id="open routes"),
        pytest.param(UNAUTHORIZED, FORBIDDEN, True, id="routes that asked for a token"),
        pytest.param(WITH_KEY, KEY_REFUSED, True, id="routes that took our key"),
        pytest.param(GENERATED, UNAUTHORIZED, False, id="auth is turned on"),
        pytest.param(GENERATED, KEY_REFUSED, False, id="auth is turned on, and our token lacks its role"),
        pytest.param(ANSWERED._replace(status=401), ANSWERED._replace(status=403), True, id="keyless"),
        pytest.param(UNAUTHORIZED, KEY_REFUSED, False, id="our first token lacks its role"),
        pytest.param(FORBIDDEN, FORBIDDEN, False, id="it was always so"),
    ],
)
def test_all_together(world, before, after, pages):
    turn(world, before, after)
    roots = [f.reason for f in world.evaluator.findings() if f.pages and not f.caused_by]
    assert roots == ["GatewayDown"] * pages


@pytest.mark.parametrize("names", [NAMES[:1], NAMES[:2]])
def test_some_beside_one_that_works_are_warnings(world, names):
    turn(world, GENERATED, FORBIDDEN, names)
    assert (world.pages(), world.finding("ProbeUnauthorized", "chat").severity) == ([], "warning")


@pytest.mark.parametrize(
    ("ready", "sign", "root"),
    [(1, None, []), (0, None, ["ControllerDown"]), (1, Sign.MESH_DENIES, ["GatewayDown"])],
)
def test_a_key_that_is_refused_while_maas_api_is_well_may_have_expired(world, ready, sign, root):
    world.apply(objects.controller_deployment("opendatahub", "maas-api", ready=ready, age=DAY))
    turn(world, WITH_KEY, KEY_REFUSED._replace(sign=sign))
    assert [f.reason for f in world.evaluator.findings() if f.pages and not f.caused_by] == root
    assert world.verdict("chat").serving == ("down" if root else "unknown")


def test_a_model_for_which_we_have_no_key_does_not_vouch_for_its_gateway(world):
    for name in ("paid", "billed"):
        world.apply(*objects.llm_stack("llm", name, age=DAY))
        world.probe(name, ANSWERED._replace(status=401))
    turn(world, WITH_KEY, KEY_REFUSED)
    assert world.finding("GatewayDown").layer == "auth"


def test_a_model_that_already_hung_does_not_stand_for_the_gateway(world):
    for name in NAMES:
        world.apply(*objects.llm_stack("llm", name, age=DAY))
        world.probe(name, GENERATED)
    world.apply(*objects.llm_stack("llm", "hung", age=DAY))
    world.probe("hung", *[HUNG] * 3, listing=HUNG)
    world.wait(10)
    turn(world, GENERATED, FORBIDDEN)
    assert world.finding("GatewayDown").layer == "auth"


def test_one_tenant_that_takes_our_role_away_pages_nobody(world):
    world.apply(*objects.llm_stack("other", "untested", age=DAY))
    world.probe("untested", UNAUTHORIZED)
    turn(world, WITH_KEY, KEY_REFUSED)
    assert world.pages() == []


def test_a_denial_gives_way_to_the_fault_that_follows_it(world):
    turn(world, GENERATED, FORBIDDEN)
    world.probe("chat", *[REFUSED] * 3)
    assert world.verdict("chat").route_finding.reason == "RouteUnreachable"
