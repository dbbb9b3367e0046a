"""Faults that are partial, come and go, or come in twos, at the default settings."""

import os
import subprocess
import sys
import time
from itertools import groupby

import pytest

from llm_health.detectors.evaluator import Evaluator
from llm_health.schedule.limiter import SAMPLE
from tests.rig.tools import REPO
from tests.sim.alerts import fired
from tests.sim.scores import marks
from tests.sim.story import Change, Fault, Model, Story
from tests.sim.timeline import timeline
from tests.sim.world import World

# They keep a core busy, so they leave the other to the tests that run in real time.
pytestmark = pytest.mark.xdist_group("sim")

CHAT = Model("chat", replicas=2, picker=True)
THREE = (CHAT, Model("code"), Model("mail"))
PAID = tuple(Model(f"paid{number}", "external") for number in range(2))
DOWN, FAILING, GATEWAY = ("LLMModelDown", "chat"), ("LLMModelFailing", "chat"), ("LLMGatewayDown", "llm")
ONE_POD_HANGS = Fault("engine", "chat", "hang", one_pod=True)

# The story, its pages, and the reason and layer that stand for chat in the middle of the fault.
STORIES = {
    "both replicas lose 30%": (
        Story((CHAT,), (Fault("engine", "chat", share=0.3),)),
        [FAILING],
        ("RouteFlaky", "engine"),
    ),
    "the picker loses 30%": (
        Story((CHAT,), (Fault("picker", "chat", share=0.3),)),
        [FAILING],
        ("RouteFlaky", "endpoint-picker"),
    ),
    "the gateway drops half": (
        Story(THREE[:2], (Fault("gateway", share=0.5),)),
        [GATEWAY],
        ("RouteFlaky", "gateway"),
    ),
    "one replica of two hangs": (Story((CHAT,), (ONE_POD_HANGS,)), [FAILING], ("ReplicaFailing", "engine")),
    "the picker hangs behind a rate limit": (
        Story((CHAT._replace(throttled=0.2),), (Fault("picker", "chat", "hang"),)),
        [DOWN],
        ("RouteTimeout", "endpoint-picker"),
    ),
    "a pod and the picker hang": (
        Story((CHAT,), (ONE_POD_HANGS, Fault("picker", "chat", "hang"))),
        [DOWN],
        ("RouteTimeout", "engine"),
    ),
    "every probe waits behind others": (
        Story((CHAT._replace(prefill=True),), (Fault("load", "chat", "hang"),)),
        [FAILING],
        ("EngineSaturated", "engine"),
    ),
    "the gateway fails, and no pod can be asked": (
        Story(THREE, (Fault("gateway"),), pods_reachable=False),
        [GATEWAY],
        ("RouteError", "unknown"),
    ),
    "the gateway drops a third, and no pod can be asked": (
        Story(THREE, (Fault("gateway", share=0.3),), pods_reachable=False),
        [GATEWAY],
        ("RouteFlaky", "unknown"),
    ),
    "all engines fail, and no pod can be asked": (
        Story(THREE[:2], (Fault("engine", "chat"), Fault("engine", "code")), pods_reachable=False),
        [DOWN, ("LLMModelDown", "code")],
        ("RouteError", "unknown"),
    ),
    "the gateway goes down again and again": (
        Story(THREE[:2], (Fault("gateway", mode="refuse", duty=(80, 200)),)),
        [GATEWAY],
        ("RouteFlaky", "gateway"),
    ),
    "the payload processor freezes": (
        Story((*THREE, *PAID), (Fault("processor", mode="hang"),), auth="token"),
        [GATEWAY],
        ("RouteTimeout", "gateway"),
    ),
    "the mesh denies all, and we restart": (
        Story(THREE, (Fault("mesh"),), troubles=(Change("restart", 1200, 30),)),
        [GATEWAY],
        ("RouteError", "auth"),
    ),
    "the mesh denies all, where we never had a token": (
        Story((CHAT, *PAID), (Fault("mesh"),), auth="closed"),
        [GATEWAY],
        ("RouteError", "auth"),
    ),
    "every valid key is refused": (
        Story(THREE, (Fault("maas-api"),), auth="token"),
        [GATEWAY],
        ("RouteError", "auth"),
    ),
    "an InferenceService's route fails": (
        Story((Model("chat", "classic"),), (Fault("route", "chat"),)),
        [FAILING],
        ("RouteError", "gateway"),
    ),
    "Knative's gateway refuses all": (
        Story((Model("chat", "knative"), Model("code", "knative")), (Fault("knative", mode="refuse"),)),
        [("LLMGatewayDown", "kourier-internal")],
        ("RouteUnreachable", "gateway"),
    ),
    "a Knative queue is full most of the time": (
        Story((Model("chat", "knative"),), (Fault("queue", "chat", share=0.7),)),
        [FAILING],
        ("EngineSaturated", "engine"),
    ),
    "one replica of two writes junk": (
        Story((CHAT,), (Fault("output", "chat", "repeated", one_pod=True),)),
        [],
        ("OutputCorrupt", "engine"),
    ),
    "all write one token and then nothing, and we restart": (
        Story((CHAT,), (Fault("output", "chat", "cut short"),), troubles=(Change("restart", 1200, 30),)),
        [DOWN],
        ("OutputCorrupt", "engine"),
    ),
    "long requests fail, or one client's do": (
        Story((CHAT._replace(traffic=1),), (Fault("long", "chat", share=0.3),)),
        [],
        ("RequestsFailing", "engine"),
    ),
    "probes and users lose 30%": (
        Story((CHAT._replace(traffic=1),), (Fault("engine", "chat", share=0.3),)),
        [FAILING],
        ("RequestsFailing", "engine"),
    ),
    "a replica runs out of memory every ten minutes": (
        Story((CHAT,), (Fault("container", "chat", "OOMKilled", one_pod=True, duty=(90, 600)),)),
        [],
        ("EngineRestarting", "engine"),
    ),
    "two models hang on a broken node": (
        Story(
            (Model("chat"), *THREE[1:]),
            tuple(Fault("engine", name, "hang", by_node=True) for name in ("chat", "code")),
        ),
        [("LLMNodeUnhealthyCritical", "gpu-shared")],
        ("RouteTimeout", "engine"),
    ),
    "we restart during a loss": (
        Story((CHAT,), (Fault("engine", "chat", share=0.3),), troubles=(Change("restart", 1200, 30),)),
        [FAILING],
        ("RouteFlaky", "engine"),
    ),
    "we restart during a hang": (
        Story((CHAT,), (Fault("engine", "chat", "hang"),), troubles=(Change("restart", 1200, 30),)),
        [DOWN],
        ("RouteTimeout", "engine"),
    ),
}


