"""`report`, before a Prometheus that is guarded or absent. tests/monitoring has it before a real one."""

import re

import pytest
from aiohttp import web

from tests.rig import call_cli

TOKEN = "sha256~the-users-token"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((403, "Forbidden"), "answered 403: the token was refused"),
        ((200, "<html>Log in</html>"), "not as Prometheus does"),
        ((422, {"error": f"too many samples for {TOKEN}"}), "refused a query: too many samples"),
        ((200, {"data": {"result": []}}), "has no data from llm-health"),
    ],
)
def test_it_sends_the_token_under_the_given_ca(start_server, authority, tmp_path, reply, words):
    thanos = start_server(certificate=authority.issue("127.0.0.1"))
    thanos.when().reply(*reply)
    (token := tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    command = ("report", "--prometheus", thanos.url, "--token-file", token)

    assert "give its CA with --ca-file" in call_cli(*command).stderr
    assert thanos.requests == []
    result = call_cli(*command, "--ca-file", authority.ca_file)

    assert (result.code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr
    assert TOKEN not in result.stderr
    assert thanos.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


def test_the_tenancy_port_is_told_the_namespace_and_a_partial_answer_is_said_to_be_one(start_server):
    async def thanos(request):
        if request.query.get("namespace") != "ops":
            return web.Response(status=400, text="Bad Request. The request or configuration is malformed.")
        known = "target_info" in request.query["query"] or "leader" in request.query["query"]
        result = [{"metric": {"kind": "InferenceService", "name": "chat"}, "value": [1e9, "1"]}] * known
        return web.json_response({"data": {"result": result}, "warnings": ["receive series: store is down"]})

    (server := start_server()).when().handle(thanos)
    command = ("report", "--prometheus", server.url, "--operator-namespace", "ops")
    assert call_cli(*command, "-o", "json").json["partial"] is True
    assert re.search(r"partial answer.*store is down", " ".join(call_cli(*command).stdout.split()))
