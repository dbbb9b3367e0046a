"""What becomes of a request, ours or a client's, at each hop. The replies are those of the real parts."""

import math
from typing import NamedTuple

from tests.rig import recorded

# Where a fault is at home. Nothing that we send can tell the processor from the gateway that calls it.
LAYERS = {
    "engine": {"engine"},
    "prefill": {"engine"},
    "load": {"engine"},
    "queue": {"engine"},
    "output": {"engine"},
    "long": {"engine"},
    "container": {"engine", "workload"},
    "picker": {"endpoint-picker"},
    "route": {"gateway"},
    "gateway": {"gateway"},
    "knative": {"gateway"},
    "processor": {"gateway", "controller"},
    "mesh": {"auth"},
    "maas-api": {"auth"},
}
_STEP = 5
_RESET = "upstream connect error or disconnect/reset before headers. reset reason: connection termination"
_ENGINE_ERROR = (
    '{"error":{"message":"EngineCore encountered an issue.","type":"InternalServerError","code":500}}'
)
_ERRORS = {
    "engine": (500, _ENGINE_ERROR),
    "prefill": (500, _ENGINE_ERROR),
    "long": (500, _ENGINE_ERROR),
    "queue": (503, "pending request queue full"),
    "picker": (500, ""),
    "processor": recorded.PROCESSOR_DEAD[:2],
    "mesh": recorded.RBAC_DENIED[:2],
    "maas-api": recorded.KEY_NOT_VALIDATED[:2],
    "route": (503, _RESET),
    "gateway": (503, _RESET),
    "knative": (503, _RESET),
}


class Fate(NamedTuple):
    """With no status, the engine answers after `seconds`."""

    seconds: float
    status: int = 0
    body: str = ""
    refused: bool = False
    # The pod that answered, and what it writes if that is corrupt.
    pod: object = None
    junk: str = ""

    def is_lost(self, patience):
        return (
            self.refused
            or self.status >= 500
            or self.status == 403
            or self.seconds > patience
            or bool(self.junk)
        )


class DataPlane:
    def __init__(self, story, cluster):
        self._story, self._cluster = story, cluster
        self._faults = {model.name: story.faults_of(model) for model in story.models}

    def by_route(self, model, now, chance, *, generates=True, has_token=True):
        """As its clients come."""
        front = ["knative", "queue"] if model.kind == "knative" else ["gateway", "processor", "route", "mesh"]
        front += ["maas-api"] * has_token
        fate = self._meets(model, front, now, chance)
        if fate and (fate.status or fate.refused or fate.seconds == math.inf):
            return fate
        if fate:
            thawed = self.by_route(
                model, now + fate.seconds, chance, generates=generates, has_token=has_token
            )
            return thawed._replace(seconds=fate.seconds + thawed.seconds)
        return self._behind_the_front(model, now, chance, generates, has_token)

    def _behind_the_front(self, model, now, chance, generates, has_token):
        if model.kind != "knative" and self._story.auth != "none" and not has_token:
            return Fate(0.005, 401)
        if chance.random() < model.throttled:
            return Fate(0.005, 429, "Too Many Requests")
        if model.kind == "external":
            return Fate(0.1)
        picking = ["picker"] * generates
        prefills = [pod for pod in self._cluster.ready[model.name] if pod.prefill and generates]
        fate = self._meets(model, picking + ["prefill"] * bool(prefills), now, chance)
        return fate or self.by_service(model, now, chance, generates=generates)

    def by_service(self, model, now, chance, *, generates):
        pods = [pod for pod in self._cluster.ready[model.name] if not pod.prefill]
        if not (pods := [pod for pod in pods if not self._on("container", pod, now)]):
            return Fate(0.005, 503, "no healthy upstream")
        return self.at_pod(chance.choice(pods), now, chance, generates=generates)

    def as_a_client(self, model, now, chance):
        """Its requests are longer than a probe."""
        fate = self.by_route(model, now, chance)
        long = fate.pod and self._meets(model, ["long"], now, chance, fate.pod)
        return long or fate

    def at_pod(self, pod, now, chance, *, generates):
        """An engine's API process answers all else by itself, whatever its core does."""
        model = pod.model
        if self._on("container", pod, now):
            return Fate(0.001, refused=True)
        if not generates:
            return Fate(0.005)
        fate = self._meets(model, self._hops_of(pod), now, chance, pod)
        if not fate and chance.random() < model.errors:
            fate = Fate(0.01, *_ERRORS["engine"])
        junk = self._on("output", pod, now)
        seconds, status, body, *_ = fate or Fate(model.first_token * chance.uniform(0.7, 1.3))
        return Fate(seconds, status, body, False, pod, junk.mode if junk else "")

    def _on(self, hop, pod, now):
        for fault in self._faults[pod.model.name]:
            if fault.hop == hop and fault.lasts(now) and self._hits(fault, pod) and not pod.prefill:
                return fault
        return None

    def count_users(self, pod, now, chance):
        """Brings its counters up to date. What fails before the engine, or hangs in it, is not counted."""
        model, faults = pod.model, self._faults[pod.model.name]
        each_step = 0 if pod.prefill else model.traffic * _STEP / model.replicas
        while each_step and (at := pod.counted_until) + _STEP <= now:
            pod.counted_until += _STEP
            arrives, works = 1.0, 1 - model.errors
            for fault in (fault for fault in faults if fault.lasts(at) and self._hits(fault, pod)):
                if fault.hop in ("engine", "long") and fault.mode == "error":
                    works *= 1 - fault.share
                elif fault.hop != "output":
                    arrives *= 1 - fault.share
            for _ in range(int(each_step * arrives + chance.random())):
                pod.answers[
                    4 if chance.random() < model.invalid else 2 if chance.random() < works else 5
                ] += 1

    def metrics(self, pod, now):
        """Its steps so far, and its requests that run and that wait."""
        faults = [f for f in self._faults[pod.model.name] if f.lasts(now) and self._hits(f, pod)]
        faults = [fault for fault in faults if fault.hop in self._hops_of(pod)]
        if any(fault.hop == "load" for fault in faults):
            return int(now * 20), 2, 7
        frozen = next((fault for fault in faults if (fault.mode, fault.share) == ("hang", 1)), None)
        return (int(frozen.start * 20), 0, 0) if frozen else (int(now * 20), 1, 0)

    def _hops_of(self, pod):
        return ["prefill"] if pod.prefill else ["engine", "load"]

    def _hits(self, fault, pod):
        return not fault.one_pod or pod.is_first

    def _meets(self, model, hops, now, chance, pod=None):
        for hop in hops:
            for fault in self._faults[model.name]:
                if (
                    fault.hop == hop
                    and fault.lasts(now)
                    and self._hits(fault, pod)
                    and chance.random() < fault.share
                ):
                    return self._suffers(fault, now)
        return None

    def _suffers(self, fault, now):
        if fault.mode == "hang":
            # What froze answers when it thaws. What was dropped never does.
            return Fate(fault.lasts(now) + 0.5 if fault.share == 1 else math.inf)
        return Fate(0.001, refused=True) if fault.mode == "refuse" else Fate(0.01, *_ERRORS[fault.hop])
