"""`status`, through the service proxy of a real API server."""

from tests.rig import GENERATION, call_cli, objects, wait_for

LEASE = {"leaderElection": {"enabled": True, "namespace": "llm-health"}, "probe": {"timeout": "20s"}}


def test_each_user_sees_what_the_leader_sees_and_no_more_than_they_may(
    private_cluster, start_operator, gateway
):
    cluster = private_cluster(tunnel=True, values={"statusReaders": ["system:serviceaccounts:ours"]})
    for namespace in ("ours", "theirs"):
        cluster.apply(objects.namespace(namespace), objects.service_account(namespace, "tenant"))
    ours, theirs = objects.llm_stack("ours", "chat"), objects.llm_stack("theirs", "other")
    cluster.apply(*ours, *theirs, *objects.llm_stack("ours", "fine"))
    cluster.kubectl(
        "-n", "ours", "create", "role", "events", "--verb=list", "--resource=events.events.k8s.io"
    )
    cluster.kubectl(
        "-n", "ours", "create", "rolebinding", "events", "--role=events", "--serviceaccount=ours:tenant"
    )
    for model in ("chat", "other"):
        gateway.when(suffix=GENERATION, model=model).reply(500, f"the reply of {model}")

    def status(*args, user=None):
        kubeconfig = cluster.kubeconfig_for(user, "tenant") if user else cluster.kubeconfig
        result = call_cli("status", *args, "--kubeconfig", kubeconfig)
        print(result.stdout, result.stderr)
        return result.code, " ".join((result.stdout + result.stderr).split())

    cluster.expose()
    assert status()[1].startswith("llm-health: no operator runs")
    assert "no operator is installed as a/b" in status("--operator", "a/b")[1]
    leader = start_operator(cluster, **LEASE)
    wait_for(lambda: cluster.events(ours[0]) and cluster.events(theirs[0]), 60)
    standby = start_operator(cluster, **LEASE)
    cluster.expose(standby.url)
    assert "no replica of llm-health/llm-health leads" in status()[1]
    cluster.expose(leader.url, standby.url)

    code, shown = status("-A")
    assert (code, "the reply of chat" in shown, "the reply of other" in shown) == (1, True, True)
    assert status("llmisvc/fine", "-n", "ours")[0] == 0
    assert status("typo", "-n", "ours") == (2, "llm-health: the operator knows no model named typo in ours")

    code, shown = status("-n", "ours", user="ours")
    assert (code, "the reply of chat" in shown, "theirs" in shown, "Run:" in shown) == (1, True, False, False)
    shown = status("-A", user="ours")[1]
    assert "Requests get status 500" in shown
    assert "You may not read the Events in theirs" in shown
    assert "the reply of other" not in shown + leader.get("/status").data.decode() + leader.metrics().text
    code, shown = status(user="theirs")
    assert (code, "you may not get services/proxy" in shown) == (2, True)
