"""From the requests that fail to a share, and to the hop that fails with them."""

import itertools
import random

import pytest

from llm_health.model.probing import ReplicaCheck
from llm_health.state.losses import Losses, Sample, Share
from tests.detectors.world import ANSWERED, GENERATED, UNAVAILABLE

INTERVAL = 30
_times = itertools.count(1, 3)


def play(losses, rounds, route, pods=(), listing=None, seed=0):
    """`route`, `pods` and `listing` are shares that fail. Gives how it stands after each round."""
    chance, seen = random.Random(seed), []

    def attempt(rate, good):
        return UNAVAILABLE if chance.random() < rate else good

    for _ in range(rounds):
        requests = Share(sum(chance.random() < route for _ in range(2)), 2)
        checks = tuple(ReplicaCheck(f"pod{n}", attempt(rate, GENERATED)) for n, rate in enumerate(pods))
        listed = None if listing is None else attempt(listing, ANSWERED)
        losses.add(Sample(next(_times), requests, requests, checks, listed), INTERVAL)
        seen.append((bool(losses.since), losses.many))
    return seen


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("rate", "found", "pages"),
    [(0.01, False, False), (0.1, True, False), (0.3, True, True), (0.7, True, True)],
)
def test_what_a_share_comes_to(seed, rate, found, pages):
    assert play(Losses(), 200, rate, seed=seed)[-1] == (found, pages)


def test_it_holds_nothing_while_nothing_fails():
    losses = Losses()
    play(losses, 50, 0)
    assert (losses.samples, losses.in_doubt) == ((), False)


@pytest.mark.parametrize(("rate", "rounds"), [(0.5, 15), (0.1, 75)])
def test_a_large_loss_ends_sooner_than_a_small_one(rate, rounds):
    losses = Losses()
    play(losses, 200, rate)
    after = play(losses, rounds, 0)
    assert (after[rounds // 4][0], after[-1]) == (True, (False, False))


def test_a_loss_ends_though_an_ordinary_share_goes_on_failing():
    losses = Losses()
    play(losses, 100, 0.3)
    assert play(losses, 200, 0.015)[-1] == (False, False)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("pods", "listing", "states", "listing_is_broken"),
    [
        ((0.3, 0.3), 0, ["failing", "failing"], False),
        ((0.6, 0.01), 0, ["failing", "ok"], False),
        ((0.01, 0.01), 0, ["ok", "ok"], False),
        ((0.01, 0.01), 0.3, ["ok", "ok"], True),
    ],
    ids=["both pods", "one pod", "the picker", "the gateway"],
)
def test_the_hop_that_fails_with_the_route_is_blamed(seed, pods, listing, states, listing_is_broken):
    losses = Losses()
    play(losses, 100, 0.3, pods, listing, seed)
    diagnosis = losses.diagnosis
    assert ([check.state for check in diagnosis.replicas], diagnosis.listing_is_broken) == (
        states,
        listing_is_broken,
    )


def test_a_few_successes_clear_no_pod():
    losses = Losses()
    play(losses, 4, 0.5, (0,), 0)
    assert (losses.share.failed > 0, losses.diagnosis) == (True, None)


@pytest.mark.parametrize(("rate", "stands"), [(0.3, True), (0, False)])
def test_a_loss_from_before_a_restart_stands_only_if_it_goes_on(rate, stands):
    losses = Losses()
    losses.recall(1, True, next(_times))
    seen = play(losses, 2 * INTERVAL // 3, rate)
    assert (seen[0], seen[-1]) == ((True, True), (stands, stands))


def test_an_ordinary_error_is_not_the_usual_failure():
    losses = Losses()
    for failure in (UNAVAILABLE, UNAVAILABLE, UNAVAILABLE._replace(status=500)):
        losses.add(Sample(next(_times), Share(1, 2), Share(1, 2), failure=failure), INTERVAL)
    assert losses.usual_failure == UNAVAILABLE
