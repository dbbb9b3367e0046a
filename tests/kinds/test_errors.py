"""What is read from the text of a controller's error."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from llm_health.kinds.errors import abridged, missing_kind, unwrapped
from llm_health.model.resources import CUSTOM

LABELS = st.from_regex(r"[a-z0-9]([-a-z0-9]{0,8}[a-z0-9])?", fullmatch=True)
KINDS = st.from_regex(r"[A-Z][A-Za-z0-9]{0,20}", fullmatch=True)
GROUPS = st.lists(LABELS, min_size=1, max_size=3).map(lambda labels: ".".join([*labels, "example.com"]))
VERSIONS = st.sampled_from(["v1", "v2", "v1alpha2", "v1beta1"])
WRAPPERS = st.sampled_from(["Reconciliation failed: ", "failed to reconcile it: ", "failed to get llm/a: "])
# Pieces of real errors, so that a random text often comes close to one.
PIECES = st.sampled_from(['no matches for kind "', '" in version "', '"', "Pool", "a.io", "/v1", "\n", "../"])
NOISE = st.lists(PIECES | WRAPPERS | st.text(max_size=3), max_size=10).map("".join)


def complaint(kind, api_version):
    return f'no matches for kind "{kind}" in version "{api_version}"'


@seed(1)
@given(st.text(), KINDS, GROUPS, VERSIONS, NOISE)
def test_a_kind_is_found_whatever_surrounds_it(before, kind, group, version, after):
    found = missing_kind(before + complaint(kind, f"{group}/{version}") + after)
    assert (found.kind, found.group, found.versions) == (kind, group, (version,))


@seed(2)
@given(st.just("Pool") | NOISE, st.just("a.io") | NOISE, st.just("v1") | NOISE)
def test_what_is_found_is_safe_in_a_url_and_in_a_message(kind, group, version):
    if found := missing_kind(complaint(kind, f"{group}/{version}")):
        assert all(part.isascii() and part.isalnum() for part in (found.kind, found.plural, *found.versions))
        assert all(label.replace("-", "").isalnum() for label in found.group.split("."))


@seed(3)
@given(st.lists(WRAPPERS, max_size=5), st.text(min_size=1))
def test_only_the_last_callers_words_are_kept_with_the_cause(wrappers, cause):
    last = f"failed to create the route: {cause}"
    assert unwrapped("".join(wrappers) + last) == last


@seed(4)
@given(NOISE)
def test_unwrapping_never_loses_the_end(error):
    short = unwrapped(error)
    assert error.endswith(short)
    assert (bool(short), unwrapped(short)) == (bool(error), short)


@pytest.mark.parametrize(
    ("error", "crd"),
    [
        (complaint("DestinationRule", "mesh.example.com/v1"), "destinationrules.mesh.example.com"),
        (complaint("RatePolicy", "example.com/v1"), "ratepolicies.example.com"),
        (complaint("Relay", "example.com/v1"), "relays.example.com"),
        (complaint("QueueClass", "example.com/v1"), "queueclasses.example.com"),
        ('no matches for kind "Mesh" in group "example.com"', "meshes.example.com"),
        # No CRD can be in a group without a dot.
        (complaint("Deployment", "apps/v1beta1"), None),
        (complaint("Pod", "v1"), None),
        ('services "chat" not found', None),
    ],
)
def test_the_name_of_the_crd(error, crd):
    assert getattr(missing_kind(error), "name", None) == crd


def test_a_crd_that_we_know_is_not_guessed():
    known = [crd for crd in CUSTOM.values() if crd.kind]
    assert [missing_kind(complaint(crd.kind, f"{crd.group}/v9")) for crd in known] == known


def test_a_long_error_keeps_its_cause():
    post = f'Post "https://hook.example.com/{"mutate-" * 30}?timeout=10s"'
    short = abridged(f'failed calling webhook "defaulter": {post}: x509: signed by unknown authority')
    assert short == 'failed calling webhook "defaulter": Post ... x509: signed by unknown authority'
