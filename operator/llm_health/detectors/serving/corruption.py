"""Engines that answer every request, and write nothing of use."""

from llm_health.detectors.causes.commands import next_step, pod_logs
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.model.findings import Explanation, Layer, Reason, Severity
from llm_health.model.probing import CORRUPT, Text
from llm_health.model.steps import Step
from llm_health.state.output_record import ROUTE, Answers
from llm_health.text import sentences, some

_CAUSE = "Requests still get status 200. The likely causes are NaN values from bad weights, a kernel or a GPU"
_STALL = "Its decoding hangs, or its cache is so full that it puts requests aside"
_HANDOVER = (
    "Its decode pods write normal text when asked directly, so look at the handover from the prefill pods"
)
_NEVER_SANE = "It has never written normal text"
_TURN_OFF = 'If it is a test model, annotate it with llm-health/output-check: "false"'


def corrupt(probed: Probed) -> dict[str, Answers]:
    """By pod or, where no pod shows it, the route."""
    output = probed.case.record.output
    route = output.by_source.get(ROUTE)
    if not probed.case.target.options.output_check:
        return {}
    return output.corrupt_pods or ({ROUTE: route} if route and route.since else {})


def awaits_its_pods(probed: Probed) -> bool:
    """An Event's note is written once, and it should name the pod."""
    route, context = corrupt(probed).get(ROUTE), probed.context
    if (
        not (route and route.since and probed.plan.replicas > 1 and context.settings.probe.replicas)
        or context.once
    ):
        return False
    replicas = probed.case.record.replicas
    unasked = (
        pod
        for pod in probed.case.record.decode_pods
        if pod.name not in replicas or replicas[pod.name].latest.at < route.since
    )
    return any(unasked) and context.now - route.since < 2 * context.settings.probe.interval


def none_writes_sense(probed: Probed) -> bool:
    """It did before. A model that never did may be meant for tests."""
    found, record = corrupt(probed), probed.case.record
    covered = ROUTE in found or found.keys() >= {pod.name for pod in record.decode_pods}
    # An engine whose cache is full may put our request aside too.
    lasting = all(
        each.is_total and each.latest in CORRUPT and each.latest is not Text.STALLED
        for each in found.values()
    )
    return (
        bool(found) and record.output.wrote_sense and covered and lasting and not probed.route.all_fail.open
    )


def corruption(probed: Probed) -> Said:
    found, record, target = corrupt(probed), probed.case.record, probed.case.target
    first = min(found.values(), key=lambda each: each.since or 0)
    decode = [pod.name for pod in record.decode_pods]
    sane = [
        name
        for name in decode
        if (each := record.output.by_source.get(name)) and each.latest is Text.SANE and not each.since
    ]
    # With one engine, all that comes through the route is its own.
    pods = (decode if probed.plan.replicas == 1 else []) if ROUTE in found else list(found)
    who = f"{'Pod' if len(pods) == 1 else 'Each of the pods'} {some(pods)}" if pods else "It"
    brief = f"{who} {first.flaw}"
    beside = f", while normal text comes from {some(sane)}" * bool(pods and sane)
    by_handover = not pods and sane == decode and any(pod.role == "prefill" for pod in record.pods)
    is_new = not record.output.wrote_sense
    likely = _STALL if first.flaw is Text.STALLED else _CAUSE
    cause = sentences(_HANDOVER if by_handover else likely, _NEVER_SANE * is_new)
    logs = pod_logs(target, pods[0]) if pods else next_step(Layer.ENGINE, target)
    why = Explanation(
        Layer.ENGINE, brief + beside, cause, Step(_TURN_OFF * is_new, logs.command), brief, pods=tuple(pods)
    )
    severity = Severity.CRITICAL if none_writes_sense(probed) else Severity.WARNING
    return Said(Reason.OUTPUT_CORRUPT, first.since or 0, why, severity)
