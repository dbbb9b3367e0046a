"""Users' requests that fail, by the engines' own counters."""

from llm_health.detectors.causes.commands import next_step, pod_logs
from llm_health.detectors.serving import failures
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.model.findings import Explanation, Layer, Reason
from llm_health.state.traffic import WINDOW
from llm_health.text import sentences, some, span

_ALONE = (
    "Short probes pass, so the fault may depend on the request."
    " In older vLLM, one client's bad requests can also cause this"
)


def users_fail(probed: Probed) -> bool:
    """Unless probes have placed a loss before the engine, which no counter of its own would show."""
    if not probed.case.record.traffic.since:
        return False
    return not failures.is_flaky(probed) or failures.flakiness(probed).why.layer in (
        Layer.ENGINE,
        Layer.UNKNOWN,
    )


def second_source(probed: Probed) -> str:
    """What else shows that the fault is not a client's. One failed probe may be chance."""
    record = probed.case.record
    sources = {
        "Probes fail too": probed.route.flaky or record.failing_replicas,
        "An engine has restarted too": record.restarts.within_the_hour(probed.context.now),
    }
    return next((words for words, agrees in sources.items() if agrees), "")


def pages(probed: Probed) -> bool:
    """The second source may come and go while users go on losing requests."""
    traffic, now = probed.case.record.traffic, probed.context.now
    if traffic.many and second_source(probed):
        traffic.confirmed_until = now + WINDOW * probed.context.settings.probe.interval
    return traffic.many and now < traffic.confirmed_until


def users_failures(probed: Probed) -> Said:
    record, target = probed.case.record, probed.case.target
    traffic, share, failing = record.traffic, record.traffic.share, record.traffic.failing_pods
    assert traffic.since
    only = f"Nearly all of them were on pod {some(failing)}" * bool(failing)
    symptom = (
        f"By its engines' own count, {share.rate:.0%} of users' requests failed"
        f" in the last {span(traffic.span)}: {share.failed:,.0f} of {share.sent:,.0f}"
    )
    pods = failing or [pod.name for pod in record.decode_pods]
    step = pod_logs(target, pods[0]) if pods else next_step(Layer.ENGINE, target)
    brief = sentences("Its engines fail users' requests", only)
    why = Explanation(
        Layer.ENGINE, sentences(symptom, only), second_source(probed) or _ALONE, step, brief, pods=tuple(pods)
    )
    return Said(Reason.REQUESTS_FAILING, traffic.since, why)
