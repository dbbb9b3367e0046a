"""Two replicas and a Lease. Each has a gateway of its own, which shows whose probes are whose."""

import pytest

from tests.faults.looks import LONG, leads, story, wait_for_more_probes, watches_up
from tests.rig import holds_for, objects, wait_for
from tests.rig.cluster import RELEASE

# They wait out the terms of a Lease.
pytestmark = pytest.mark.slow

LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"namespace": RELEASE, "name": "llm-health"},
}


@pytest.fixture
def start_replica(cluster, start_gateway, start_operator):
    if cluster.get(LEASE):
        cluster.delete(LEASE)

    def start(*, failing=False, **settings):
        gateway = start_gateway()
        if failing:
            gateway.when(model="chat").reply(500)
        election = {"enabled": True, "namespace": RELEASE}
        replica = start_operator(gateway=gateway, leaderElection=election, **settings)
        replica.gateway = gateway
        return replica

    return start


def is_standing_by(replica):
    return not leads(replica) and "target_namespace" not in replica.metrics().text


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_the_standby_takes_over_in_mid_incident(cluster, namespace, start_replica, end):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    leader = start_replica(failing=True)
    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 1)])
    standby = start_replica(failing=True)
    cluster.apply(*objects.llm_stack(namespace, "late"))
    wait_for_more_probes(leader, "late")
    assert is_standing_by(standby)
    assert watches_up(standby) == {1}
    assert standby.gateway.requests == []
    assert story(cluster, service) == [("RouteError", 1)]
    mark = cluster.audit.mark()

    getattr(leader, end)()

    if end == "stop":
        assert (
            cluster.get(LEASE)["spec"].get("holderIdentity") != leader.logs(message="leading")[0]["identity"]
        )
    wait_for(lambda: leads(standby), LONG)
    wait_for(lambda: standby.serving("late"), LONG, equals="ok")
    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 2)])
    listed = {each.resource for each in cluster.audit.product_requests("", mark) if each.verb == "list"}
    assert "llminferenceservices" not in listed
    standby.gateway.mend()
    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 2), ("Recovered", 1)])


def test_a_leader_that_was_cut_off_yields_and_drops_what_it_owed(cluster, namespace, proxy, start_replica):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    old = start_replica(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: old.serving("chat"), LONG, equals="ok")
    new = start_replica(failing=True)

    proxy.stop_listening()
    old.gateway.when().reply(500)

    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 1)])
    assert (leads(old), leads(new), old.serving("chat")) == (True, True, "down")

    # All else comes back before the Lease does, which gives the old leader every chance to write.
    lease = proxy.refuse(500, prefix="/apis/coordination.k8s.io/")
    proxy.requests.clear()
    proxy.listen()
    wait_for(lambda: watches_up(old), LONG, equals={1})
    wait_for(lambda: lease.hits >= 3, LONG)
    lease.mend()

    wait_for(lambda: is_standing_by(old), LONG)
    wait_for_more_probes(new, "chat", 1)
    holds_for(lambda: len(old.gateway.requests), 3, equals=len(old.gateway.requests))
    assert proxy.seen(prefix="/apis/events.k8s.io/", method="POST") == []
    assert story(cluster, service) == [("RouteError", 1)]

    new.stop()

    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 2)])


def test_with_the_api_server_away_the_leader_goes_on_but_spends_nothing(
    cluster, namespace, proxy, start_replica, tmp_path
):
    model = objects.external_model(namespace, "gpt")
    cluster.apply(objects.external_provider(namespace, "gpt"), model, objects.http_route(model))
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    (tmp_path / "key").write_text("sk-0123456789abcdef")
    probe = {
        "timeout": "5s",
        "tokensOverHTTP": True,
        "credentials": [{"hosts": ["llm.example.com"], "namespaces": ["*"], "tokenFile": tmp_path / "key"}],
        "external": {"allowBilled": True, "interval": "1s"},
    }
    leader = start_replica(kubeconfig=proxy.kubeconfig, probe=probe)

    def billed():
        return len(leader.gateway.seen(route="gpt", method="POST"))

    def goes_on():
        return leads(leader) and is_standing_by(standby)

    wait_for(billed, LONG)
    standby = start_replica(kubeconfig=proxy.kubeconfig, probe=probe)

    proxy.stop_listening()

    # Past the Lease's term, when another could have taken over.
    holds_for(goes_on, 15)
    spent, free = billed(), len(leader.gateway.seen(route="gpt", method="GET"))
    wait_for_more_probes(leader, "chat", 4, outcome="success")
    assert len(leader.gateway.seen(route="gpt", method="GET")) > free
    assert billed() == spent

    proxy.listen()

    wait_for(lambda: billed() > spent, LONG)
    assert goes_on()
    assert standby.gateway.requests == []
