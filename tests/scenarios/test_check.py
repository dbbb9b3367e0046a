"""`llm-health check`, beside an operator that looks at the same targets."""

from datetime import datetime

import pytest

from tests.rig import GENERATION, crds, objects, wait_for
from tests.rig.cluster import OPERATOR_USER
from tests.rig.scene import Scene

SUBJECT = {"group", "kind", "namespace", "name"}
# name: serving, reconcile, reasons, and the exit status of a check of it alone
TARGETS = {
    "hung": ("down", "ok", ["RouteTimeout"], 1),
    "failing": ("ok", "stuck", ["ReconcileFailing"], 1),
    "healthy": ("ok", "ok", [], 0),
    "stopped": ("stopped", "ok", [], 0),
    "loading": ("starting", "progressing", [], 3),
    "locked": ("unknown", "ok", ["ProbeUnauthorized"], 3),
}
VERDICTS = {name: row[:3] for name, row in TARGETS.items()}


def operator_verdicts(operator):
    metrics = operator.metrics()
    return {name: (metrics.serving(name), metrics.reconcile(name), metrics.reasons(name)) for name in TARGETS}


@pytest.fixture(scope="module")
def scene(shared_cluster, tmp_path_factory):
    with Scene(shared_cluster("own"), tmp_path_factory.mktemp("check"), probe={"timeout": "10s"}) as scene:
        options = {
            "hung": {"annotations": {"llm-health/timeout": "1s"}},
            "failing": {"failing": {"HTTPRoutesReady": ("HTTPRouteReconcileError", "denied")}},
            "stopped": {"stopped": True},
            "loading": {"ready": False, "annotations": {"llm-health/startup": "1h"}},
        }
        for name in TARGETS:
            scene.cluster.apply(*objects.llm_stack(scene.namespace, name, **options.get(name, {})))
        scene.gateway.when(suffix=GENERATION, model="hung").hang()
        scene.gateway.when(model="loading").reply(503, "no healthy upstream")
        scene.gateway.when(route="locked").reply(401)
        operator = scene.start_operator()
        wait_for(lambda: operator_verdicts(operator), 60, equals=VERDICTS)
        yield scene


def test_the_json_agrees_with_the_operator(scene):
    result = scene.cli("check", "-n", scene.namespace, "-o", "json")

    assert (result.code, result.stderr) == (1, "")
    targets, findings = result.json["targets"], result.json["findings"]
    assert {t["name"]: (t["serving"], t["reconcile"]) for t in targets} == {
        name: verdict[:2] for name, verdict in operator_verdicts(scene.operator).items()
    }

    def gist(finding):
        return [finding[key] for key in ("group", "kind", "name", "reason", "severity", "layer")]

    assert sorted(map(gist, findings)) == sorted(map(gist, scene.operator.findings()))
    for target in targets:
        assert target.keys() >= SUBJECT | {"serving", "reconcile"}
    for finding in findings:
        assert finding.keys() >= SUBJECT | {"reason", "severity", "layer", "message", "since"}
        assert datetime.fromisoformat(finding["since"]).tzinfo


def test_the_table_has_the_worst_first_and_then_the_findings(scene):
    result = scene.cli("check", "-n", scene.namespace)

    heading, *rows = (line.split() for line in result.stdout.split("\n\n")[0].splitlines())
    assert heading == ["NAMESPACE", "NAME", "KIND", "SERVING", "RECONCILE"]
    assert sorted(rows) == sorted(
        [scene.namespace, name, "llmisvc", *row[:2]] for name, row in TARGETS.items()
    )
    assert [row[1] for row in rows[:2]] == ["hung", "failing"]
    headings = ["critical RouteTimeout", "warning ReconcileFailing", "info ProbeUnauthorized"]
    assert sorted(headings, key=result.stdout.index) == headings
    assert result.stdout.endswith("Verified 1 of 6 targets, and 2 failed.\n")


@pytest.mark.parametrize("name", TARGETS)
def test_the_exit_status_of_one_target(scene, name):
    result = scene.cli("check", name, "-n", scene.namespace, "-o", "json")

    assert [target["name"] for target in result.json["targets"]] == [name]
    assert [finding["reason"] for finding in result.json["findings"]] == TARGETS[name][2]
    assert result.code == TARGETS[name][3]


def test_an_unknown_name_is_one_line_and_status_2(scene):
    result = scene.cli("check", "absent", "-n", scene.namespace)

    assert (result.code, result.stdout) == (2, "")
    assert result.stderr == f"llm-health: no model named absent in {scene.namespace}\n"


@pytest.mark.every_crd_set
def test_it_finds_the_incidents_with_no_operator_and_writes_nothing(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "hung"))
    cluster.create(objects.legacy_model(namespace, "legacy", annotations={"llm-health/probe": "false"}))
    held = cluster.apply(*objects.llm_stack(namespace, "held", finalizers=["example.com/hold"]))
    cluster.delete(held)
    deleted = cluster.get(held)["metadata"]["deletionTimestamp"]
    wait_for(lambda: objects.ago(3) >= deleted)
    gateway.when(suffix=GENERATION).hang()
    since = cluster.audit.mark()

    result = cli("check", "-n", namespace, "-o", "json", requiredCRDs=[crds.SERVICES, "absents.example.com"])

    assert result.code == 1
    assert {finding["name"]: finding["reason"] for finding in result.json["findings"]} == {
        "hung": "RouteTimeout",
        "legacy": "MigrationStuck",
        "held": "DeletionStuck",
        "absents.example.com": "CRDMissing",
    }
    requests = cluster.audit.product_requests(OPERATOR_USER, since)
    assert requests
    # An access review stores nothing.
    touched = {request.resource for request in requests if request.writes or request.resource == "secrets"}
    assert touched <= {"selfsubjectaccessreviews"}
