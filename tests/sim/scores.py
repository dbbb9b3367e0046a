"""Holds what the operator said against what its clients got."""

from collections import Counter, defaultdict
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from tests.sim.data_plane import LAYERS
from tests.sim.story import END, MINUTE

# Clients are only samples, so a fault of just 30% or 10% must count too.
_NEARLY = 0.93
_BEYOND_A_PROBE = {
    "output": ("OutputCorrupt", "corrupt output is found in 5 min"),
    "long": ("RequestsFailing", "users' errors are found in 5 min"),
    "container": ("EngineRestarting", "two restarts are found in 5 min"),
}


class Mark(NamedTuple):
    """One case of one measure."""

    measure: str
    met: bool
    seed: int
    name: str


def marks(world, alerts):
    story = world.story
    for alert in (alert for alert in alerts if alert.pages):
        yield Mark("page is true", _is_true(alert, world), story.seed, alert.name)
    # A fault that hits two or more models is one cause, whichever way we divide it.
    pages = [alert for alert in alerts if alert.pages]
    shared = [model for model in story.models if any(map(_is_shared, story.faults_of(model)))]
    if pages and len(shared) > 1:
        yield Mark(
            "shared cause is one page", len(pages) == 1 and not pages[0].gap, story.seed, shared[0].name
        )
    for model in story.models:
        said = [each for each in world.said if each.name == model.name and each.kind != "ExternalProvider"]
        own = [alert for alert in alerts if alert.name == model.name or alert.name not in world.models]
        if faults := story.faults_of(model):
            found = _of_a_fault(world, model, faults, said, [alert for alert in own if alert.name])
        else:
            found = [("healthy model is quiet", not any(map(_warnings, said)))]
        yield from (Mark(measure, bool(met), story.seed, model.name) for measure, met in found)


def _is_shared(fault):
    return fault.by_node or not fault.model


def _warnings(said):
    return [finding for finding in said.findings if finding["severity"] != "info"]


def _loss(world, name, start, end):
    return fmean([share for at, share in world.losses.get(name, {}).items() if start <= at < end] or [0])


def _is_true(alert, world):
    """Over the last ten minutes, or over the last three."""
    names = [alert.name] if alert.name in world.models else world.models
    spans = ((alert.first - minutes * MINUTE, alert.first) for minutes in (10, 3))
    return any(_loss(world, name, *span) >= 0.05 for span in spans for name in names)


def _can_be_shown(story, model, fault):
    """Behind auth that we cannot pass, we reach only what is before it, and the pods."""
    if fault.hop == "long":
        return story.pods_reachable and model.traffic and model.metrics != "missing"
    if fault.hop == "container":
        return True
    if story.auth != "closed" or model.kind == "knative" or fault.hop in ("gateway", "processor", "route"):
        return True
    return story.pods_reachable and fault.hop != "picker"


def _of_a_fault(world, model, faults, said, alerts):
    story, start, end = world.story, faults[0].start, faults[0].end
    shown = all(_can_be_shown(story, model, fault) for fault in faults)
    yield "fault can be shown", shown
    if not shown:
        return
    if faults[0].hop in _BEYOND_A_PROBE:
        yield from _beyond_a_probe(world, model, faults[0], said, alerts)
        return
    loss, during = _loss(world, model.name, start, end), [each for each in said if start <= each.at < end]
    is_total = loss > 0.97 * (1 - model.throttled) and not faults[0].duty and faults[0].hop != "load"
    is_spared = partial(_is_spared, story)
    pages = [alert for alert in alerts if alert.pages]
    paged = min((alert.first for alert in pages), default=END) - start
    if is_total and faults[0].mode == "hang" and is_spared(start, 3.5):
        # One whose Service still answers its clients in the cluster is not down.
        if model.kind != "classic" or faults[0].hop == "engine":
            yield (
                "total hang is down in 60 s",
                any(e.serving == "down" and e.at <= start + 60 for e in during),
            )
        yield "total hang pages in 3.5 min", paged <= 3.5 * MINUTE + 30 - start % 30
    if loss >= 0.3 * _NEARLY and is_spared(start, 8):
        yield "loss of 30% pages in 8 min", paged <= 8 * MINUTE
    if pages and not _is_shared(faults[0]):
        yield "a model's fault is one page", len(pages) == 1 and not pages[0].gap
    if loss >= 0.1 * _NEARLY and is_spared(start, 15):
        yield (
            "loss of 10% is found in 15 min",
            any(_warnings(e) and e.at <= start + 15 * MINUTE for e in during),
        )
    yield from _layers(story, model, faults, said)
    if not faults[0].duty and is_spared(start, 30):
        yield "steady fault changes at most 4 times", _changes(said, start, end) <= 4
    if is_spared(end, 15):
        quiet = _is_quiet(said, end + 15 * MINUTE) and all(a.last <= end + 15 * MINUTE for a in alerts)
        yield "all is clear in 15 min", quiet
    if is_total and is_spared(end, 2):
        yield "total outage is clear in 2 min", _is_quiet(said, end + 2 * MINUTE)


