"""The pod, and the objects around it."""

import pytest

from tests.chart.helm import CHART, container_of, helm, of_kind, only, pod_of, render, settings_of


@pytest.fixture(scope="module")
def default():
    return render()


def test_the_usual_release_names_everything_llm_health(default):
    assert {obj["metadata"]["name"] for obj in default} == {"llm-health", "llm-health-metrics"}
    assert pod_of(default)["spec"]["serviceAccountName"] == "llm-health"
    assert not of_kind(default, "PodDisruptionBudget", "NetworkPolicy")


def test_the_pod_is_restricted_and_leaves_its_uid_to_the_cluster(default):
    pod = pod_of(default)["spec"]
    assert pod["enableServiceLinks"] is False
    assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert container_of(default)["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def test_the_operator_is_pointed_at_the_mounted_settings(default):
    container = container_of(default)
    assert container["args"] == ["run", "--config", "/etc/llm-health/config.yaml"]
    assert {"name": "config", "mountPath": "/etc/llm-health", "readOnly": True} in container["volumeMounts"]
    assert {"name": "config", "configMap": {"name": "llm-health"}} in pod_of(default)["spec"]["volumes"]


def test_health_checks_and_the_service_follow_the_listen_port():
    objects = render(config={"listen": "[::]:9100"})
    container = container_of(objects)
    assert container["ports"] == [{"name": "metrics", "containerPort": 9100}]
    assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "metrics"}
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "metrics"}
    assert only(objects, "Service")["spec"]["ports"][0]["targetPort"] == "metrics"


def test_only_a_change_of_settings_changes_the_checksum(default):
    def checksum(objects):
        return pod_of(objects)["metadata"]["annotations"]["checksum/config"]

    assert checksum(render(config={"probe": {"interval": "1m"}})) != checksum(default)
    assert checksum(render(replicaCount=2)) == checksum(default)


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        (
            {"repository": "registry.example.com/ops/health", "tag": "1.2"},
            "registry.example.com/ops/health:1.2",
        ),
        ({"tag": "1.2", "digest": "sha256:" + "a" * 64}, "llm-health@sha256:" + "a" * 64),
    ],
)
def test_image(image, reference):
    assert container_of(render(image=image))["image"] == reference


def test_scheduling_values_and_variables_reach_the_pod():
    scheduling = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"role": "infra"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
        "priorityClassName": "high",
    }
    env = [{"name": "LLMHEALTH_PROBE__INTERVAL", "value": "1m"}]
    objects = render(replicaCount=2, extraEnv=env, **scheduling)
    assert pod_of(objects)["spec"].items() >= scheduling.items()
    assert container_of(objects)["env"] == env


def test_pod_labels_cannot_detach_the_pod_from_its_selectors():
    objects = render(podLabels={"team": "ml", "app.kubernetes.io/name": "other"})
    labels = pod_of(objects)["metadata"]["labels"]
    assert labels["team"] == "ml"
    assert labels.items() >= only(objects, "Service")["spec"]["selector"].items()


def test_two_replicas_get_a_disruption_budget_and_are_spread():
    objects = render(replicaCount=2)
    selector = only(objects, "Deployment")["spec"]["selector"]
    (spread,) = pod_of(objects)["spec"]["topologySpreadConstraints"]
    assert spread["labelSelector"] == selector
    assert only(objects, "PodDisruptionBudget")["spec"]["selector"] == selector


def test_an_extra_ca_and_keys_are_mounted_whole_where_the_settings_look():
    objects = render(extraCA={"configMap": "company", "key": "root.pem"}, keySecrets=["maas", "other.key"])
    volumes = {volume.pop("name"): volume for volume in pod_of(objects)["spec"]["volumes"]}
    mounts = container_of(objects)["volumeMounts"]
    sources = {mount["mountPath"]: volumes[mount["name"]] for mount in mounts}
    assert str(settings_of(objects).probe.ca_file) == "/ca/root.pem"
    assert sources["/ca"] == {"configMap": {"name": "company"}}
    assert sources["/keys/maas"] == {"secret": {"secretName": "maas"}}
    assert sources["/keys/other.key"] == {"secret": {"secretName": "other.key"}}
    assert not any("subPath" in mount for mount in mounts)


def test_the_network_policy_admits_the_metrics_port_and_lets_probes_out():
    policy = only(render(networkPolicy={"enabled": True}), "NetworkPolicy")["spec"]
    assert policy["ingress"] == [{"ports": [{"port": "metrics"}]}]
    assert policy["egress"] == [{}]


def test_the_network_policy_can_be_narrowed():
    peers = [{"namespaceSelector": {"matchLabels": {"role": "monitoring"}}}]
    egress = [{"ports": [{"port": 443}]}]
    objects = render(networkPolicy={"enabled": True, "from": peers, "egress": egress})
    policy = only(objects, "NetworkPolicy")["spec"]
    assert policy["ingress"][0]["from"] == peers
    assert policy["egress"] == egress


def test_the_notes_warn_of_what_a_first_install_lacks():
    def notes(**values):
        return helm("install", "llm-health", CHART, "--dry-run=client", values=values).split("NOTES:")[1]

    hints = ["image.repository", "probeAccounts", "config.platformNamespaces"]
    bare = notes(config={"namespaces": ["llm"]})
    complete = notes(image={"repository": "registry.example.com/health"}, probeAccounts=["llm"])
    assert [hint for hint in hints if hint in bare] == hints
    assert [hint for hint in hints if hint in complete] == []
