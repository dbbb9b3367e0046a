"""When a missing CRD is news."""

from tests.detectors.world import MINUTE
from tests.rig import crds


def test_a_crd_that_nothing_needs_may_be_absent(world):
    world.remove_crds(crds.MODELS, crds.POOLS, crds.LEADER_WORKER_SETS)
    assert world.reasons() == []


def test_a_required_crd_is_missed_until_it_is_installed(new_world):
    world = new_world(requiredCRDs=[crds.MODELS, crds.PROVIDERS])
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    finding = world.finding("CRDMissing", crds.MODELS)
    assert (finding.severity, finding.layer) == ("warning", "crd")
    assert "(inference.opendatahub.io/v1alpha1) is not installed. It is listed in" in finding.message

    world.install_crds(crds.MODELS)
    assert world.finding("CRDMissing").subject.name == crds.PROVIDERS


def test_a_crd_that_vanished_is_missed_for_an_hour(world):
    world.remove_crds(crds.MODELS, vanished=True)
    world.wait(59 * MINUTE, step=MINUTE)
    assert "It vanished 59m ago" in world.finding("CRDMissing").message

    world.wait(MINUTE)
    assert world.reasons() == []
