"""What the chart lets each account do, and where."""

from itertools import product
from typing import NamedTuple

import pytest

from llm_health.cluster.feeds import feeds
from llm_health.kinds import KINDS
from llm_health.kinds.controllers import controller_table
from tests.chart.helm import of_kind, pod_of, render, settings_of
from tests.rig.cluster import CHART

CLUSTER = None
SCOPED = {"namespaces": ["llm", "team"], "platformNamespaces": ["ingress"]}


class Grant(NamedTuple):
    namespace: str | None
    verb: str
    resource: str
    name: str | None = None


def grants(objects, account="llm-health", namespace="llm-health"):
    """Follows the bindings, so that a role that is bound wrongly grants nothing."""
    roles = {identity(role): role for role in of_kind(objects, "Role", "ClusterRole")}
    found = set()
    for binding in of_kind(objects, "RoleBinding", "ClusterRoleBinding"):
        if {"kind": "ServiceAccount", "name": account, "namespace": namespace} not in binding["subjects"]:
            continue
        where, ref = binding["metadata"].get("namespace"), binding["roleRef"]
        for rule in roles[ref["kind"], where, ref["name"]]["rules"]:
            parts = rule["verbs"], rule["resources"], rule["apiGroups"], rule.get("resourceNames", [None])
            for verb, plural, group, name in product(*parts):
                found.add(Grant(where, verb, f"{plural}.{group}".rstrip("."), name))
    return found


def identity(obj):
    return obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]


def writes(objects):
    return {grant for grant in grants(objects) if grant.verb not in ("get", "list", "watch")}


def resources(objects, namespace):
    return {grant.resource for grant in grants(objects) if grant.namespace == namespace}


@pytest.mark.parametrize("config", [{}, SCOPED])
def test_nothing_on_secrets_and_no_wildcard(config):
    found = grants(render(config=config, keySecrets=["maas"]))
    assert found
    assert not [grant for grant in found if grant.resource == "secrets" or "*" in str(grant)]


@pytest.mark.parametrize(
    ("config", "watched", "with_events"),
    [({}, [CLUSTER], [CLUSTER]), (SCOPED, ["llm", "team"], ["llm", "team", "ingress", "default"])],
)
def test_it_writes_only_events_its_lease_and_state_reviews_and_probe_tokens(config, watched, with_events):
    assert writes(render(config=config)) == {
        Grant(CLUSTER, "create", "selfsubjectaccessreviews.authorization.k8s.io"),
        Grant("llm-health", "create", "leases.coordination.k8s.io"),
        Grant("llm-health", "update", "leases.coordination.k8s.io", "llm-health"),
        Grant("llm-health", "create", "configmaps"),
        Grant("llm-health", "update", "configmaps", "llm-health-state"),
        *(Grant(where, "create", "serviceaccounts/token", "llm-health-probe") for where in watched),
        *(Grant(where, "create", "events.events.k8s.io") for where in with_events),
        *(Grant(where, "patch", "events.events.k8s.io") for where in with_events),
    }


@pytest.mark.parametrize(("config", "places"), [({}, [CLUSTER]), (SCOPED, ["llm", "team", "ingress"])])
def test_configs_may_be_watched_beside_the_models_and_beside_their_controller(config, places):
    configs = "llminferenceserviceconfigs.serving.kserve.io"
    assert {grant for grant in grants(render(config=config)) if grant.resource == configs} == {
        Grant(where, verb, configs) for where in places for verb in ("list", "watch")
    }


@pytest.mark.parametrize("config", [{}, SCOPED])
def test_it_may_watch_exactly_what_the_operator_watches_with_every_kind(config):
    objects = render(config=config)
    settings = settings_of(objects)
    tenants = settings.namespaces or [CLUSTER]
    watched = {
        Grant(where, "watch", feed.resource.name)
        for feed in feeds(settings, controller_table().values(), KINDS.values())
        for where in (*tenants, *(settings.platform_namespaces if feed.platform else ()))
    }
    granted = grants(objects)
    assert {grant for grant in granted if grant.verb == "watch"} == watched
    assert {grant._replace(verb="list") for grant in watched} <= granted


def test_a_list_of_namespaces_leaves_only_cluster_scoped_kinds_in_the_cluster_role():
    assert resources(render(config=SCOPED), CLUSTER) == {
        "customresourcedefinitions.apiextensions.k8s.io",
        "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        "namespaces",
        "nodes",
        "selfsubjectaccessreviews.authorization.k8s.io",
        "validatingwebhookconfigurations.admissionregistration.k8s.io",
    }


