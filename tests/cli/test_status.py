"""`status`, through the service proxy of a real API server."""

from tests.rig import GENERATION, Operator, call_cli, objects, wait_for
from tests.rig.ports import free_port

LEASE = {"leaderElection": {"enabled": True, "namespace": "llm-health"}, "probe": {"timeout": "20s"}}


def test_each_user_sees_what_the_leader_sees_and_no_more_than_they_may(
    private_cluster, aim, cleanup, new_directory, gateway, tmp_path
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

    def start():
        # Not start_operator, whose audit would take the CLI's read of the Secret for the operator's.
        _, settings = aim(cluster, LEASE | {"listen": f"0.0.0.0:{free_port()}", "keyFile": key_file})
        operator = Operator(cluster, new_directory("operator"), forked=True, **settings)
        return cleanup.enter_context(operator).wait_ready()

    key, key_file = cluster.metrics_key(), tmp_path / "key"
    key_file.write_text(key)
    cluster.expose()
    assert status()[1].startswith("llm-health: no operator runs")
    assert "no operator is installed as a/b" in status("--operator", "a/b")[1]
    leader = start()
    wait_for(lambda: cluster.events(ours[0]) and cluster.events(theirs[0]), 60)
    standby = start()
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
    pages = [leader.get(page, {"Authorization": f"Bearer {key}"}).data for page in ("/status", "/metrics")]
    assert all(b"theirs" in page for page in pages)
    assert "the reply of other" not in shown + str(pages)
    code, shown = status(user="theirs")
    assert (code, "you may not get services/proxy" in shown) == (2, True)

    home = ["-n", "llm-health"]
    cluster.kubectl(*home, "create", "role", "proxy", "--verb=get", "--resource=services/proxy")
    cluster.kubectl(*home, "create", "rolebinding", "proxy", "--role=proxy", "--serviceaccount=theirs:tenant")
    wait_for(lambda: "you may not get the Secret llm-health/llm-health-metrics" in status(user="theirs")[1])
    key_file.write_text("another-key-than-the-secrets")
    code, shown = status()
    assert (code, "refuses the one in the Secret" in shown, key in shown) == (2, True, False)
    cluster.kubectl(*home, "delete", "secret", "llm-health-metrics")
    assert "llm-health-metrics is missing" in status()[1]
    assert "secrets" not in {request.resource for request in leader.api_requests()}


def test_the_pod_gets_the_key_and_not_the_users_token(private_cluster, start_server):
    cluster, pod = private_cluster(tunnel=True), start_server()
    pod.when(suffix="/status").reply(200, '{"targets": [], "findings": []}')
    cluster.expose(f"http://{pod.address}")

    wait_for(lambda: call_cli("status", "--kubeconfig", cluster.kubeconfig).code, equals=0)

    sent = str([dict(request.headers) for request in pod.requests])
    assert cluster.metrics_key() in sent
    assert (cluster.directory / "admin.token").read_text() not in sent

    # As after a rollback to a version that has no key.
    cluster.kubectl("-n", "llm-health", "delete", "secret", "llm-health-metrics")
    assert call_cli("status", "--kubeconfig", cluster.kubeconfig).code == 0
