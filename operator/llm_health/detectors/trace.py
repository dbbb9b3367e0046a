"""The path of a request to one target, with what was seen at each layer."""

from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from llm_health.detectors.causes.duties import deployments_of, route_writers
from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.causes.pods import cause_in_pods
from llm_health.detectors.context import Context
from llm_health.kinds import KINDS
from llm_health.kinds.kind import ServesAs
from llm_health.model.dialects import TEXT_TOKENS
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Finding, Layer, Reason, Reconcile, Severity, Topic, crd_subject
from llm_health.model.probing import Attempt, EndpointClass, Plan, ReplicaCheck, Text
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Task
from llm_health.state.case import Case
from llm_health.text import count, elapsed, printable_name, some, span


class Mark(StrEnum):
    OK = "ok"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    UNUSED = "unused"


class Step(NamedTuple):
    name: str
    mark: Mark
    seen: tuple[str, ...]
    # The requests that failed in it, or beyond it.
    failures: tuple[str, ...] = ()


_NO_ROUTER = Step("route", Mark.UNUSED, ("It has no router, so clients call its workload Service",))


def trace(case: Case, probed: Case | None, findings: list[Finding], context: Context) -> list[Step]:
    """`probed` took the requests: the target itself, or one that it serves as."""
    steps = [_crds(case, context), _controller(case, context), _object(case)]
    if probed and probed.plan and context.captured:
        steps += _without_requests(probed, probed.plan, context)
    elif probed and probed.plan:
        steps += _requests(probed, probed.plan, context)
    else:
        steps.append(Step("route", Mark.UNUSED, (f"It gets no request: {why_unprobed(case, context)}",)))
    nodes = dict.fromkeys(finding.why.node for finding in findings if finding.why.node)
    steps += [Step("node", Mark.BROKEN, (f"On {node.name}, {node.said}",)) for node in nodes]
    # The layers below a target that has a backend are the backend's, so its own faults sit with the object.
    own = case.target.subject if case.target.backends else None
    broken = {
        "object" if finding.subject == own and not finding.caused_by else _step_of(finding, steps)
        for finding in findings
        if finding.severity is not Severity.INFO
    }
    steps = [step._replace(mark=Mark.BROKEN) if step.name in broken else step for step in steps]
    return _with_failures(steps)


def _with_failures(steps: list[Step]) -> list[Step]:
    """A request that failed is shown where it broke, and never under a layer that is ok."""
    for at, step in enumerate(steps):
        if step.failures:
            later = [n for n in range(at, len(steps)) if steps[n].mark is not Mark.OK]
            to = min(later, key=lambda n: steps[n].mark is not Mark.BROKEN, default=at)
            mark = Mark.UNKNOWN if steps[to].mark is Mark.OK else steps[to].mark
            steps[to] = steps[to]._replace(mark=mark, seen=(*steps[to].seen, *step.failures))
    return steps


def why_unprobed(case: Case, context: Context) -> str:
    target, serves_as = case.target, KINDS[case.target.resource].serves_as
    reasons = {
        "it is stopped": case.history.stopped,
        "it is scaled to zero": case.history.asleep,
        "it is being deleted": target.deleted,
        "it cannot be read": target.unreadable or case.plan_error,
        "probes are turned off": not (target.options.probe and context.settings.probe.enabled),
        target.spared: target.spared,
        "it serves as its backend does": serves_as is ServesAs.BACKEND,
        "its migrated model is probed instead": case.probed_as,
        "a provider is proved only through its models": serves_as is ServesAs.USERS,
    }
    otherwise = "it may be scaled to zero"
    return next((reason for reason, applies in reasons.items() if applies), otherwise)


def _step_of(finding: Finding, steps: list[Step]) -> str:
    """A finding about a target's own conditions sits with the object, whichever controller writes them."""
    by_reason = {
        Reason.NODE_UNHEALTHY: "node",
        Reason.ROUTE_MISSING: "route",
        Reason.RECONCILE_NOT_OBSERVED: "controller",
    }
    by_layer = {
        Layer.CRD: "crd",
        Layer.WEBHOOK: "controller",
        Layer.CONTROLLER: "controller" if finding.reason is Reason.CONTROLLER_DOWN else "",
        Layer.GATEWAY: "gateway",
        Layer.AUTH: "gateway",
        Layer.ENDPOINT_PICKER: "endpoint picker",
        Layer.WORKLOAD: "engine",
        Layer.ENGINE: "engine",
        Layer.PROVIDER: "provider",
    }
    name = by_reason.get(finding.reason) or by_layer.get(finding.layer, "")
    return name if any(step.name == name for step in steps) else ""


