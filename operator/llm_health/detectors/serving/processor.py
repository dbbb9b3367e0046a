"""What to say of a request that the payload processor refused, or never saw."""

from llm_health.detectors.causes.carriers import carriers
from llm_health.detectors.causes.commands import diagnose_log
from llm_health.detectors.context import Context
from llm_health.model.findings import Explanation, Layer
from llm_health.model.probing import Attempt, Hop
from llm_health.model.resources import EXTERNAL_MODELS
from llm_health.model.signatures import Sign
from llm_health.model.steps import NO_STEP, kubectl
from llm_health.model.target import Target
from llm_health.text import printable_name, some

PROCESSOR = Hop("the payload processor", Layer.GATEWAY)
LIST_FILTERS = kubectl("get envoyfilters -A")
_LABEL, _OLD_LABEL = "inference.llm-d.ai/ipp-managed=true", "inference.networking.k8s.io/bbr-managed=true"


def processor_before(failure: Attempt, context: Context) -> Hop | None:
    """None if we see none."""
    gateway = failure.endpoint.gateway if failure.endpoint else None
    deployment = next(carriers(gateway, context), None)
    return deployment and PROCESSOR._replace(step=diagnose_log(deployment.subject))


def blame_processor(failure: Attempt, target: Target, context: Context) -> Explanation | None:
    if failure.sign is Sign.NO_PROVIDER_KEY:
        return _lacks_key(target, context)
    if failure.sign is Sign.NOT_PROCESSED:
        cause = (
            "The payload processor did not prepare that request. It is missing from the Gateway's filter"
            " chain, or does not know this model. The provider may have got your clients' keys,"
            " and the probe's"
        )
        return Explanation(Layer.GATEWAY, cause=cause, step=LIST_FILTERS)
    return None


def _lacks_key(target: Target, context: Context) -> Explanation:
    """We may read no Secret, so we can only say what it must be like."""
    providers = filter(None, (context.facts.targets.get(each.subject) for each in target.references))
    secrets = list(dict.fromkeys(name for each in (target, *providers) for name in each.secrets))
    is_old = context.facts.missing(EXTERNAL_MODELS)
    label = _OLD_LABEL if is_old else f"{_LABEL} (for older processors, {_OLD_LABEL})"
    cause = (
        f"The payload processor has no key for its provider. The Secret {printable_name(some(secrets))} must"
        f" exist, hold the key api-key, and have the label {label}"
    )
    step = (
        kubectl("get secret -n {} {} --show-labels", target.subject.namespace, secrets[0])
        if secrets
        else NO_STEP
    )
    return Explanation(Layer.GATEWAY, cause=cause, step=step)
