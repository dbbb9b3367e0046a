"""What happens to one kind leaves the findings and clocks of the others alone."""

from tests.faults.looks import LONG, ever_found, story, wait_for_more_probes
from tests.rig import crds, objects, wait_for


def test_one_kind_moves_goes_and_is_forbidden_beside_anothers_incident(
    private_cluster, gateway, start_operator
):
    cluster = private_cluster("own-older")
    chat = cluster.apply(*objects.llm_stack("default", "chat"))
    provider = objects.external_provider("default", "openai", failing=("ReconcileFailed", "no such Secret"))
    provider = cluster.apply(provider)
    gateway.when(model="chat").reply(500)
    operator = start_operator(cluster, watch={"timeout": "3s"})
    wait_for(lambda: cluster.events(chat) and cluster.events(provider), LONG)

    def since(name):
        return operator.metrics().value("llmhealth_finding_since_timestamp_seconds", name=name)

    def watched(version):
        watches = (each for each in operator.api_requests() if each.verb == "watch")
        return any(f"/{version}/llminferenceservices?" in each.uri for each in watches)

    began = {name: since(name) for name in ("chat", "openai")}
    assert watched("v1alpha1") and not watched("v1alpha2")

    cluster.install_crds(crds.SERVICES, crd_set="own")

    wait_for(lambda: watched("v1alpha2"), LONG)
    cluster.apply(*objects.llm_stack("default", "new"))
    wait_for(lambda: operator.serving("new"), LONG, equals="ok")
    assert since("chat") == began["chat"]
    assert story(cluster, chat) == [("RouteError", 1)]
    assert {name for name, _ in ever_found(operator)} == {"chat", "openai"}

    cluster.remove_crds(crds.SERVICES)
    wait_for(lambda: operator.reasons(crds.SERVICES), LONG, equals=["CRDMissing"])
    assert operator.serving("chat") is None
    cluster.install_crds(crds.SERVICES, crd_set="own")
    cluster.apply(*objects.llm_stack("default", "new"))
    wait_for_more_probes(operator, "new", outcome="success")

    [role] = cluster.list(
        "rbac.authorization.k8s.io/v1", "ClusterRole", labelSelector="app.kubernetes.io/name=llm-health"
    )
    kept = [rule for rule in role["rules"] if "llminferenceservices" not in rule["resources"]]
    cluster.patch(role, {"rules": kept})
    wait_for(lambda: operator.reasons(crds.SERVICES), LONG, equals=["WatchFailing"])
    cluster.patch(role, {"rules": role["rules"]})
    wait_for(lambda: operator.reconcile("new"), LONG, equals="ok")

    assert since("openai") == began["openai"]
    assert story(cluster, provider) == [("ReconcileFailing", 1)]
    assert story(cluster, chat) == [("RouteError", 1)]
    assert operator.logs(level="ERROR") == []
