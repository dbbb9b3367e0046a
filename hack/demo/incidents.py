"""Each incident: what is done to the cluster, and what the operator must then say."""

from dataclasses import dataclass

from hack.demo import cast
from hack.show import await_event, event_message, expect, heading, say
from tests.rig import GENERATION, Cluster, Gateway, Operator, crds, objects
from tests.rig.cluster import RELEASE
from tests.rig.rules import Rule

NEW_CRDS = (crds.MODELS, crds.PROVIDERS)
BURST = 61


@dataclass
class Stage:
    cluster: Cluster
    operator: Operator
    gateway: Gateway
    engine: Gateway

    def shows(self, subject: dict, reason: str, *words: str, filed_under: dict | None = None) -> None:
        """Wait for an Event with those words, and print it."""
        event = await_event(self.cluster, filed_under or subject, reason, *words)
        path = "/".join(filter(None, map(subject["metadata"].get, ("namespace", "name"))))
        say()
        say(f"{event['type']} {reason} {path}", "yellow" if event["type"] == "Warning" else "green")
        event_message(event, indent=4)


def quiet_controller(stage: Stage) -> None:
    heading("Incident 1 of 5: a quiet controller")
    say(f"A controller writes {BURST} status updates in a burst, then falls silent. That is healthy.")
    services = [stack[0] for stacks in cast.HEALTHY.values() for stack in stacks]
    for number in range(BURST):
        stage.cluster.patch_status(services[number % len(services)], {"annotations": {"pass": str(number)}})
    say("The right answer is no warning, which is checked at the end.")


def crds_missing(stage: Stage) -> None:
    heading("Incident 2 of 5: missing CRDs")
    say("payload-processing is deployed without the two CRDs that it needs, and exits again and again.")
    crashing = cast.payload_processing(crashing=True)
    stage.cluster.apply(*crashing)
    for name in NEW_CRDS:
        stage.shows(crds.reference(name), "CRDMissing", "payload-processing exits without it")
    stage.shows(crashing[0], "ControllerDown", "[crd]", "restarts in a loop")

    say()
    say("Someone installs the CRDs, though from an older release, and the controller comes up.")
    stage.cluster.install_crds(*NEW_CRDS, crd_set="own-older")
    stage.cluster.apply(*cast.payload_processing(crashing=False))
    for subject in (*map(crds.reference, NEW_CRDS), crashing[0]):
        await_event(stage.cluster, subject, "Recovered")
    say("All three get a Recovered Event.", "green")


def migration_loop(stage: Stage) -> None:
    heading("Incident 3 of 5: a migration that never ends")
    say("The older CRD refuses what the migration of a legacy ExternalModel writes. No status shows it.")
    stage.cluster.apply(objects.http_route(cast.LEGACY), cast.LEGACY)
    stage.shows(cast.LEGACY, "MigrationStuck", 'spec.auth.type is "apikey"', "simple, sigv4, oauth2")


def terminating_namespace(stage: Stage) -> None:
    heading("Incident 4 of 5: a terminating namespace")
    say("A finalizer holds a service in a deleted namespace, which refuses Events. Ours goes to default.")
    service, *children = cast.HELD
    namespace = objects.namespace(service["metadata"]["namespace"])
    for body in (namespace, service, *children):
        stage.cluster.delete(body)
    stage.shows(service, "NamespaceTerminating", "tenant-a/ipp-route", filed_under=namespace)


def ready_but_silent(stage: Stage) -> list[Rule]:
    """Returns the faults that make up the hung engine."""
    heading("Incident 5 of 5: Ready, but silent")
    say(
        "Two services say Ready=True and answer /v1/models, but their completions hang: llama's in its"
        " engine, granite's in its endpoint picker. From outside they look the same."
    )
    frozen = [
        server.when(model="llama", suffix=GENERATION).hang() for server in (stage.engine, stage.gateway)
    ]
    stage.gateway.when(model="granite", suffix=GENERATION).hang()
    stage.shows(cast.HUNG_ENGINE[0], "RouteTimeout", "[engine]", "says Ready")
    stage.shows(cast.HUNG_PICKER[0], "RouteTimeout", "[endpoint-picker]", "says Ready")
    return frozen


def no_gpu(stage: Stage) -> None:
    heading("And an everyday one: no GPU")
    say("Two new services are not Ready. One is loading, and is left in peace. The other cannot start.")
    stage.cluster.apply(*cast.WITHOUT_GPU)
    stage.shows(cast.WITHOUT_GPU[0], "StartupStalled", "[workload]", "Insufficient nvidia.com/gpu")


def no_false_alarm(stage: Stage) -> None:
    heading("No false alarm")
    for state, stacks in cast.HEALTHY.items():
        for service, *_ in stacks:
            name = service["metadata"]["name"]
            expect(f"the state of {name}", stage.operator.serving(name), state)
            expect(f"the Events of {name}", [event["note"] for event in stage.cluster.events(service)], [])
    for controller in cast.CONTROLLERS:
        expect(f"the Events of {controller['metadata']['name']}", stage.cluster.events(controller), [])
    say("The burst, the silence, and the loading, stopped and idle services raised no Event.", "green")
    writes = (each for each in stage.operator.api_requests() if each.writes and each.namespace != RELEASE)
    expect(
        "what the operator wrote",
        {each.resource for each in writes} - {"selfsubjectaccessreviews"},
        {"events"},
    )
    say("By the audit log, the operator stored nothing but Events outside its own namespace.", "green")
