"""A reply that names its own layer wins over elimination."""

import pytest

from llm_health.model.probing import Hints
from llm_health.probes.client import ModelClient
from tests.detectors.world import DAY
from tests.probes.client import route
from tests.rig import GENERATION, objects

EDGE = {"x-envoy-upstream-service-time": "12"}


def error(message, code=""):
    return {"error": {"message": message, "code": code}}


@pytest.mark.parametrize(
    ("reply", "layer"),
    [
        ((429, "inference error: ResourceExhausted - failed to find target endpoint"), "endpoint-picker"),
        ((503, "inference gateway: ServiceUnavailable - no candidate pods"), "endpoint-picker"),
        ((503, "inference error: ServiceUnavailable - request timed out in queue"), "endpoint-picker"),
        ((429, "", {"x-llm-d-request-dropped-reason": "rejected-saturated"}), "endpoint-picker"),
        ((500, "Internal Server Error.\n"), "auth"),
        ((404, "", {"x-ext-auth-reason": "Service not found"}), "auth"),
        ((403, "", {"x-ext-auth-reason": "model_unhealthy"}), "auth"),
        ((403, "", {"x-ext-auth-reason": "internal_error"}), "auth"),
        ((404, "No matching route found. It is likely because the model is not configured"), "gateway"),
        # Without the full stop it is anyone's, and elimination decides.
        ((500, "Internal Server Error"), "endpoint-picker"),
        ((429, "Too Many Requests"), None),
        ((403, "", {"x-ext-auth-reason": "unauthorized"}), None),
    ],
)
def test_behind_a_gateway(watch, gateway, engine, reply, layer):
    gateway.when(suffix=GENERATION).reply(*reply)
    stack = objects.llm_stack("llm", "chat", scheduler=True, age=DAY)
    watched = watch(stack, {"*.svc": engine, "*": gateway}, timeout="2s")
    serving, _ = watched.rounds(3)
    assert (serving, watched.finding.layer if layer else None) == ("down" if layer else "unknown", layer)


def test_an_engine_that_wants_a_key_is_not_said_to_be_out_of_reach(watch, gateway, engine):
    gateway.when().reply(500)
    engine.when().reply(401)
    watched = watch(objects.llm_stack("llm", "chat", age=DAY), {"*.svc": engine, "*": gateway})
    watched.rounds(3)
    assert "or the engine: the workload answered 401 when asked directly" in watched.finding.message


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((429, error("Your account is not active", "billing_not_active")), "ProviderQuotaExhausted"),
        ((400, error("Limit reached", "billing_hard_limit_reached")), "ProviderQuotaExhausted"),
        ((404, error("No such resource", "DeploymentNotFound")), "ModelNotServed"),
        ((403, error("Project does not have access", "model_not_found")), "ModelNotServed"),
        ((400, {"message": "The provided model identifier is invalid."}), "ModelNotServed"),
        ((400, error("API key not valid. Please pass a valid API key.")), "ProviderUnavailable"),
        ((502, "<html>Bad gateway</html>", EDGE), "ProviderUnavailable"),
        ((503, error("The engine is currently busy")), "ProviderUnavailable"),
        ((400, error("Could not finish the message because max_tokens was reached")), None),
    ],
)
def test_from_a_provider(gateway, client, reply, reason):
    gateway.when().reply(*reply)
    billed = ModelClient(client.tools, client.target, client.plan._replace(billed=True), Hints(), pay)
    attempt = client.run(billed.ask(route()))
    assert (attempt.reason, attempt.layer, attempt.generated) == (reason, reason and "provider", not reason)


async def pay():
    return True
