import gzip
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.app.state_format import MAX_BYTES, State, Unusable, decode, encode
from llm_health.detectors.remembered import ControllerMemory, PlatformMemory, TargetMemory
from llm_health.model.budget import Budget
from llm_health.model.dialects import Dialect
from llm_health.model.target import Task
from llm_health.state.restarts import Restart

HOUR = 3600
FORMAT_1 = b"""{"version": 1, "savedAt": 9.5, "trust": 7,
  "platform": {"controllers": [["kserve", "manager", "uid-2", "llmisvc-controller-manager", 8.0]],
               "crds": [["gateways.gateway.networking.k8s.io", null]]},
  "targets": {"uid-1": {"guarded": [1], "worked": ["http://a.example.com"], "verified": ["https://b.example.com"],
                        "token_worked": true, "served": true, "outages": [[1.0, 3.0]], "recurring": true,
                        "losing_since": 2.0, "loses_many": true, "wrote_sense": true,
                        "restarts": [[5.0, "chat-1", "rev", "exited", false]],
                        "billed": [[500000, 6]], "revision": 4,
                        "dialects": [[["", null], ["chat", true, "max_tokens", 1, false, ""]]]}}}"""
MEMORY = TargetMemory(
    guarded=(1,),
    worked=("http://a.example.com",),
    verified=("https://b.example.com",),
    token_worked=True,
    served=True,
    outages=((1, 3),),
    recurring=True,
    losing_since=2,
    loses_many=True,
    wrote_sense=True,
    restarts=(Restart(5, "chat-1", "rev", "exited"),),
    billed=((500000, 6),),
    revision=4,
    dialects=((("", None), Dialect(Task.CHAT)),),
)
CONTROLLER = ControllerMemory("kserve", "manager", "uid-2", "llmisvc-controller-manager", 8)
STATE = State(
    7, PlatformMemory((CONTROLLER,), (("gateways.gateway.networking.k8s.io", None),)), {"uid-1": MEMORY}
)


def test_format_1_opens_whole_and_is_what_we_write():
    assert decode(gzip.compress(FORMAT_1)) == decode(encode(STATE, 9.5)[0]) == (STATE, 9.5)


@given(st.integers(0, len(FORMAT_1)), st.integers(0, 20), st.binary(max_size=4) | st.just(b"null"))
def test_any_damage_is_read_or_refused(at, cut, junk):
    for content in (
        gzip.compress(FORMAT_1[:at] + junk + FORMAT_1[at + cut :]),
        gzip.compress(FORMAT_1)[:at] + junk,
    ):
        try:
            state, _ = decode(content)
        except Unusable as why:
            assert str(why).startswith("it ")
        else:
            assert all(isinstance(memory, TargetMemory) for memory in state.targets.values())


def fleet(chance, size):
    """Each behind auth at KServe's six addresses, and billed all day."""
    day = tuple((500000 + hour, chance.randint(5, 7)) for hour in range(25))
    return {
        str(uuid.UUID(int=chance.getrandbits(128))): MEMORY._replace(
            guarded=tuple(chance.getrandbits(32) for _ in range(6)),
            revision=chance.getrandbits(32),
            billed=day,
        )
        for _ in range(size)
    }


@pytest.mark.parametrize("sprawling", [0, 500])
def test_five_thousand_services_fit_whatever_a_tenant_adds(sprawling):
    chance = random.Random(1)
    usual = fleet(chance, 5000)
    hosts = [tuple(f"http://{chance.randbytes(120).hex()}" for _ in range(40)) for _ in range(sprawling)]
    odd = {f"odd-{number}": TargetMemory(worked=worked) for number, worked in enumerate(hosts)}
    content, left_out = encode(State(targets=usual | odd), 0)
    assert len(content) <= MAX_BYTES
    assert bool(left_out) == bool(sprawling)
    assert usual.items() <= decode(content)[0].targets.items()


def test_no_24_hours_hold_more_billed_requests_than_the_limit():
    budget, sent = Budget(), []
    for now in range(1800, 96 * HOUR, 60):
        if spent := budget.spend(now, 200):
            budget = spent
            sent.append(now)
    assert len(sent) == 800
    assert min(later - earlier for earlier, later in zip(sent, sent[200:], strict=False)) >= 24 * HOUR
