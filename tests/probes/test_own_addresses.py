"""A Service is its tenant's to edit, so its name is never resolved, and only its own addresses are asked."""

import pytest

from llm_health.model.evidence import Unreadable
from llm_health.probes import transport
from tests.detectors.world import DAY
from tests.probes.test_replicas import OK, stack
from tests.rig import objects

NAME = "chat-kserve-workload-svc"
BLOCKED = ("unknown", "info ProbeBlocked")


@pytest.fixture
def dialled(monkeypatch):
    """What would have been connected to for each Service, but for `connectTo`."""
    found, destination = set(), transport.destination

    def note(host, port, dial, settings):
        found.update([dial] * (".svc" in host))
        return destination(host, port, dial, settings)

    monkeypatch.setattr(transport, "destination", note)
    return found


def without_a_route(**spec):
    bodies = stack(1, routed=False)
    return [*bodies, objects.service_of(bodies[1], NAME, **spec)]


@pytest.mark.parametrize(
    ("spec", "probe", "state", "address"),
    [
        ({"clusterIP": "203.0.113.7"}, {}, OK, "203.0.113.7"),
        ({"clusterIP": "None"}, {}, OK, "192.0.2.1"),
        ({"clusterIP": "203.0.113.7", "selector": None}, {}, BLOCKED, None),
        ({"externalName": "db.example.com"}, {}, BLOCKED, None),
        ({"externalName": "istiod.istio-system.svc.cluster.local"}, {}, BLOCKED, None),
        ({"externalName": "db.example.com"}, {"allowedHosts": ["db.example.com"]}, OK, "db.example.com"),
    ],
)
def test_where_a_direct_probe_goes(watch, engine, dialled, spec, probe, state, address):
    assert watch(without_a_route(**spec), {"*": engine}, **probe).rounds() == state
    assert dialled == ({address} if address else set())


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("kourier-internal.kourier-system.svc.cluster.local", True),
        ("kourier-internal.other.svc.cluster.local", False),
        ("grafana.istio-system.svc.cluster.local", False),
    ],
)
def test_under_knative_only_its_gateway_is_asked(watch, engine, dialled, name, asked):
    service = objects.knative_service("llm", "chat", age=DAY)
    revision = objects.revision_deployment(service, age=DAY)
    watch(
        [service, revision, objects.service_of(revision, "chat", externalName=name)], {"*": engine}
    ).rounds()
    assert (name in dialled) == asked


@pytest.mark.parametrize("exists", [True, False])
def test_a_tenant_cannot_make_up_knatives_gateway(watch, engine, exists):
    service = objects.knative_service("llm", "chat", age=DAY)
    revision = objects.revision_deployment(service, age=DAY)
    alias = objects.service_of(revision, "chat", externalName="envoy.istio-system.svc")
    real = objects.service_of(revision, "envoy" if exists else "another")
    real["metadata"]["namespace"] = "istio-system"
    watched = watch([service, revision, alias, real], {"*": engine})
    watched.rounds()
    assert str(watched.world.verdict("chat").gateway) == ("Service istio-system/envoy" if exists else "None")


def test_a_service_is_read_once_and_again_when_it_fails(watch, engine, dialled):
    bodies = without_a_route(clusterIP="203.0.113.7")
    watched = watch(bodies, {"*": engine})
    assert (watched.rounds(12), watched.reads - watched.pod_reads) == (OK, 1)

    watched.world.apply(objects.service_of(bodies[1], NAME, clusterIP="203.0.113.8"))
    engine.when(times=1).reply(404, "not here")
    assert (watched.rounds(), dialled) == (OK, {"203.0.113.7", "203.0.113.8"})


def test_a_service_that_could_not_be_read_is_read_in_the_next_round(watch, engine, monkeypatch):
    async def away(query):
        return Unreadable("the API server is away", passing=True)

    watched = watch(without_a_route(clusterIP="203.0.113.7"), {"*": engine})
    with monkeypatch.context() as outage:
        outage.setattr(watched.world.gatherer, "read", away)
        assert watched.rounds(1) == BLOCKED
    assert watched.rounds(1) == OK
