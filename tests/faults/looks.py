"""What the fault tests look at."""

from tests.rig import crds, wait_for

# For whatever follows a back-off, a Lease's term or a restart, on a busy machine.
LONG = 90
BROKEN = {"PresetsCombined": ("CombineBaseError", "failed to merge the presets")}
KINDS = [crds.SERVICES, crds.MODELS, crds.PROVIDERS, crds.LEGACY_MODELS]


def story(cluster, subject):
    """The reason of each Event, with the count of its series."""
    return [(event["reason"], event.get("series", {}).get("count", 1)) for event in cluster.events(subject)]


def reasons(cluster, subject):
    return [event["reason"] for event in cluster.events(subject)]


def states(operator, which="serving"):
    samples = operator.metrics().samples(f"llmhealth_{which}_state", kind="LLMInferenceService")
    return {sample.labels["name"]: sample.labels["state"] for sample in samples}


def watches_up(operator):
    return {sample.value for sample in operator.metrics().samples("llmhealth_watch_up")}


def leads(operator):
    return operator.metrics().value("llmhealth_leader") == 1


def ever_found(operator):
    """Each (name, reason) in the log, which misses no passing finding."""
    lines = operator.logs(message="verdict")
    return {(line["subject"]["name"], found["reason"]) for line in lines for found in line["findings"]}


def wait_for_more_probes(operator, name, rounds=3, **labels):
    before = operator.metrics().probes(name, **labels)
    wait_for(lambda: operator.metrics().probes(name, **labels) >= before + rounds, LONG)
