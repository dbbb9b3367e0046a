"""Which objects the operator sees, and what it does when it may not."""

from tests.rig import crds, holds_for, objects, wait_for

PATIENT = {"timeout": "10s"}


def targets(operator):
    samples = operator.metrics().samples("llmhealth_serving_state")
    return sorted(sample.labels["name"] for sample in samples)


def test_all_four_kinds_are_watched(cluster, namespace, start_operator):
    operator = start_operator(probe={"enabled": False})

    legacy = objects.legacy_model(namespace, "gpt")
    cluster.apply(*objects.llm_stack(namespace, "chat"), legacy, *objects.migrated(legacy))

    def kinds():
        samples = operator.metrics().samples(
            "llmhealth_reconcile_state", state="ok", target_namespace=namespace
        )
        return {(sample.labels["group"], sample.labels["kind"]) for sample in samples}

    wait_for(
        kinds,
        equals={
            ("serving.kserve.io", "LLMInferenceService"),
            ("inference.opendatahub.io", "ExternalModel"),
            ("inference.opendatahub.io", "ExternalProvider"),
            ("maas.opendatahub.io", "ExternalModel"),
        },
    )


def test_namespaces_need_only_the_charts_roles_and_hide_the_rest(private_cluster, gateway, start_operator):
    config = {"namespaces": ["one", "two"], "platformNamespaces": [objects.GATEWAY_NAMESPACE]}
    cluster = private_cluster(chart=False)
    for name in ("one", "two", "other"):
        cluster.apply(objects.namespace(name), *objects.llm_stack(name, name))
    cluster.install_chart({"config": config})
    operator = start_operator(cluster, probe=PATIENT, **config)

    wait_for(lambda: (operator.serving("one"), operator.serving("two")), equals=("ok", "ok"))
    assert targets(operator) == ["one", "two"]
    assert gateway.seen(route="other/*") == []

    gateway.when(route="two/*").reply(500)

    wait_for(lambda: cluster.events(objects.llm_service("two", "two"), "RouteError"))
    assert [request.uri for request in operator.api_requests() if request.code == 403] == []


def test_the_selector_follows_changes_of_label(cluster, namespace, gateway, start_operator):
    first = cluster.apply(*objects.llm_stack(namespace, "first", labels={"tier": "prod"}))
    second = cluster.apply(*objects.llm_stack(namespace, "second", labels={"tier": "dev"}))
    operator = start_operator(selector="tier=prod", probe=PATIENT)

    wait_for(lambda: operator.serving("first"), equals="ok")
    assert targets(operator) == ["first"]
    assert gateway.seen(model="second") == []

    cluster.patch(first, {"metadata": {"labels": {"tier": "dev"}}})
    cluster.patch(second, {"metadata": {"labels": {"tier": "prod"}}})

    wait_for(lambda: targets(operator), equals=["second"])
    wait_for(lambda: operator.serving("second"), equals="ok")


def test_a_forbidden_kind_is_reported_while_its_probes_and_the_other_kinds_go_on(
    private_cluster, gateway, start_operator
):
    cluster = private_cluster()
    service = cluster.apply(*objects.llm_stack("default", "chat"))
    # RBAC is checked only when a watch opens, so a short one meets the refusal sooner.
    operator = start_operator(cluster, watch={"timeout": "5s"}, probe=PATIENT)
    wait_for(lambda: operator.serving("chat"), equals="ok")
    [role] = cluster.list(
        "rbac.authorization.k8s.io/v1", "ClusterRole", labelSelector="app.kubernetes.io/name=llm-health"
    )

    kept = [rule for rule in role["rules"] if "llminferenceservices" not in rule["resources"]]
    cluster.patch(role, {"rules": kept})

    wait_for(lambda: operator.reasons(crds.SERVICES), 30, equals=["WatchFailing"])
    wait_for(lambda: operator.reconcile("chat"), equals="unknown")
    assert operator.metrics().value("llmhealth_watch_up", resource=crds.SERVICES) == 0
    [event] = wait_for(lambda: cluster.events(crds.reference(crds.SERVICES)))
    assert event["regarding"]["uid"] == cluster.get(crds.reference(crds.SERVICES))["metadata"]["uid"]
    assert "Grant its account list and watch" in event["note"]
    cluster.create(objects.external_provider("default", "openai"))
    wait_for(lambda: operator.reconcile("openai"), equals="ok")
    gateway.when().reply(500)
    wait_for(lambda: operator.serving("chat"), equals="down")

    cluster.delete(service)
    cluster.patch(role, {"rules": role["rules"]})

    wait_for(lambda: targets(operator), 60, equals=["openai"])
    wait_for(operator.reasons, equals=[])
    wait_for(lambda: cluster.events(crds.reference(crds.SERVICES), "Recovered"))
    holds_for(lambda: operator.metrics().value("llmhealth_watch_up", resource=crds.SERVICES), 1, equals=1)
