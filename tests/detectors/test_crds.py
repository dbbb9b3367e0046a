"""When a missing CRD is news."""

import pytest

from llm_health.kinds import KINDS
from tests.detectors.world import MINUTE
from tests.rig import crds, objects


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


def test_a_cluster_that_runs_only_other_kinds_needs_no_llm_services(world):
    world.remove_crds(crds.SERVICES)
    world.apply(objects.controller_deployment("kserve", "kserve-controller-manager"))
    world.apply(objects.controller_deployment("tenant"))
    assert world.reasons() == []

    world.apply(objects.controller_deployment("kserve"))
    said = world.finding("CRDMissing", crds.SERVICES).message
    assert "Its controller kserve/llmisvc-controller-manager is installed" in said


def test_a_cluster_with_no_kind_of_ours_does(world):
    world.remove_crds(*(kind.name for kind in KINDS))
    said = world.finding("CRDMissing", crds.SERVICES).message
    assert "No other kind that llm-health watches is installed" in said


@pytest.mark.parametrize("settings", [{"kinds": ["isvc"]}, {"requiredCRDs": []}])
def test_unless_the_settings_leave_them_out(new_world, settings):
    world = new_world(**settings)
    world.remove_crds(*(kind.name for kind in KINDS))
    world.apply(objects.controller_deployment("kserve"))
    assert world.reasons() == []
