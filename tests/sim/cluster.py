"""A story's objects, as their controllers write them, and how they change."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from tests.rig import objects
from tests.sim.story import Model

NAMESPACE, DAY = "llm", 86400
KNATIVE_GATEWAY = "kourier-internal.kourier-system.svc.cluster.local"


SHARED_NODE, FLAGGED_NODE = "gpu-shared", "gpu-flagged"


@dataclass(eq=False)
class Pod:
    model: Model
    prefill: bool
    body: dict
    # The first of its model, which is the one that a fault of one pod hits.
    is_first: bool
    # Its engine's answers by the first digit of their status, with its users' up to that time.
    answers: Counter = field(default_factory=Counter)
    counted_until: float = 0

    @property
    def name(self):
        return self.body["metadata"]["name"]


def _gpu_fault(on):
    return objects.condition("GpuMemWatch", on, "GpuMemWatchIsNotHealthy", "Uncorrectable ECC error on GPU 3")


class Cluster:
    def __init__(self, story, api):
        self._story, self._api, self._numbers = story, api, itertools.count(1)
        self._door = objects.gateway(scheme="https")
        self.gateways, self.routes = [self._door, objects.classic_gateway()], []
        # By address: a pod answers there for a while after it has left its Service.
        self.pods, self.services = {}, {}
        # By model: the pods that get its requests, and those that are on their way.
        self.ready, self._loading, self._deployments = {}, {}, {}
        for body in (
            objects.namespace(NAMESPACE),
            objects.node(SHARED_NODE),
            objects.node(FLAGGED_NODE, _gpu_fault(True)),
            *self.gateways,
            objects.controller_deployment("kserve", age=DAY),
        ):
            api.apply(body, DAY)
        if any(model.kind == "external" for model in story.models):
            api.apply(objects.payload_processor(self._door, age=DAY), DAY)
        for model in story.models:
            self.ready[model.name] = []
            api.apply(objects.node(f"gpu-{model.name}"), DAY)
            bodies = getattr(self, f"_{model.kind}")(model)
            self.routes += [body for body in bodies if body["kind"] == "HTTPRoute"]
            for body in bodies:
                api.apply(body, DAY)

    def _llm(self, model):
        options = {"adapters": model.adapters, "scheduler": model.picker, "model_routing": model.model_header}
        service, deployment, route = objects.llm_stack(
            NAMESPACE, model.name, replicas=model.replicas, via=self._door, age=DAY, **options
        )
        bodies = [service, route, *self._workload(model, deployment, f"{model.name}-kserve-workload-svc")]
        if model.picker:
            bodies.append(
                objects.workload_deployment(NAMESPACE, model.name, component="router-scheduler", age=DAY)
            )
        if model.prefill:
            prefill = objects.workload_deployment(
                NAMESPACE, model.name, component="workload-prefill", age=DAY
            )
            self.ready[model.name].append(pod := self._pod(model, prefill, prefill=True))
            bodies += [prefill, pod.body]
        return bodies

    def _classic(self, model):
        service = objects.inference_service(NAMESPACE, model.name, "vLLM", age=DAY)
        deployment = objects.predictor_deployment(service, replicas=model.replicas, age=DAY)
        route = objects.classic_route(service)
        route["spec"]["parentRefs"][0]["name"] = self._door["metadata"]["name"]
        route["spec"]["hostnames"] = [host := f"{model.name}-{NAMESPACE}.example.com"]
        listeners = self._door["spec"]["listeners"]
        listeners.append(listeners[0] | {"name": model.name, "hostname": host})
        return [self._door, service, route, *self._workload(model, deployment, f"{model.name}-predictor")]

    def _knative(self, model):
        service = objects.knative_service(NAMESPACE, model.name, model_format="vLLM", concurrency=4, age=DAY)
        deployment = objects.revision_deployment(service, replicas=model.replicas, age=DAY)
        name = f"{model.name}-predictor"
        alias = objects.service_of(deployment, model.name, externalName=KNATIVE_GATEWAY)
        gateway = objects.service_of(deployment, "kourier-internal", clusterIP="203.0.113.254")
        gateway["metadata"]["namespace"] = "kourier-system"
        return [
            service,
            alias,
            gateway,
            *self._workload(model, deployment, name, externalName=KNATIVE_GATEWAY),
        ]

    def _external(self, model):
        body = objects.external_model(NAMESPACE, model.name, age=DAY)
        provider = objects.external_provider(NAMESPACE, model.name, age=DAY)
        return [provider, body, objects.http_route(body, via=self._door)]

    def _workload(self, model, deployment, service, **spec):
        self._deployments[model.name] = deployment
        self.services[address := f"203.0.113.{next(self._numbers)}"] = model
        pods = [self._pod(model, deployment, is_first=not number) for number in range(model.replicas)]
        self.ready[model.name] += pods
        service = objects.service_of(deployment, service, **spec or {"clusterIP": address})
        return [deployment, service, *(pod.body for pod in pods)]

    def _pod(self, model, deployment, prefill=False, ready=True, is_first=False):
        body = objects.pod(deployment, next(self._numbers), ready=ready, age=DAY * ready)
        is_shared = is_first and any(fault.by_node for fault in self._story.faults_of(model))
        node = SHARED_NODE if is_shared else FLAGGED_NODE if model.on_flagged_node else f"gpu-{model.name}"
        pod = self.pods[body["status"]["podIP"]] = Pod(model, prefill, objects.on_node(body, node), is_first)
        for ended in (3 * 3600, 2 * 3600) * (model.old_restarts and ready):
            objects.set_ready(objects.restart(body, ended=ended), age=ended - 60)
            pod.answers.update({2: 5000, 5: 900})
        return pod

    def mark_node(self, broken):
        self._api.apply(objects.node(SHARED_NODE, _gpu_fault(broken)))

    def end_container(self, pod, reason):
        pod.answers.clear()
        self._note_readiness(objects.restart(pod.body, reason), pod.model)

    def load_container(self, pod):
        self._note_readiness(objects.set_ready(pod.body), pod.model)

    def _note_readiness(self, body, model):
        self._api.apply(body)
        ready = body["status"]["containerStatuses"][0]["ready"]
        self._report(model, *[model.replicas] * 3, model.replicas - (not ready))

    def begin(self, change, model):
        deployment, rollout = self._deployments[model.name], change.what == "rollout"
        new = [self._pod(model, deployment, ready=False) for _ in range(model.replicas if rollout else 1)]
        self._loading[model.name] = new
        for pod in new:
            self._api.apply(pod.body)
        if change.what == "drain":
            self._api.apply(objects.node(f"gpu-{model.name}", cordoned=True))
            self._api.delete(self.ready[model.name].pop(0).body)
            return self._report(model, *[model.replicas] * 3, model.replicas - 1)
        wanted = model.replicas + (not rollout)
        return self._report(
            model, wanted, model.replicas + len(new), len(new) if rollout else wanted, model.replicas
        )

    def finish(self, change, model):
        old = [pod for pod in self.ready[model.name] if change.what == "rollout" and not pod.prefill]
        new = self._loading.pop(model.name)
        for pod in new:
            self._api.apply(objects.set_ready(pod.body))
        for pod in old:
            self._api.delete(pod.body)
        self.ready[model.name] = [pod for pod in self.ready[model.name] if pod not in old] + new
        self._report(model, *[sum(not pod.prefill for pod in self.ready[model.name])] * 4)

    def _report(self, model, wanted, total, updated, ready):
        deployment = objects.workload_deployment(NAMESPACE, model.name, replicas=wanted, ready=ready)
        deployment["status"] |= {"replicas": total, "updatedReplicas": updated}
        self._api.apply(deployment)
