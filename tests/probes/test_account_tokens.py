"""The life of a probe account's token, on the real API server and a given clock."""

import asyncio
import base64
import json
from types import SimpleNamespace

from llm_health.cluster import tokens
from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection
from llm_health.settings import Probe


def test_a_token_is_shared_renewed_and_never_used_past_its_end(cluster, namespace, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(tokens, "time", clock)
    metadata = {"name": "llm-health-probe", "namespace": namespace}
    account = cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    kubeconfig = cluster.kubeconfig_for()

    async def live(accounts):
        [first] = set(await asyncio.gather(*(accounts.get(namespace) for _ in range(5))))
        claims = json.loads(base64.urlsafe_b64decode(first.split(".")[1] + "=="))
        assert claims["aud"] == ["gateway.example.com"]

        clock.now += 0.8 * tokens.LIFETIME
        assert await accounts.get(namespace) == first
        async with asyncio.timeout(30):
            while (second := await accounts.get(namespace)) == first:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

        # As with a probe.interval that is longer than a token's life.
        clock.now += tokens.LIFETIME
        assert await accounts.get(namespace) not in (None, first, second)

        cluster.delete(account)
        clock.now += tokens.LIFETIME
        assert await accounts.get(namespace) is None

    async def main():
        api = Api(await Connection.open(kubeconfig, None), timeout=60)
        try:
            await live(tokens.AccountTokens(api, Probe(audience="gateway.example.com")))
        finally:
            await api.close()

    asyncio.run(main())
