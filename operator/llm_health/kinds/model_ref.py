"""MaaSModelRef, which offers a backend to clients once a subscription and an auth policy name it."""

import re
from typing import Any, NamedTuple

from llm_health.kinds.errors import abridged
from llm_health.kinds.fields import Body, conditions, dig, items, moment, text, word
from llm_health.kinds.kind import Kind, ServesAs, readiness
from llm_health.model.facts import Facts
from llm_health.model.findings import Explanation, Layer, Reason, Subject
from llm_health.model.objects import Companion
from llm_health.model.resources import (
    AUTH_POLICIES,
    EXTERNAL_MODELS,
    GATEWAYS,
    LEGACY_MODELS,
    LLM_SERVICES,
    Resource,
)
from llm_health.model.steps import MEND_THE_NAME, Step, kubectl
from llm_health.model.target import Obstacle, Reference, Target
from llm_health.text import printable, sentences

_GROUP, _ALPHA = "maas.opendatahub.io", ("v1alpha1",)
MODEL_REFS = Resource(_GROUP, "maasmodelrefs", "MaaSModelRef", _ALPHA)
SUBSCRIPTIONS = Resource(_GROUP, "maassubscriptions", "MaaSSubscription", _ALPHA)
POLICIES = Resource(_GROUP, "maasauthpolicies", "MaaSAuthPolicy", _ALPHA)

_BACKENDS = {"LLMInferenceService": (LLM_SERVICES,), "ExternalModel": (EXTERNAL_MODELS, LEGACY_MODELS)}
_WORKING_PHASES = ("Active", "Degraded")


class Standing(NamedTuple):
    phase: str
    message: str
    # A pass that ends early, as for lack of a route, leaves the last word on governance standing.
    awaits_route: bool
    ungoverned: bool


def _describe(body: Body) -> dict[str, Any]:
    namespace, status = word(body, "metadata", "namespace"), body.get("status")
    kind, name = (text(body, "spec", "modelRef", key) for key in ("kind", "name"))
    found, gateway = conditions(status), text(status, "httpRouteGatewayName")
    message, phase = text(found.get("Ready"), "message"), word(status, "phase")
    awaits_route = phase == "Pending" and "HTTPRoute" in message
    ungoverned = text(found.get("GovernanceAttached"), "status") == "False"
    return {
        **readiness(body, {"Ready": Layer.CONTROLLER}),
        "backends": tuple(Reference(each, namespace, name) for each in _BACKENDS.get(kind, ()) if name),
        "gateway": GATEWAYS.subject(text(status, "httpRouteGatewayNamespace"), gateway) if gateway else None,
        "routing": Standing(
            phase, abridged(message), awaits_route, ungoverned and phase == "Pending" and not awaits_route
        ),
    }


def _obstacle(target: Target, backend: Target | None, facts: Facts) -> Obstacle | None:
    standing: Standing = target.routing
    if standing.phase in ("Failed", "Invalid"):
        return _failure(standing.message)
    if standing.ungoverned:
        return _ungoverned(target.subject, facts)
    if target.ready is False and backend and backend.ready:
        return _unrouted(backend) if standing.awaits_route else _behind(standing.message)
    # While its backend has no route, its subscription fails for that alone.
    if not target.ready:
        return None
    about = {SUBSCRIPTIONS: target.subject, POLICIES: target.subject, AUTH_POLICIES: target.gateway}
    return next(filter(None, (_unusable(named, kind, facts) for kind, named in about.items() if named)), None)


def _failure(message: str) -> Obstacle:
    if "does not reference gateway" in message:
        brief = "Its backend's route is on another Gateway than its tenant's"
        step = Step("Attach the backend to the Gateway of Models as a Service")
        return Obstacle(Reason.RECONCILE_FAILING, Explanation(Layer.GATEWAY, brief, message, step))
    if re.search(r"(ExternalModel|LLMInferenceService|AITenant) \S+ not found", message):
        why = Explanation(Layer.CONTROLLER, "It names something that does not exist", message, MEND_THE_NAME)
        return Obstacle(Reason.REFERENCE_MISSING, why, pages=False)
    return Obstacle(Reason.RECONCILE_FAILING, Explanation(Layer.CONTROLLER, "Its reconcile fails", message))


def _naming(subject: Subject, kind: Resource, facts: Facts) -> list[Companion]:
    found = (each for each in facts.companions.of(subject) if each.subject.kind == kind.kind)
    return sorted(found, key=lambda each: each.subject)


def _ungoverned(subject: Subject, facts: Facts) -> Obstacle:
    """Its status says only that one of the two is missing."""
    naming = {kind: _naming(subject, kind, facts) for kind in (SUBSCRIPTIONS, POLICIES)}
    lacking = [kind for kind, found in naming.items() if all(each.unattended for each in found)]
    sure = len(lacking) == 1 or (lacking and all(facts.sees(kind, "") for kind in lacking))
    names = [kind.kind for kind in lacking or naming]
    brief = f"No {' and no '.join(names)} names it" if sure else f"It lacks a {' or a '.join(names)}"
    ignored = (each.subject for kind in lacking for each in naming[kind])
    cause = "".join(
        f"{each} names it, but has no status, so it is probably outside a tenant's namespace"
        for each in [*ignored][:1]
    )
    step = f"Add its name and namespace to the modelRefs of {'each' if sure and len(names) > 1 else 'one'}"
    return Obstacle(Reason.REFERENCE_MISSING, Explanation(Layer.AUTH, brief, cause, Step(step)))


