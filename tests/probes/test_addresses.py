"""Addresses that fail for us and not for clients, beside those that fail for everyone."""

from datetime import timedelta

import pytest

from tests.detectors.world import DAY
from tests.rig import GENERATION, Authority, objects

PUBLIC, INSIDE = "gateway.example.com", "llm-istio.ingress.svc.cluster.local"
HEADER = "X-Gateway-Model-Name"
EXPIRED = {"age": timedelta(days=90), "left": timedelta(days=-1)}
UNTRUSTED = ("unknown", "warning ProbeUntrusted")


def stack(scheme="http", **listener):
    """With no hostname, the listener admits the Gateway's Service too."""
    gateway = objects.gateway(scheme=scheme, **{"host": None} | listener)
    return [gateway, *objects.llm_stack("llm", "chat", via=gateway, age=DAY)]


def show(server, certificate):
    server.stop_listening()
    server.certificate = certificate
    server.listen()


@pytest.fixture
def secure(start_server, authority):
    """Its certificate has only the public names."""
    return start_server(certificate=authority.issue())


def test_an_internal_address_that_never_worked_is_no_fault_and_hides_none(watch, secure, engine, authority):
    watched = watch(stack("https"), {"*.svc": engine, "*": secure}, caFile=authority.ca_file)
    assert {watched.rounds(1) for _ in range(6)} == {("ok",)}

    for server in (secure, engine):
        server.when(suffix=GENERATION).reply(500)
    assert watched.rounds() == ("down", "critical RouteError")
    assert (watched.finding.layer, PUBLIC in watched.finding.message) == ("engine", True)


def test_nor_is_it_an_outage_beside_a_public_one_that_wants_a_token(watch, secure, engine, authority):
    secure.when().reply(401)
    watched = watch(stack("https"), {"*.svc": engine, "*": secure}, caFile=authority.ca_file)
    assert watched.rounds(8) == ("unknown", "info ProbeUnauthorized")


def test_a_closed_address_is_tried_now_and_then_and_once_open_it_must_work(watch, gateway):
    closed = gateway.when(host=INSIDE).reply(404)
    watched = watch(stack(), {"*": gateway})
    assert watched.rounds(10) == ("ok",)
    assert [request.method for request in gateway.seen(host=INSIDE)] == ["GET"]

    closed.mend()
    assert watched.rounds(6) == ("ok",)
    assert gateway.seen(host=INSIDE, suffix=GENERATION)

    gateway.when(host=INSIDE).reply(503)
    assert watched.rounds(7) == ("degraded", "warning RouteError")
    assert INSIDE in watched.finding.why.symptom.partition(", while")[0]


def test_a_failure_has_the_closed_address_tried_at_once(watch, gateway, start_server):
    public = start_server()
    closed = gateway.when(host=INSIDE).reply(404)
    watched = watch(stack(), {"*.svc*": gateway, "*": public})
    assert watched.rounds(1) == ("ok",)

    closed.mend()
    public.stop_listening()
    assert watched.rounds(6) == ("degraded", "warning RouteUnreachable")


def test_the_address_that_used_to_work_is_the_one_reported(watch, gateway, start_server):
    public = start_server()
    public.stop_listening()
    watched = watch(stack(), {"*.svc*": gateway, "*": public})
    assert watched.rounds(5) == ("degraded", "warning RouteUnreachable")

    gateway.when(suffix=GENERATION).reply(500)
    assert watched.rounds() == ("down", "critical RouteError")
    assert INSIDE in watched.finding.why.symptom


@pytest.mark.parametrize(
    ("failing", "status", "engine_works", "down"),
    [
        ({"host": PUBLIC}, 503, True, False),
        ({"host": PUBLIC}, 503, False, True),
        ({"where": lambda request: HEADER in request.headers}, 404, True, False),
        ({"where": lambda request: HEADER in request.headers}, 404, False, True),
        # A policy has closed the other paths, and this one shows what clients get.
        ({"prefix": "/llm/chat"}, 503, True, True),
    ],
    ids=[
        "an address",
        "an address and the engine",
        "the header",
        "the header and the engine",
        "the open path",
    ],
)
def test_one_failing_way_beside_a_401_on_another(watch, gateway, engine, failing, status, engine_works, down):
    gateway.when().reply(401)
    gateway.when(**failing).reply(status)
    if not engine_works:
        engine.when(suffix=GENERATION).reply(500)
    bodies = stack() if "host" in failing else stack(host="llm.example.com")
    watched = watch(bodies, {"*.svc": engine, "*": gateway})
    watched.rounds(8)
    assert watched.world.pages() == ["RouteError"] * down
    assert watched.finding.reason == "RouteError"


def test_a_ca_that_we_were_not_given_is_our_own_gap(watch, secure, engine):
    watched = watch(stack("https"), {"*.svc": engine, "*": secure})
    assert watched.rounds() == UNTRUSTED
    assert "extraCA" in watched.finding.message
    assert "The model server works" in watched.finding.message

    fault = engine.when(suffix=GENERATION).reply(500)
    assert (watched.rounds(), watched.finding.layer) == (("down", "critical RouteError"), "engine")
    fault.mend()
    assert watched.rounds() == UNTRUSTED


@pytest.mark.parametrize(
    ("trusted", "names", "dates", "words"),
    [
        (True, (), EXPIRED, "has expired"),
        (False, (), EXPIRED, "has expired"),
        (True, ("other.example.com",), {}, "mismatch"),
    ],
)
def test_a_certificate_that_no_client_takes_is_an_outage(
    watch, secure, engine, authority, trusted, names, dates, words
):
    show(secure, authority.issue(*names, **dates))
    ca_file = authority.ca_file if trusted else None
    watched = watch(stack("https"), {"*.svc": engine, "*": secure}, caFile=ca_file)
    assert watched.rounds() == ("down", "critical TLSInvalid")
    assert words in watched.finding.message


def test_a_new_ca_at_an_address_that_verified_is_an_outage(watch, secure, engine, authority, tmp_path):
    watched = watch(stack("https"), {"*.svc": engine, "*": secure}, caFile=authority.ca_file)
    assert watched.rounds(1) == ("ok",)
    show(secure, Authority(tmp_path / "stranger").issue())
    watched.world.apply(*stack("https"))
    assert watched.rounds() == ("down", "critical TLSInvalid")
    assert "no longer verifies" in watched.finding.message


def external():
    model = objects.external_model("llm", "chat", providers=["acme"])
    return [objects.gateway(scheme="https"), model, objects.http_route(model)]


@pytest.mark.parametrize("build", [lambda: stack("https"), external], ids=["in the cluster", "external"])
def test_an_outage_behind_an_unknown_ca_ends_when_the_gateway_is_back(watch, secure, engine, build):
    watched = watch(build(), {"*.svc": engine, "*": secure})
    assert watched.rounds(1) == UNTRUSTED
    secure.stop_listening()
    assert watched.rounds() == ("down", "critical RouteUnreachable")
    secure.listen()
    assert watched.rounds() == UNTRUSTED
