"""What a seed draws: a cluster, its ordinary life, its faults, and our own troubles. Times are seconds."""

import random
from typing import NamedTuple

MINUTE = 60
# Time to settle, then the faults, then time to clear.
FAULTS_BEGIN, FAULTS_LAST, END = 8 * MINUTE, 30 * MINUTE, 55 * MINUTE


class Model(NamedTuple):
    name: str
    # "llm", "classic", "knative" or "external".
    kind: str = "llm"
    replicas: int = 1
    prefill: bool = False
    picker: bool = False
    adapters: tuple[str, ...] = ()
    # KServe's default. Without it, a round is one request.
    model_header: bool = True
    first_token: float = 0.2
    # The shares of its requests that fail in ordinary life, and that its rate limit turns away.
    errors: float = 0
    throttled: float = 0
    # Its users' requests a second, and the share of them that are invalid.
    traffic: float = 0
    invalid: float = 0
    # A key of `wire.TEXTS`. Its metrics are "whole", "missing" or "glitching".
    writes: str = "prose"
    metrics: str = "whole"
    # Its pods restarted long ago; their node has a broken GPU, which is another pod's.
    old_restarts: bool = False
    on_flagged_node: bool = False


class Fault(NamedTuple):
    # A model's "engine", "prefill", "picker", "route", "queue" or "load".
    # Of what a one-token probe passes: its "output", its "long" requests, or its "container", which exits.
    # With no model: "gateway", "knative" or "processor"; the "mesh" denies all, or "maas-api" every key.
    hop: str
    model: str = ""
    # "hang", "error" or, for a gateway, "refuse". Else a key of `wire.TEXTS`, or why a container exits.
    mode: str = "error"
    share: float = 1
    one_pod: bool = False
    start: float = FAULTS_BEGIN
    # It is on for the first of these, in every period of the second.
    duty: tuple[float, float] | None = None
    # Its pods share a node with those of other such faults, and that node says that it is broken.
    by_node: bool = False

    @property
    def end(self):
        return self.start + FAULTS_LAST

    def lasts(self, now):
        """For how much longer it is on; 0 if it is off."""
        if not self.start <= now < self.end:
            return 0
        on, period = self.duty or (FAULTS_LAST, FAULTS_LAST)
        return max(0, min(on - (now - self.start) % period, self.end - now))


class Change(NamedTuple):
    # A model's "rollout", "scale-up" or "drain"; our "restart" or "stall"; an "api-outage".
    what: str
    at: float
    lasts: float
    model: str = ""


class Story(NamedTuple):
    models: tuple[Model, ...]
    faults: tuple[Fault, ...] = ()
    life: tuple[Change, ...] = ()
    troubles: tuple[Change, ...] = ()
    # "none"; "token", which we have; "closed", where we have none.
    auth: str = "none"
    pods_reachable: bool = True
    seed: int = 0

    def faults_of(self, model):
        on_its_path = {"knative"} if model.kind == "knative" else {"gateway", "processor", "mesh", "maas-api"}
        return [fault for fault in self.faults if fault.model == model.name or fault.hop in on_its_path]


def draw(seed):
    chance = random.Random(seed)
    mix = chance.choice([["llm"], ["llm"] * 3 + ["classic"], ["llm"] * 2 + ["external"], ["llm", "knative"]])
    models = tuple(_model(chance, f"m{number}", chance.choice(mix)) for number in range(chance.randint(3, 8)))
    start = FAULTS_BEGIN + chance.uniform(0, 30)
    faults = [_shared_fault(chance, models)] if chance.random() < 0.25 else []
    faults = faults or (_node_fault(chance, models) if chance.random() < 0.06 else [])
    for model in () if faults else models:
        faults += _own_faults(chance, model) if chance.random() < 0.4 else ()
    story = Story(
        models,
        tuple(fault._replace(start=start) for fault in faults),
        troubles=tuple(_trouble(chance) for _ in range(chance.random() < 0.3)),
        auth=chance.choices(["none", "token", "closed"], [6, 3, 1])[0],
        pods_reachable=chance.random() < 0.85,
        seed=seed,
    )
    # A rollout would end a pod's fault, and so blur the truth.
    steady = (model for model in models if model.kind == "llm" and not story.faults_of(model))
    return story._replace(life=tuple(_life(chance, model) for model in steady if chance.random() < 0.5))


