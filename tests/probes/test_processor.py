"""External models behind the payload processor, with the replies that the real one gave."""

import pytest

from llm_health.schedule.pace import Job
from tests.detectors.world import DAY, MINUTE
from tests.rig import GENERATION, crds, objects, recorded

OK, DOWN = ("ok",), ("down", "critical RouteError")


@pytest.fixture
def billed(watch, gateway, tmp_path):
    """A legacy model, which is asked with a key."""
    (key := tmp_path / "key").write_text("sk-oai-0123456789")
    credentials = [{"hosts": ["*"], "namespaces": ["*"], "tokenFile": key}]

    def start(provider="openai", migrated=False):
        legacy = objects.legacy_model("llm", "chat", provider=provider)
        bodies = objects.migrated(legacy) if migrated else [legacy]
        bodies.append(objects.http_route(bodies[-1]))
        options = {"credentials": credentials, "tokensOverHTTP": True, "external": {"allowBilled": True}}
        watched = watch([objects.payload_processor(objects.gateway())], {"*": gateway}, **options)
        watched.world.remove_crds(*[crds.MODELS, crds.PROVIDERS] * (not migrated))
        watched.world.apply(*bodies)
        watched.job, watched.kind = Job.BILLED, "ExternalModel"
        return watched

    return start


def test_an_anthropic_model_is_asked_for_chat_where_the_processor_takes_nothing_else(billed, gateway):
    refusal = gateway.when(suffix="/v1/messages").reply(*recorded.CHAT_ONLY)
    watched = billed("anthropic")
    assert (watched.rounds(), refusal.hits) == (OK, 1)

    gateway.when().reply(*recorded.ANTHROPIC_BAD_KEY)
    assert watched.rounds() == ("down", "critical ProviderUnavailable")


@pytest.mark.parametrize("reply", [recorded.CHAT_ONLY, recorded.OTHER_NAME])
def test_a_processor_that_takes_no_form_of_ours_shows_no_outage(billed, gateway, reply):
    gateway.when().reply(*reply)
    assert billed("anthropic").rounds() == ("unknown", "info ProbeUnsupported")


@pytest.mark.parametrize(("migrated", "label"), [(False, "bbr-managed=true"), (True, "ipp-managed=true")])
def test_missing_credentials_name_the_secret_and_its_label(billed, gateway, migrated, label):
    gateway.when().reply(*recorded.NO_SECRET)
    watched = billed(migrated=migrated)
    assert watched.rounds() == DOWN
    said = watched.finding.message
    assert "The Secret chat-key must exist" in said
    assert said.partition("have the label ")[2].split()[0].strip(".").endswith(label)
    assert said.endswith("kubectl get secret -n llm chat-key --show-labels")
    # A provider's Secret serves all of its models, so only the provider pages.
    assert getattr(watched.finding.caused_by, "kind", None) == ("ExternalProvider" if migrated else None)


@pytest.mark.parametrize(
    ("status", "message", "layer"),
    [
        (404, "Invalid URL (POST /llm/chat/v1/chat/completions)", "gateway"),
        (401, "Incorrect API key provided: sk-oai-0***6789", "gateway"),
        (401, "x-api-key header is required", "gateway"),
        (404, "Not found", "unknown"),
    ],
)
def test_no_provider_is_blamed_for_a_request_that_the_processor_never_saw(
    billed, gateway, status, message, layer
):
    gateway.when().reply(status, {"error": {"message": message}})
    watched = billed()
    assert (watched.rounds(), watched.finding.layer) == (DOWN, layer)
    assert "payload processor" in watched.finding.message
    assert "sk-oai" not in watched.finding.message


