"""We are killed, something changes while we are away, and the next process still knows."""

import base64
import gzip

import pytest

from llm_health.app.state_format import decode
from tests.faults.looks import LONG, wait_for_more_probes
from tests.faults.test_replicas import start_replica
from tests.rig import Authority, crds, holds_for, objects, wait_for
from tests.rig.cluster import STATE

__all__ = ["start_replica"]
KEY = "state.json.gz"


def saved(cluster):
    body = cluster.get(STATE)
    return body and decode(base64.b64decode(body["binaryData"][KEY]))[0]


def wait_until_saved(cluster, body, field):
    def remembered():
        state = saved(cluster)
        return state and getattr(state.targets.get(body["metadata"]["uid"]), field, None)

    wait_for(remembered, LONG)


def test_auth_that_goes_while_we_are_away_is_reported(cluster, namespace, gateway, engine, start_operator):
    service = cluster.apply(*objects.one_way(objects.llm_stack(namespace, "chat")))
    guard = gateway.when().reply(401)
    first = start_operator()
    wait_until_saved(cluster, service, "guarded")

    first.kill()
    guard.mend()
    second = start_operator()

    wait_for(lambda: second.reasons("chat"), LONG, equals=["AuthNotEnforced"])


def test_the_next_leader_knows_what_the_last_one_knew(cluster, namespace, engine, start_replica):
    leader = start_replica()
    leader.gateway.when().reply(401)
    service = cluster.apply(*objects.one_way(objects.llm_stack(namespace, "chat")))
    wait_for(lambda: leader.reasons("chat"), LONG, equals=["ProbeUnauthorized"])
    standby = start_replica()
    wait_until_saved(cluster, service, "guarded")

    leader.stop()

    wait_for(lambda: standby.reasons("chat"), LONG, equals=["AuthNotEnforced"])


@pytest.mark.parametrize(("changed", "reason"), [("the Gateway's", "TLSInvalid"), ("ours", "ProbeUntrusted")])
def test_a_ca_that_changes_while_we_are_away(
    cluster,
    namespace,
    platform,
    authority,
    new_directory,
    start_gateway,
    engine,
    start_operator,
    changed,
    reason,
):
    door = cluster.apply(objects.gateway(platform, "door", scheme="https"))
    service = cluster.apply(*objects.one_way(objects.llm_stack(namespace, "chat", via=door)))
    first = start_operator(gateway=start_gateway(authority=authority), probe={"caFile": authority.ca_file})
    wait_until_saved(cluster, service, "verified")

    first.kill()
    other = Authority(new_directory("other"))
    signs, trusted = (authority, other) if changed == "ours" else (other, authority)
    second = start_operator(gateway=start_gateway(authority=signs), probe={"caFile": trusted.ca_file})

    wait_for(lambda: second.reasons("chat"), LONG, equals=[reason])


def test_a_kill_does_not_renew_the_days_billed_requests(cluster, namespace, gateway, start_operator):
    model = objects.external_model(namespace, "remote")
    cluster.apply(objects.external_provider(namespace, "remote"), model, objects.http_route(model))
    probe = {"external": {"allowBilled": True, "interval": "500ms", "dailyLimit": 3}}
    gateway.when(method="POST", times=1).hang()
    first = start_operator(probe=probe | {"timeout": "1m"})
    wait_for(lambda: gateway.seen(method="POST"), LONG)

    first.kill()
    second = start_operator(probe=probe)

    wait_for(lambda: second.reasons("remote"), LONG, equals=["ProbeBudgetExhausted"])
    assert len(gateway.seen(method="POST")) == 3


def test_a_controller_and_a_crd_that_go_while_we_are_away(
    cluster, namespace, platform, remove_crds, start_operator
):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    controller = cluster.apply(objects.controller_deployment(platform))
    first = start_operator()
    wait_for(lambda: saved(cluster) and saved(cluster).platform.controllers, LONG)

    first.kill()
    cluster.delete(controller)
    remove_crds(crds.PROVIDERS)
    second = start_operator()

    wait_for(lambda: sorted(second.reasons()), LONG, equals=["CRDMissing", "ControllerDown"])


def test_it_is_written_only_on_change(cluster, namespace, start_operator):
    service = cluster.apply(*objects.one_way(objects.llm_stack(namespace, "chat")))
    first = start_operator()
    wait_until_saved(cluster, service, "dialects")
    version = cluster.get(STATE)["metadata"]["resourceVersion"]
    wait_for_more_probes(first, "chat")

    first.stop()
    wait_for_more_probes(start_operator(), "chat")

    assert cluster.get(STATE)["metadata"]["resourceVersion"] == version


@pytest.mark.parametrize(
    ("content", "said"),
    [(None, "no saved state"), (b"junk", "damaged"), (gzip.compress(b'{"version": 2}'), "format 2")],
    ids=["missing", "damaged", "newer"],
)
def test_state_that_is_of_no_use_gives_one_line_and_a_fresh_start(
    cluster, namespace, start_operator, content, said
):
    if content:
        cluster.apply(STATE | {"binaryData": {KEY: base64.b64encode(content).decode()}})
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator()
    wait_for(lambda: operator.serving("chat"), LONG, equals="ok")

    [line] = [line for line in operator.logs() if "state" in line["message"]]
    assert said in str(line)
    assert saved(cluster).targets


@pytest.mark.parametrize("status", [403, 500])
def test_state_that_cannot_be_read_yet_is_not_overwritten(cluster, namespace, proxy, start_operator, status):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    proxy.refuse(status, method="GET", prefix="/api/v1/namespaces/llm-health/configmaps")
    operator = start_operator(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: operator.serving("chat"), LONG, equals="ok")
    holds_for(lambda: cluster.get(STATE) is None, 1)

    proxy.mend()
    wait_for(lambda: saved(cluster), LONG)
