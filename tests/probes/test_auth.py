"""Auth that has gone."""

import pytest

from tests.detectors.world import DAY
from tests.rig import objects

ANNOTATION = "security.opendatahub.io/enable-auth"
OPEN = ("ok", "warning AuthNotEnforced")
ANONYMOUS = {"headers": {"Authorization": None}}


def stack(enable_auth=None, policy=False):
    annotations = {ANNOTATION: enable_auth} if enable_auth else {}
    bodies = objects.llm_stack("llm", "chat", age=DAY, annotations=annotations)
    if policy:
        parents = bodies[-1]["status"]["parents"]
        affected = {"type": "kuadrant.io/AuthPolicyAffected", "status": "True"}
        parents.append(
            parents[0] | {"controllerName": "kuadrant.io/policy-controller", "conditions": [affected]}
        )
    return bodies


@pytest.fixture(params=["with a token", "without"])
def start(request, watch, gateway, engine, tmp_path):
    (tmp_path / "key").write_text("the-key")
    credentials = [{"hosts": ["*"], "namespaces": ["*"], "tokenFile": tmp_path / "key"}]
    probe = {"credentials": credentials, "tokensOverHTTP": True} if request.param == "with a token" else {}
    return lambda bodies: watch(bodies, {"*.svc": engine, "*": gateway}, **probe)


@pytest.mark.parametrize(
    ("enable_auth", "policy", "expected"),
    [(None, False, ("ok",)), ("true", False, OPEN), (None, True, OPEN), ("false", True, ("ok",))],
)
def test_a_route_that_has_always_been_open(start, enable_auth, policy, expected):
    assert start(stack(enable_auth, policy)).rounds(3) == expected


@pytest.mark.parametrize("end", ["it refuses again", "its owner turns auth off"])
def test_a_route_that_used_to_refuse(start, gateway, end):
    guard = gateway.when(**ANONYMOUS).reply(401)
    watched = start(stack(policy=True))
    assert OPEN[1] not in watched.rounds(16)

    guard.mend()
    watched.world.apply(*stack())
    assert watched.rounds(7) == OPEN
    assert "It used to refuse such requests" in watched.world.finding("AuthNotEnforced").message

    if end == "it refuses again":
        gateway.when(**ANONYMOUS).reply(401)
    else:
        watched.world.apply(*stack("false"))
    assert OPEN[1] not in watched.rounds(8)


def test_a_dead_auth_servers_403_is_no_sign_of_auth(start, gateway):
    outage = gateway.when().reply(403)
    watched = start(stack())
    watched.rounds()
    outage.mend()
    assert watched.rounds(12) == ("ok",)


def test_an_owner_may_take_the_engines_own_key_out_of_the_spec(start, gateway):
    key = gateway.when(**ANONYMOUS).reply(401, {"error": "Unauthorized"})
    watched = start(stack())
    watched.rounds(16)
    key.mend()
    watched.world.apply(stack()[0], generation=2)
    assert watched.rounds(12) == ("ok",)


@pytest.mark.parametrize("guard", ["its route", "its sidecar"])
def test_an_inference_service_that_used_to_refuse(watch, gateway, guard):
    def classic(auth):
        service = objects.inference_service("llm", "chat", "vLLM", auth=auth, age=DAY)
        return (
            [service]
            if guard == "its sidecar"
            else [service, objects.classic_gateway(), objects.classic_route(service)]
        )

    refusal = gateway.when(host="chat-llm.example.com").reply(401)
    watched = watch(classic(auth=guard == "its sidecar"), {"*": gateway})
    assert OPEN[1] not in watched.rounds()
    refusal.mend()
    watched.world.apply(*classic(auth=False))
    assert watched.rounds() == OPEN


def test_a_route_that_comes_back_without_its_auth(start, gateway):
    guard = gateway.when(**ANONYMOUS).reply(401)
    bodies = stack()
    watched = start(bodies)
    watched.rounds(16)
    watched.world.apply(*objects.llm_stack("llm", "chat", stopped=True))
    guard.mend()
    watched.world.apply(*bodies)
    assert watched.rounds(7) == OPEN