def _is_spared(story, since, minutes):
    """While we are away or stand still, no time can be promised."""
    away = [(at, at + lasts) for what, at, lasts, _ in story.troubles if what != "api-outage"]
    return not any(at < since + minutes * MINUTE and until > since - 30 for at, until in away)


def _beyond_a_probe(world, model, fault, said, alerts):
    """These page only where they are certain, so the share that clients lose promises no page."""
    story, (reason, measure) = world.story, _BEYOND_A_PROBE[fault.hop]
    pages, loss = [alert for alert in alerts if alert.pages], _loss(world, model.name, fault.start, fault.end)
    found = [
        (e.at, f["message"])
        for e in said
        for f in _warnings(e)
        if f["reason"] == reason and e.at >= fault.start
    ]
    # Two restarts must have happened, and the second pod must be back.
    since = fault.start + sum(fault.duty or ())
    if _is_spared(story, fault.start, (since - fault.start) / MINUTE + 5) and (
        fault.hop != "long" or loss >= 0.1 * _NEARLY
    ):
        yield measure, found and found[0][0] <= since + 5 * MINUTE
    if found and fault.one_pod and story.pods_reachable:
        [pod] = (pod.name for pod in world.cluster.pods.values() if pod.model is model and pod.is_first)
        yield "the one bad pod is named", f"od {pod}" in found[0][1]
    if fault.hop == "output" and not fault.one_pod and _is_spared(story, fault.start, 8):
        yield "loss of 30% pages in 8 min", pages and pages[0].first <= fault.start + 8 * MINUTE
    if pages:
        yield "a model's fault is one page", len(pages) == 1 and not pages[0].gap
    yield from _layers(story, model, [fault], said)
    # Restarts count for an hour.
    if not fault.duty and _is_spared(story, fault.start, 45):
        yield "steady fault changes at most 4 times", _changes(said, fault.start, fault.end) <= 4
        yield "all is clear in 15 min", _is_quiet(said, fault.end + 15 * MINUTE)


def _layers(story, model, faults, said):
    true = set().union(*(LAYERS[fault.hop] for fault in faults))
    for _, layer in {(finding["reason"], finding["layer"]) for each in said for finding in _warnings(each)}:
        yield "layer is not wrong", layer in (*true, "unknown")
        if story.pods_reachable and model.kind != "external":
            yield "layer is known, with pods in reach", layer != "unknown"


def _changes(said, start, end):
    gists = [(e.at, e.serving, [(f["reason"], f["layer"]) for f in _warnings(e)]) for e in said]
    return sum(start <= later[0] < end and later[1:] != earlier[1:] for earlier, later in pairwise(gists))


def _is_quiet(said, at):
    return not any(map(_warnings, [each for each in said if each.at <= at][-1:]))


def summary(all_marks):
    """By measure: how many cases met it, and the seed and name of each that did not."""
    met, missed = Counter(), defaultdict(list)
    for mark in all_marks:
        met[mark.measure] += mark.met
        missed[mark.measure] += [f"{mark.seed}/{mark.name}"] * (not mark.met)
    return {measure: (met[measure], missed[measure]) for measure in sorted(met)}
