"""A thousand targets fail at once, and the API server is spared."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from llm_health.report.events import WRITES_PER_SECOND
from tests.rig import objects, wait_for

NAMESPACES = [f"team-{number}" for number in range(4)]
TARGETS = 1000
INTERVAL = 30


@pytest.mark.slow
def test_events_are_paced_and_evidence_is_read_by_namespace(private_cluster, start_server, start_operator):
    cluster = private_cluster()
    cluster.apply(*map(objects.namespace, NAMESPACES))
    services = [objects.llm_service(NAMESPACES[n % len(NAMESPACES)], f"m-{n}") for n in range(TARGETS)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, [*services, *map(objects.http_route, services)]))
    gateway, engine = start_server(record=False), start_server(record=False)
    gateway.when().reply(503, "no healthy upstream")
    began = time.monotonic()
    probe = {"interval": f"{INTERVAL}s", "timeout": "20s"}
    operator = start_operator(cluster, gateway=gateway, engine=engine, probe=probe, quick=False)

    # Scraping a thousand targets ten times a second would starve the operator.
    def down():
        return len({line["subject"]["name"] for line in operator.logs(serving="down")})

    # On a busy machine it takes minutes: a probe that a stall of ours has delayed does not count.
    wait_for(down, 600, equals=TARGETS)
    wait_for(lambda: cluster.events(objects.gateway(), "GatewayDown"), 60)

    def writes():
        return sum(request.writes and request.resource == "events" for request in operator.api_requests())

    # The bounds grow with the time that has passed, so a slow machine cannot break them.
    counting = time.monotonic()
    before = writes()
    assert before < TARGETS, "the Gateway's Event waited for all its symptoms"
    wait_for(lambda: writes() >= min(TARGETS, before + 100), 120)
    assert writes() - before <= WRITES_PER_SECOND * (time.monotonic() - counting) + 1

    requests = operator.api_requests()
    rounds = (time.monotonic() - began) / INTERVAL + 1
    reads = Counter(
        (each.resource, each.namespace, each.name) for each in requests if each.verb in ("get", "list")
    )
    pods = {namespace: count for (resource, namespace, _), count in reads.items() if resource == "pods"}
    assert set(pods) == set(NAMESPACES)
    assert max(pods.values()) <= 2 * rounds
    # A Service is read before it is asked directly, since its tenant chooses where it leads.
    assert max(count for (resource, *_), count in reads.items() if resource == "services") <= 2
    assert len([key for key in reads if key[0] != "services"]) < 60, reads