def _unrouted(backend: Target) -> Obstacle:
    why = Explanation(
        Layer.GATEWAY,
        "It finds no HTTPRoute of its backend",
        f"{backend.subject} is Ready. Only a route that KServe makes is found, and none in route.http.refs",
        kubectl("get httproutes -n {} --show-labels", backend.subject.namespace),
    )
    return Obstacle(Reason.NOT_READY, why, pages=False)


def _behind(message: str) -> Obstacle:
    why = Explanation(Layer.CONTROLLER, "Its backend is Ready, and it is not", message)
    return Obstacle(Reason.NOT_READY, why, stops_requests=False)


def _unusable(subject: Subject, kind: Resource, facts: Facts) -> Obstacle | None:
    """Its controller counts a subscription or a policy whatever state that is in."""
    found = [each for each in _naming(subject, kind, facts) if not each.unattended]
    if not found or not all(each.faults[subject] for each in found):
        return None
    first = found[0].subject
    cause = f"{first} says: {found[0].faults[subject]}"
    step = kubectl("describe {}.{} -n {} {}", kind.kind.lower(), kind.group, first.namespace, first.name)
    # One that we cannot see may work.
    certain, times = facts.sees(kind, ""), [each.unready_since for each in found]
    since = max(filter(None, times)) if all(times) else 0
    brief = "Its auth policy is not enforced, so requests may be refused, or let in without a key"
    if refuses := kind == SUBSCRIPTIONS:
        brief = "No subscription that names it is usable, so its requests are refused"
    why = Explanation(Layer.AUTH, brief, cause, step, caused_by=None if refuses else first)
    return Obstacle(Reason.RECONCILE_FAILING, why, refuses and certain, since=since)


def _companion(body: Body, kind: Resource, statuses: str) -> Companion:
    status = body.get("status")
    phase, ready = text(status, "phase"), conditions(status).get("Ready")
    whole = "" if phase in _WORKING_PHASES else sentences(f"it is {phase}", text(ready, "message"))
    # By the model that each is for. One for the whole Gateway names none.
    parts = {
        text(
            each, "model"
        ): f"{text(each, 'name')} is not ready ({text(each, 'reason')}) {text(each, 'message')}"
        for each in items(status, statuses)
        if dig(each, "ready") is False and phase == "Degraded" and text(each, "reason") != "BackendNotReady"
    }
    named = (
        MODEL_REFS.subject(word(r, "namespace"), text(r, "name")) for r in items(body, "spec", "modelRefs")
    )
    return Companion(
        kind.subject(text(body, "metadata", "namespace"), text(body, "metadata", "name")),
        {ref: printable(whole or parts.get(ref.name) or parts.get("", ""), 300) for ref in named},
        moment(ready, "lastTransitionTime") if whole else None,
        not phase,
        text(body, "metadata", "uid"),
        word(body, "apiVersion"),
    )


def _gateway_policy(body: Body) -> Companion:
    """Kuadrant's. A MaaSAuthPolicy stays Active when this one stops being enforced."""
    namespace, found = word(body, "metadata", "namespace"), conditions(body, "status")
    on, checks = dig(body, "spec", "targetRef"), (found.get("Accepted"), found.get("Enforced"))
    # Policies on its routes may override it by design.
    bad = next(
        (c for c in checks if text(c, "status") == "False" and text(c, "reason") != "Overridden"), None
    )
    said = f"{text(bad, 'type')}=False ({text(bad, 'reason')}) {text(bad, 'message')}" if bad else ""
    gateways = [GATEWAYS.subject(namespace, text(on, "name"))] * (text(on, "kind") == GATEWAYS.kind)
    return Companion(
        AUTH_POLICIES.subject(namespace, text(body, "metadata", "name")),
        dict.fromkeys(gateways, printable(said, 300)),
        moment(bad, "lastTransitionTime"),
        not found,
        text(body, "metadata", "uid"),
        word(body, "apiVersion"),
    )


KIND = Kind(
    MODEL_REFS,
    _describe,
    serves_as=ServesAs.BACKEND,
    obstacle=_obstacle,
    companions={
        SUBSCRIPTIONS: lambda body: _companion(body, SUBSCRIPTIONS, "tokenRateLimitStatuses"),
        POLICIES: lambda body: _companion(body, POLICIES, "authPolicies"),
        AUTH_POLICIES: _gateway_policy,
    },
    controllers=(
        {"name": "maas-controller", "reconciles": [MODEL_REFS.name]},
        {
            "name": "maas-api",
            "carriesRequests": True,
            "authorizesFrom": [
                "odh-ai-gateway-infra",
                "redhat-ai-gateway-infra",
                "opendatahub",
                "redhat-ods-applications",
            ],
        },
    ),
)