def _crds(case: Case, context: Context) -> Step:
    facts, target = context.facts, case.target
    needed = [(target.resource,), *target.needs]
    unmet = dict.fromkeys([*facts.unmet(needed), *unmet_needs(target, context)])
    missing = [resource.name for resource in unmet]
    if missing:
        reported = any(context.open_finding(crd_subject(name), Topic.CRD) for name in missing)
        return Step("crd", Mark.BROKEN if reported else Mark.UNKNOWN, (f"Missing: {', '.join(missing)}",))
    kinds = [resource.kind for choices in needed for resource in choices if facts.installed(resource)]
    unseen = [choices[0].kind for choices in needed if not any(map(facts.installed, choices))]
    seen = (f"Installed: {', '.join(kinds)}", *[f"Not seen: {', '.join(unseen)}"] * bool(unseen))
    return Step("crd", Mark.UNKNOWN if unseen else Mark.OK, seen)


def _controller(case: Case, context: Context) -> Step:
    target, present = case.target, context.facts.controllers
    both = (*route_writers(target, context), *deployments_of(target, context))
    deployments = [each for each in both if each.subject in present]
    seen = [f"{d.subject} has {d.available} of {d.desired} replicas available" for d in deployments]
    seen = seen or ["No Deployment of it is in sight"]
    if target.tracks_generation and (target.observed_generation or 0) >= max(target.generation, 1):
        seen.append(f"The object's status is of its latest generation, {target.generation}")
    well = deployments and all(deployment.available for deployment in deployments)
    return Step("controller", Mark.OK if well else Mark.UNKNOWN, tuple(seen))


def _object(case: Case) -> Step:
    target, verdict = case.target, case.verdict
    ready = {True: "Ready", False: "not Ready", None: "without a Ready condition"}[target.ready]
    seen = (f"It is {ready}, and its reconcile is {verdict.reconcile}", *map(str, target.failing[:1]))
    marks = {Reconcile.OK: Mark.OK, Reconcile.STUCK: Mark.BROKEN}
    return Step("object", marks.get(verdict.reconcile, Mark.UNKNOWN), seen)


def _has_no_router(plan: Plan) -> bool:
    return bool(plan.endpoints) and plan.endpoints[0].direct and not plan.endpoints[0].shared


def _requests(case: Case, plan: Plan, context: Context) -> Iterator[Step]:
    last = case.record.route.last
    attempts = last.attempts if last else ()
    generated = next((attempt for attempt in attempts if attempt.generated), None)
    if _has_no_router(plan):
        yield _NO_ROUTER
    else:
        yield _route(case, plan, context)
        listing = case.record.diagnosis.listing
        asked = [*attempts, *([listing] if listing else [])]
        gated = (attempt for attempt in asked if attempt.shared or not attempt.direct)
        through = any(attempt.passed or attempt.layer is Layer.PROVIDER for attempt in gated)
        routed = (each for each in plan.endpoints if each.endpoint_class is not EndpointClass.SERVICE)
        names = {
            printable_name(f"{endpoint.gateway or 'A gateway'} at {endpoint.host}") for endpoint in routed
        }
        names |= {f"In the cluster, requests pass {plan.front.name}"} if plan.front else set()
        told = {_told(attempt): attempt.failed for attempt in asked}
        seen = (*sorted(names), *(line for line, failed in told.items() if not failed))
        yield Step("gateway", Mark.OK if through else Mark.UNKNOWN, seen, tuple(filter(told.get, told)))
    if plan.has_picker:
        said = "A completion succeeded, but may have bypassed the picker if its pool fails open"
        yield Step("endpoint picker", *_proof(generated, said, "No completion came back through it"))
    if plan.billed:
        said = f"It generated after {span(generated.first_token or 0)}" if generated else ""
        unproven = (
            "It gave no output"
            if case.record.billed
            else "Only a billed request proves it: add --allow-billed"
        )
        yield Step("provider", *_proof(generated, said, unproven))
    else:
        engine = _engine(case, generated)
        yield engine._replace(seen=(*engine.seen, *_more_of_the_engine(case, context)))


