"""The audit that ends every test of the operator."""

import pytest

from tests.rig import objects, wait_for
from tests.rig.audit import ApiRequest
from tests.rig.permissions import is_permitted


def test_the_teardown_fails_after_a_forbidden_read_or_write(cluster, namespace, start_operator, cleanup):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    operator = start_operator()

    for command in (["get", "secrets"], ["delete", "llmisvc", "chat"]):
        with pytest.raises(RuntimeError, match="Forbidden"):
            cluster.kubectl("--kubeconfig", operator.kubeconfig, "-n", namespace, *command)
    wait_for(lambda: sum(request.code == 403 for request in operator.api_requests()), equals=2)

    with pytest.raises(AssertionError, match="beyond its permissions") as failure:
        cleanup.close()
    assert f"list /api/v1/namespaces/{namespace}/secrets" in str(failure.value)
    assert f"delete /apis/{service['apiVersion']}/namespaces/{namespace}/" in str(failure.value)


def test_an_operator_under_another_account_is_audited_too(cluster, namespace, start_operator):
    since = cluster.audit.mark()
    start_operator(kubeconfig=cluster.kubeconfig)

    def seen():
        return {(each.verb, each.resource) for each in cluster.audit.product_requests("nobody", since)}

    wait_for(lambda: {("list", "llminferenceservices"), ("watch", "llminferenceservices")} <= seen())


@pytest.mark.parametrize(
    ("verb", "group", "resource", "name", "permitted"),
    [
        ("list", "", "pods", "", True),
        ("get", "", "secrets", "key", False),
        ("watch", "", "secrets", "", False),
        ("create", "events.k8s.io", "events", "", True),
        ("delete", "events.k8s.io", "events", "chat.1", False),
        ("create", "", "serviceaccounts/token", "llm-health-probe", True),
        ("create", "", "serviceaccounts/token", "default", False),
        ("update", "coordination.k8s.io", "leases", "llm-health", True),
        ("update", "coordination.k8s.io", "leases", "llmisvc-controller", False),
        ("create", "authorization.k8s.io", "selfsubjectaccessreviews", "", True),
        ("create", "authorization.k8s.io", "subjectaccessreviews", "", False),
        ("patch", "serving.kserve.io", "llminferenceservices/status", "chat", False),
    ],
)
def test_what_is_permitted(verb, group, resource, name, permitted):
    request = ApiRequest(verb, group, resource, "llm", name, 200, "")
    assert is_permitted(request, {"leaderElection": {"enabled": True}}) is permitted
