"""A legacy ExternalModel, which should be given an ExternalModel and an ExternalProvider of the new group."""

import pytest

from tests.rig import crds, holds_for, objects, wait_for

LEGACY = {"group": "maas.opendatahub.io"}
NO_PROBES = {"enabled": False}


@pytest.mark.every_crd_set
def test_one_that_is_never_migrated_is_stuck_unless_skipped_by_design(
    cluster, namespace, crd_set, start_operator
):
    left = cluster.create(objects.legacy_model(namespace, "left"))
    plain = objects.legacy_model(namespace, "plain", annotations={"maas.opendatahub.io/tls": "false"})
    done = cluster.create(objects.legacy_model(namespace, "done"))
    cluster.apply(plain, objects.http_route(plain), *objects.migrated(done, auth="simple"))
    operator = start_operator(probe=NO_PROBES)

    wait_for(lambda: operator.reconcile("left"), equals="stuck")
    holds_for(
        lambda: [(f["name"], f["reason"]) for f in operator.findings()],
        3,
        equals=[("left", "MigrationStuck")],
    )
    assert operator.reconcile("plain") == operator.reconcile("done", **LEGACY) == "ok"
    [event] = wait_for(lambda: cluster.events(left))
    assert (event["type"], event["reason"]) == ("Warning", "MigrationStuck")
    assert ('spec.auth.type is "apikey"' in event["note"]) == crd_set.endswith("older")

    # The provider last: while only the model is missing the layer is another, which has its own Event.
    cluster.apply(*reversed(objects.migrated(left, auth="simple")))

    wait_for(lambda: operator.reconcile("left", **LEGACY), equals="ok")
    wait_for(lambda: [e["reason"] for e in cluster.events(left)], equals=["MigrationStuck", "Recovered"])


def test_no_migration_is_due_until_the_new_crds_are_installed(
    cluster, namespace, remove_crds, start_operator
):
    remove_crds(crds.MODELS, crds.PROVIDERS)
    legacy = cluster.apply(objects.legacy_model(namespace, "legacy"))
    cluster.apply(objects.http_route(legacy))
    operator = start_operator(probe=NO_PROBES)

    wait_for(lambda: operator.reconcile("legacy"), equals="ok")
    holds_for(operator.reasons, 4, equals=[])
    assert cluster.events(legacy) == []

    cluster.install_crds(crds.MODELS, crds.PROVIDERS)

    wait_for(operator.reasons, 30, equals=["MigrationStuck"])