def play(story):
    world = World(story).run()
    return world, fired(world.scrapes)


@pytest.mark.parametrize(("story", "pages", "verdict"), STORIES.values(), ids=STORIES)
def test_a_fault_has_its_page_and_its_layer(story, pages, verdict):
    world, alerts = play(story)
    shown = timeline(world, alerts)
    assert [(alert.alert, alert.name) for alert in alerts if alert.pages] == pages, shown
    standing = [said for said in world.said if said.name == "chat" and said.at < 23 * 60][-1]
    assert [(finding["reason"], finding["layer"]) for finding in standing.findings] == [verdict], shown
    # It takes twelve rounds to show that no request gets to the pod that works.
    late = ["total hang is down in 60 s"] * (len(story.faults_of(story.models[0])) == 2)
    missed = [mark.measure for mark in marks(world, alerts) if not mark.met]
    # The layer may be unknown at first, but not in the middle.
    assert [measure for measure in missed if measure != "layer is known, with pods in reach"] == late, shown


def test_a_loss_of_10_percent_is_found_and_placed():
    world = World(Story((Model("chat"),), (Fault("engine", "chat", share=0.1),))).run(until=23 * 60)
    assert [(each["reason"], each["layer"]) for each in world.said[-1].findings] == [("RouteFlaky", "engine")]


def test_a_loss_that_turns_into_an_outage_stays_one_page():
    faults = (Fault("engine", "chat", share=0.3), Fault("engine", "chat", start=20 * 60))
    world, alerts = play(Story((Model("chat"),), faults))
    assert [(a.alert, a.gap) for a in alerts if a.pages] == [("LLMModelFailing", False)], timeline(
        world, alerts
    )


@pytest.mark.parametrize("gap", [5, 8])
def test_an_outage_after_a_short_one_is_one_page_on_time(gap):
    short, lasting = Fault("engine", "chat", duty=(70, 3600)), Fault("engine", "chat", start=(9 + gap) * 60)
    world, alerts = play(Story((Model("chat"),), (short, lasting)))
    pages = [(a.alert, a.first - lasting.start <= 210) for a in alerts if a.pages]
    assert pages == [("LLMModelDown", True)], timeline(world, alerts)