def test_a_listed_namespace_loses_nothing_against_the_cluster_wide_install():
    def usable_in_llm(objects):
        return {grant[1:] for grant in grants(objects) if grant.namespace in (CLUSTER, "llm")}

    assert usable_in_llm(render(config=SCOPED)) == usable_in_llm(render())


def test_a_platform_namespace_gives_only_evidence_and_takes_events():
    assert resources(render(config=SCOPED), "ingress") == {
        "authpolicies.kuadrant.io",
        "maasauthpolicies.maas.opendatahub.io",
        "maassubscriptions.maas.opendatahub.io",
        "deployments.apps",
        "endpointslices.discovery.k8s.io",
        "events.events.k8s.io",
        "gateways.gateway.networking.k8s.io",
        "leases.coordination.k8s.io",
        "llminferenceserviceconfigs.serving.kserve.io",
        "pods",
        "services",
    }


def test_a_namespace_that_plays_every_part_gets_one_role():
    config = {"namespaces": ["default", "default"], "platformNamespaces": ["default"]}
    objects = render(namespace="default", config=config)
    assert len(set(map(identity, objects))) == len(objects)
    assert {
        Grant("default", "watch", "llminferenceservices.serving.kserve.io"),
        Grant("default", "update", "leases.coordination.k8s.io", "llm-health"),
    } <= grants(objects, namespace="default")


def test_namespaces_that_look_like_other_yaml_types_stay_strings():
    objects = render(config={"namespaces": ["123", "true"]}, probeAccounts=["123"])
    assert all(isinstance(obj["metadata"].get("namespace", ""), str) for obj in objects)


def test_releases_of_one_name_in_two_namespaces_do_not_collide():
    first, second = (set(map(identity, render(namespace=name, config=SCOPED))) for name in "ab")
    assert not first & second


def test_pods_can_be_withheld():
    withheld = grants(render()) - grants(render(rbac={"readPods": False}))
    assert withheld == {Grant(CLUSTER, "list", "pods"), Grant(CLUSTER, "get", "nodes")}


def test_the_lease_and_token_rules_follow_the_settings():
    config = {"leaderElection": {"namespace": "locks", "name": "mine"}, "probe": {"serviceAccount": "canary"}}
    assert {grant for grant in writes(render(config=config)) if grant.name} == {
        Grant("locks", "update", "leases.coordination.k8s.io", "mine"),
        Grant("locks", "update", "configmaps", "mine-state"),
        Grant(CLUSTER, "create", "serviceaccounts/token", "canary"),
    }


@pytest.mark.parametrize("enabled", [True, False])
def test_of_config_maps_it_may_read_and_change_only_its_state(enabled):
    objects = render(config={"leaderElection": {"enabled": enabled}})
    assert {grant for grant in grants(objects) if grant.resource == "configmaps"} == {
        Grant("llm-health", "create", "configmaps"),
        Grant("llm-health", "get", "configmaps", "llm-health-state"),
        Grant("llm-health", "update", "configmaps", "llm-health-state"),
    }


def test_no_lease_is_written_without_leader_election():
    objects = render(config={"leaderElection": {"enabled": False}})
    assert "leases.coordination.k8s.io" not in {grant.resource for grant in writes(objects)}


def test_a_probe_account_may_only_get_the_services_of_its_own_namespace():
    objects = render(probeAccounts=["llm", "team"])
    assert ("ServiceAccount", "llm", "llm-health-probe") in map(identity, objects)
    assert grants(objects, "llm-health-probe", "llm") == {
        Grant("llm", "get", "llminferenceservices.serving.kserve.io"),
        Grant("llm", "get", "inferenceservices.serving.kserve.io"),
    }


def test_an_existing_account_gets_the_roles():
    objects = render(serviceAccount={"create": False, "name": "mine"})
    assert not of_kind(objects, "ServiceAccount")
    assert pod_of(objects)["spec"]["serviceAccountName"] == "mine"
    assert grants(objects, "mine") == grants(render())


def test_roles_can_be_left_to_the_admin():
    objects = render(rbac={"create": False}, probeAccounts=["llm"])
    assert not [obj for obj in objects if "Role" in obj["kind"]]


def test_the_values_and_the_dashboard_name_every_kind():
    values, dashboard = ((CHART / name).read_text() for name in ("values.yaml", "dashboard.json"))
    assert f"of: {', '.join(kind.name for kind in KINDS.values())}." in values
    assert "|".join(dict.fromkeys(resource.kind for resource in KINDS)) in dashboard