def _model(chance, name, kind):
    picker = kind == "llm" and chance.random() < 0.6
    return Model(
        name,
        kind,
        replicas=chance.choice([1, 1, 2, 2, 3]),
        prefill=picker and chance.random() < 0.15,
        picker=picker,
        adapters=("sql", "legal") * (kind == "llm" and chance.random() < 0.15),
        model_header=chance.random() < 0.8,
        first_token=chance.choices([0.05, 0.3, 1.5, 6], [4, 4, 2, 1])[0],
        errors=chance.choices([0, 0.001, 0.01], [5, 3, 2])[0],
        throttled=0.2 * (chance.random() < 0.1),
        traffic=chance.choice([0, 0, 1, 4]),
        invalid=0.3 * (chance.random() < 0.1),
        writes=chance.choices(["prose", "reasoning", "a word", "digits", "chinese"], [6, 1, 1, 1, 1])[0],
        metrics=chance.choices(["whole", "missing", "glitching"], [8, 1, 1])[0],
        old_restarts=chance.random() < 0.1,
        on_flagged_node=chance.random() < 0.05,
    )


def _shape(chance, fault):
    """Steady, lossy or periodic. The smallest loss must not page."""
    shape = chance.choices(["steady", "lossy", "periodic"], [3, 5, 2])[0]
    if shape == "lossy":
        return fault._replace(share=chance.choice([0.03, 0.04, 0.1, 0.15, 0.3, 0.3, 0.5, 0.7]))
    if shape == "periodic":
        on = chance.uniform(20, 110)
        return fault._replace(duty=(on, on / chance.uniform(0.15, 0.6)))
    return fault


def _shared_fault(chance, models):
    kinds = {model.kind for model in models}
    hop = chance.choice(
        ["gateway", *["knative"] * ("knative" in kinds), *["processor"] * ("external" in kinds)]
    )
    modes = ["hang", "error"] + ["refuse"] * (hop != "processor")
    return _shape(chance, Fault(hop, mode=chance.choice(modes)))


def _node_fault(chance, models):
    mode = chance.choice(["hang", "error"])
    on_it = [model for model in models if model.kind != "external"][: chance.randint(2, 3)]
    return [Fault("engine", model.name, mode, one_pod=model.replicas > 1, by_node=True) for model in on_it]


def _beyond_a_probe(chance, model):
    hop = chance.choice(["output", "long", *["container"] * (model.kind == "llm")])
    fault = Fault(hop, model.name, one_pod=model.replicas > 1 and chance.random() < 0.5)
    if hop == "output":
        return fault._replace(mode=chance.choice(["repeated", "repeated reasoning", "empty", "cut short"]))
    if hop == "long":
        return fault._replace(share=chance.choice([0.02, 0.15, 0.3, 0.6]))
    duty = (chance.uniform(40, 120), chance.uniform(400, 700))
    return fault._replace(mode=chance.choice(["OOMKilled", "Completed"]), one_pod=True, duty=duty)


def _own_faults(chance, model):
    if model.kind == "external":
        return []
    if chance.random() < 0.25:
        return [_beyond_a_probe(chance, model)]
    hops = ["engine"] * 4 + ["load"] + ["picker"] * 3 * model.picker + ["prefill"] * 2 * model.prefill
    hops += ["route"] * 2 * (model.kind == "classic") + ["queue"] * (model.kind == "knative")
    hop, mode = chance.choice(hops), chance.choice(["hang", "error"])
    if hop in ("load", "queue"):
        return [Fault(hop, model.name, "hang" if hop == "load" else "error", 1 if hop == "load" else 0.5)]
    one_pod = hop == "engine" and model.replicas > 1 and chance.random() < 0.5
    fault = Fault(hop, model.name, mode, one_pod=one_pod)
    if one_pod and model.picker and chance.random() < 0.3:
        return [fault, Fault("picker", model.name, mode)]
    return [_shape(chance, fault)]


def _life(chance, model):
    what = chance.choice(["rollout", "scale-up", *["drain"] * (model.replicas > 1)])
    return Change(what, chance.uniform(2, 45) * MINUTE, chance.uniform(40, 400), model.name)


def _trouble(chance):
    what, longest = chance.choice([("restart", 60), ("stall", 45), ("api-outage", 300)])
    return Change(what, chance.uniform(2, 50) * MINUTE, chance.uniform(5, longest))