def _without_requests(case: Case, plan: Plan, context: Context) -> Iterator[Step]:
    unasked = ("A capture cannot show whether it answers",)
    if _has_no_router(plan):
        yield _NO_ROUTER
    else:
        yield from (_route(case, plan, context), Step("gateway", Mark.UNKNOWN, unasked))
    if plan.has_picker:
        yield Step("endpoint picker", Mark.UNKNOWN, unasked)
    workloads = context.facts.workloads.of(case.target.subject)
    pods = [
        f"{w.subject} has {w.ready} of {w.desired} replicas ready" for w in workloads if not w.runs_picker
    ]
    yield Step(
        "provider" if plan.billed else "engine",
        Mark.UNKNOWN,
        (*(pods or unasked), *_more_of_the_engine(case, context)),
    )


def _proof(generated: Attempt | None, proven: str, unproven: str) -> tuple[Mark, tuple[str, ...]]:
    return (Mark.OK, (proven,)) if generated else (Mark.UNKNOWN, (unproven,))


def _route(case: Case, plan: Plan, context: Context) -> Step:
    facts, target = context.facts, case.target
    reached_inside = any(each.endpoint_class is EndpointClass.SERVICE for each in plan.endpoints)
    if reached_inside and not (plan.no_route or facts.routes.of(target.subject)):
        return Step("route", Mark.UNUSED, ("No HTTPRoute of its own is in sight",))
    if plan.no_route:
        return Step("route", Mark.UNKNOWN, (plan.no_route,))
    if not facts.sees(HTTP_ROUTES, target.subject.namespace):
        return Step("route", Mark.UNKNOWN, ("HTTPRoutes cannot be read",))
    named = (facts.routes.get(subject) for subject in target.uses)
    routes = {route.subject.name for route in (*facts.routes.of(target.subject), *named) if route}
    return Step(
        "route", Mark.OK, (f"A Gateway accepts the HTTPRoute {printable_name(some(sorted(routes)))}",)
    )


def replicas_of(case: Case) -> list[ReplicaCheck]:
    """Behind auth, a round asks an engine itself."""
    last = case.record.route.last
    asked = [checks.latest for _, checks in sorted(case.record.replicas.items())]
    return asked or list(last.engines if last else ())


def _engine(case: Case, generated: Attempt | None) -> Step:
    checks = replicas_of(case)
    seen = tuple(
        f"From here, {check.name} is out of reach"
        if check.attempt.unanswered and not check.attempt.failed
        else f"Asked directly, {check.name}{' (prefill)' * check.is_prefill} {check.detail}"
        for check in checks
    )
    if generated:
        took = span(generated.first_token or 0)
        seen = (f"It generated for the model {printable_name(generated.model)} after {took}", *seen)
    elif case.record.says_ready:
        return Step(
            "engine", Mark.UNKNOWN, ("It says that it is ready. A predictive model is asked no more", *seen)
        )
    # A pod that is out of our reach says nothing against what came through the route.
    works = (generated or checks) and all(
        c.attempt.generated or (generated and not c.attempt.failed) for c in checks
    )
    return Step("engine", Mark.OK if works else Mark.UNKNOWN, seen or ("It gave no output",))


def _more_of_the_engine(case: Case, context: Context) -> Iterator[str]:
    record = case.record
    if any(workload.is_short for workload in context.facts.workloads.of(case.target.subject)):
        with suppress(NotYet):
            yield from filter(None, [cause_in_pods(case.target, context).cause])
    for source, answers in sorted(record.output.by_source.items()):
        if answers.latest not in (None, Text.UNCLEAR):
            who = f"pod {source}" if source else "it"
            yield f"Asked for {TEXT_TOKENS} tokens, {who} {answers.latest}"
    for engine, (answered, *errors) in record.traffic.latest.items():
        if max(errors):
            who = f"pod {engine.pod}" if engine.pod else "its engine"
            requests = count(int(answered), "request")
            yield f"Since it started, {who} has failed {max(errors):,.0f} of {requests}"
    for restart in record.restarts.within_the_hour(context.now):
        yield f"{elapsed(context.now - restart.at)} ago, pod {restart.pod} {restart.how or 'restarted'}"


def _told(attempt: Attempt) -> str:
    endpoint = attempt.endpoint
    if not endpoint:
        return f"It {attempt.detail}"
    how = (
        f"adapter {printable_name(attempt.model)}"
        if endpoint.endpoint_class is EndpointClass.ADAPTER
        else endpoint.endpoint_class
    )
    return f"{'/v1/models' if attempt.task is Task.MODELS else f'By {how}, it'} {attempt.detail}"
