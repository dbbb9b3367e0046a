"""What an error in a controller's log amounts to."""

import re
from typing import NamedTuple

from llm_health.kinds.errors import NO_SUCH_KIND
from llm_health.model.findings import Layer, Reason

INSTALL_THE_CRD = "Install the CRD from the release that ships it, then restart the controller"
DEAD_WEBHOOK = re.compile(r'failed calling webhook "([-\w.]+)"')
# What differs between two reports of one cause: ports, addresses, times, IDs and generated names.
_PARTICULARS = re.compile(r"\b[a-zA-Z_]*+\d\w*")


class Cause(NamedTuple):
    # Searched for in "controller: error". What it matches tells one cause from another.
    pattern: str
    reason: Reason
    layer: Layer = Layer.CONTROLLER
    advice: str = ""


_CAUSES = (
    Cause(r"because it is being terminated", Reason.NAMESPACE_TERMINATING),
    Cause(NO_SUCH_KIND.pattern, Reason.RECONCILE_FAILING, Layer.CRD, INSTALL_THE_CRD),
    Cause(rf"{DEAD_WEBHOOK.pattern}|conversion webhook", Reason.RECONCILE_FAILING, Layer.WEBHOOK),
    Cause(
        r"^\S*migration\S*: .* is invalid.*",
        Reason.MIGRATION_STUCK,
        Layer.CRD,
        "The installed CRD refuses what the migration writes. If that value is the legacy object's own,"
        " fix the object; if not, upgrade the CRD to the release of the controller",
    ),
    Cause(r"^\S*migration\S*: .*", Reason.MIGRATION_STUCK),
    Cause(
        r"(?i)remov\w+ (the )?finalizer|finaliz(e|ing|ation)\b",
        Reason.DELETION_STUCK,
        advice="Its finalizer holds the deletion until this is mended",
    ),
    Cause(
        r"(?i)\b(LLMInferenceServiceConfig|ExternalProvider|Gateway|HTTPRoute|InferencePool|ServiceAccount)s?\b"
        r".*not (found|exist)",
        Reason.REFERENCE_MISSING,
        advice="Create it, or correct the name in the spec",
    ),
    Cause(r".*", Reason.RECONCILE_FAILING),
)


def classify(controller: str, error: str) -> tuple[Cause, str]:
    """The cause, and a text that is the same for every report of it."""
    matches = ((cause, re.search(cause.pattern, f"{controller}: {error}")) for cause in _CAUSES)
    return next((cause, without_particulars(match[0])) for cause, match in matches if match)


def without_particulars(error: str) -> str:
    return _PARTICULARS.sub("#", error)