def test_two_broken_routes_do_not_keep_their_neighbours_busy():
    broken = (Model("a", "classic"), Model("b", "classic"))
    story = Story((*broken, Model("c"), Model("d")), tuple(Fault("route", each.name) for each in broken))
    world = World(story).run(until=30 * 60)
    # Two in each of 60 rounds, and ten times as many for the ten minutes of doubt.
    assert 120 < world.requests["c"] < 120 + 400


def test_more_models_hang_than_the_sample_holds():
    models = tuple(Model(f"m{number}", picker=True) for number in range(SAMPLE + 20))
    faults = (Fault("gateway", mode="hang", start=60),)
    world = World(Story(models, faults)).run(until=60 + 150)
    standing = {
        said.name: (said.serving, *(finding["layer"] for finding in said.findings)) for said in world.said
    }
    assert standing == {model.name: ("down", "gateway") for model in models} | {"llm": ("", "gateway")}


@pytest.mark.parametrize("pods_reachable", [True, False])
def test_a_loss_of_4_percent_before_auth_that_we_cannot_pass_pages_nobody(pods_reachable):
    fault = Fault("gateway", mode="hang", share=0.04)
    world, alerts = play(Story(THREE, (fault,), auth="closed", pods_reachable=pods_reachable))
    assert not any(alert.pages for alert in alerts), timeline(world, alerts)


def test_a_loss_of_4_percent_pages_nobody():
    names = ("chat", "code", "mail")
    story = Story(THREE, tuple(Fault("engine", name, share=0.04) for name in names))
    world, alerts = play(story)
    assert not any(alert.pages for alert in alerts), timeline(world, alerts)


def test_the_rounds_of_a_slow_model_do_not_pile_up(monkeypatch):
    ages, note = [], Evaluator.note_round

    def note_with_age(self, case, route, round_):
        ages.append(time.time() - round_.at)
        note(self, case, route, round_)

    monkeypatch.setattr(Evaluator, "note_round", note_with_age)
    story = Story((Model("chat", first_token=6),), (Fault("gateway", mode="hang", share=0.15),))
    World(story).run(until=38 * 60)
    assert 20 <= max(ages) < 60


def test_users_errors_do_not_page_once_their_node_is_mended():
    models = tuple(Model(name, replicas=2, traffic=4) for name in ("chat", "code"))
    world, alerts = play(
        Story(models, tuple(Fault("engine", m.name, one_pod=True, by_node=True) for m in models))
    )
    assert [a.alert for a in alerts if a.pages] == ["LLMNodeUnhealthyCritical"], timeline(world, alerts)


def test_an_outage_ends_with_its_restart_where_we_reach_neither_route_nor_pod():
    fault = Fault("container", "chat", "OOMKilled", one_pod=True, duty=(90, 3600))
    world = World(Story((Model("chat"),), (fault,), auth="closed", pods_reachable=False)).run(until=12 * 60)
    assert [state for state, _ in groupby(said.serving for said in world.said)] == [
        "unknown",
        "down",
        "unknown",
    ]


def test_a_test_model_that_never_wrote_sense_pages_nobody():
    world, alerts = play(Story((Model("tiny", writes="repeated"),), troubles=(Change("restart", 1200, 30),)))
    assert [alert.alert for alert in alerts] == ["LLMModelDegraded"], timeline(world, alerts)


def test_ordinary_life_raises_nothing():
    models = (CHAT._replace(errors=0.01), Model("code", throttled=0.2), Model("mail", first_token=6))
    life = (Change("rollout", 600, 200, "chat"), Change("scale-up", 900, 100, "code"))
    world, alerts = play(Story(models, life=life, troubles=(Change("stall", 1500, 40),)))
    assert alerts == [], timeline(world, alerts)
    assert [mark.measure for mark in marks(world, alerts) if mark.met] == ["healthy model is quiet"] * 3


def test_a_seed_replays_exactly_whatever_the_order_of_sets():
    def timeline_with(hash_seed):
        command, env = [sys.executable, "-m", "tests.sim", "7"], os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=env, cwd=REPO, capture_output=True, text=True, check=True).stdout

    first = timeline_with("1")
    assert "PAGE" in first
    assert first == timeline_with("2")