@pytest.mark.parametrize(
    ("picker", "processor", "said"),
    [
        (True, False, "The endpoint picker is at fault"),
        (False, True, "The payload processor is at fault"),
        (False, False, "The payload processor is at fault"),
        (True, True, "It is the endpoint picker or the payload processor"),
    ],
)
def test_an_error_that_both_could_have_written(watch, gateway, engine, picker, processor, said):
    gateway.when(suffix=GENERATION).reply(500, "inference error: Internal - cannot marshal the body")
    bodies = objects.llm_stack("llm", "chat", scheduler=picker, age=DAY)
    bodies += [objects.payload_processor(objects.gateway())] * processor
    watched = watch(bodies, {"*.svc": engine, "*": gateway})
    assert watched.rounds() == DOWN
    assert said in watched.finding.message


def test_a_keyless_request_that_auth_used_to_refuse_cannot_hang_at_the_provider(watch, gateway):
    model = objects.external_model("llm", "chat")
    bodies = [objects.external_provider("llm", "chat"), model, objects.http_route(model)]
    watched, auth = watch(bodies, {"*": gateway}, timeout="300ms"), gateway.when().reply(401)
    watched.kind = "ExternalModel"
    assert watched.rounds(1) == ("unknown",)
    auth.hang()
    assert (watched.rounds(3), watched.finding.layer) == (("down", "critical RouteTimeout"), "gateway")


def test_a_providers_hang_is_not_the_gateways_for_following_one_of_its_faults(billed, gateway):
    watched, fault = billed(), gateway.when().reply(*recorded.PROCESSOR_DEAD)
    assert (watched.rounds(), watched.finding.layer) == (DOWN, "gateway")
    fault.reply(*recorded.UNREACHED)
    assert (watched.rounds(), watched.finding.layer) == (DOWN, "unknown")


@pytest.fixture
def old_release(world):
    world.remove_crds(crds.MODELS, crds.PROVIDERS)
    world.apply(objects.controller_deployment("opendatahub", "maas-controller"))
    return world


def test_a_route_that_is_deleted_is_missed_at_once_however_young_its_model(old_release):
    world, legacy = old_release, objects.legacy_model("llm", "chat")
    world.apply(legacy, route := objects.http_route(legacy), age=0)
    world.delete(route)
    assert world.verdict("chat").serving == "unknown"
    world.probe_without_a_route("chat")
    finding = world.finding("RouteMissing")
    assert finding.severity == "critical"
    assert "Deployment opendatahub/maas-controller writes its route" in finding.message


def test_a_route_that_is_never_written_is_a_ticket_for_its_controller(old_release):
    world = old_release
    world.apply(objects.controller_deployment("opendatahub", "maas-controller", ready=0, age=DAY))
    world.apply(objects.legacy_model("llm", "chat"), age=0)
    assert world.verdict("chat").serving == "starting"
    world.wait(MINUTE)
    world.probe_without_a_route("chat")
    assert (world.verdict("chat").serving, world.pages()) == ("down", [])
    world.wait(3 * MINUTE)
    assert world.finding("ReconcileFailing").caused_by == world.finding("ControllerDown").subject


def test_models_of_one_name_in_two_namespaces_are_told_of_each_other(world):
    for namespace in ("blue", "green"):
        model = objects.external_model(namespace, "chat")
        world.apply(objects.external_provider(namespace, "chat"), objects.http_route(model), model)
    told = {
        f.subject.namespace: f.message for f in world.evaluator.findings() if f.reason == "ModelNameConflict"
    }
    assert ("green/chat" in told["blue"], "blue/chat" in told["green"]) == (True, True)

    model["spec"]["modelName"] = "green-chat"
    world.apply(model)
    world.wait(MINUTE)
    assert world.reasons() == []


def test_a_closed_account_is_no_refusal_of_our_form(billed, gateway):
    gateway.when().reply(400, {"error": {"message": "This organization has been disabled"}})
    assert billed().rounds() == DOWN


def test_a_refusal_of_our_form_ends_the_fault_before_it(billed, gateway):
    watched, fault = billed(), gateway.when().reply(*recorded.NO_SECRET)
    assert watched.rounds() == DOWN
    fault.reply(*recorded.OTHER_NAME)
    assert watched.rounds() == ("unknown", "info ProbeUnsupported")
