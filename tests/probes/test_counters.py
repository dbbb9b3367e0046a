"""Users' requests that fail, by the engines' own counters."""

from collections import Counter

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from llm_health.probes.counters import read_counters
from llm_health.probes.load import compare, read_ranks
from tests.probes.test_replicas import HISTOGRAMS, OK, busy, show_metrics, stack, start
from tests.rig import GENERATION, objects
from tests.rig.replies import request_counters

__all__ = ["start"]
FAILING = ("degraded", "warning RequestsFailing")


def sglang(succeeded, failed):
    series = 'sglang:http_responses_total{{endpoint="/v1/completions",method="POST",status_code="{}"}} {}.0\n'
    return series.format(200, succeeded) + series.format(400, 999) + series.format(503, failed)


def broken_streams(succeeded, failed):
    errors = (
        f'vllm:request_success_total{{engine="0",finished_reason="error",model_name="chat"}} {failed}.0\n'
    )
    return request_counters(succeeded + failed) + errors


def losing(read):
    return request_counters(71 * read, 30 * read)


def rounds(watched, count):
    return watched.rounds(count, counters=True)


@pytest.mark.parametrize("page", [request_counters, sglang, broken_streams])
def test_the_share_is_that_of_users_alone(start, engine, page):
    # One success in each interval is our probe.
    show_metrics(engine, lambda read: page(71 * read, 30 * read))
    watched = start(stack(1))
    assert rounds(watched, 3) == FAILING
    assert "30% of users' requests failed in the last 60s: 60 of 200" in watched.finding.message
    assert not watched.finding.pages


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(lambda read: request_counters(970 * read, 30 * read), id="3%"),
        pytest.param(lambda read: request_counters(50 * read, 0, 500 * read), id="invalid requests"),
        pytest.param(lambda read: request_counters(50 * read, 9000), id="from before we started"),
        pytest.param(lambda read: request_counters(5 * read, min(read, 5)), id="four failures"),
        pytest.param(lambda read: request_counters(read, read), id="too few requests"),
        pytest.param(lambda read: request_counters(*(9000, 0) if read < 4 else (read, 90)), id="a reset"),
        pytest.param(lambda read: losing(read).replace("POST", "GET"), id="not generation"),
        pytest.param(
            lambda read: request_counters(50 * read, 900 * (read not in (3, 4))), id="a series is lost"
        ),
        pytest.param(lambda read: request_counters(50 * read, 900 * (read > 1)), id="the first lacks one"),
        pytest.param(lambda read: request_counters(50 * read, 900) * (read % 2), id="a page is empty"),
        pytest.param(lambda read: losing(read).replace(".0", "e999"), id="not numbers"),
        pytest.param(lambda read: request_counters(*(900, 50) if read % 2 else (read,)), id="two processes"),
        pytest.param(
            lambda read: request_counters(50 * read, 900 * (read != 3)) * (read != 2),
            id="no page, then part of one",
        ),
        pytest.param(lambda read: losing(read) * 1000, id="too many counters"),
        pytest.param(lambda read: losing(read) + HISTOGRAMS * 4, id="a huge page"),
    ],
)
def test_what_is_no_failure(start, engine, page):
    show_metrics(engine, page)
    watched = start(stack(1))
    assert {rounds(watched, 1) for _ in range(7)} == {OK}


@pytest.mark.parametrize("last_good", [1, 2])
def test_a_pods_first_failures_are_found_by_the_third_reading(start, engine, last_good):
    show_metrics(engine, lambda read: request_counters(71 * read, 30 * max(0, read - last_good)))
    assert rounds(start(stack(1)), 3) == FAILING


def test_a_page_that_never_ends_is_no_data(start, engine):
    engine.when(suffix="/metrics").hang_after_headers()
    watched = start(stack(1))
    assert (rounds(watched, 2), watched.world.case("chat").record.traffic.total) == (OK, None)


def test_our_own_failures_are_not_those_of_users(start, gateway, engine):
    failing = gateway.when(suffix=GENERATION, where=lambda _: len(gateway.requests) % 2).reply(500)
    show_metrics(engine, lambda read: request_counters(50 * read, failing.hits))
    watched = start(stack(1))
    rounds(watched, 12)
    assert failing.hits >= 5
    assert watched.world.case("chat").record.traffic.total.failed == 0


def test_it_names_the_pod_if_only_one_fails_and_ends_with_its_failures(start, engine):
    counts = Counter(failing=30)

    def page(read):
        counts["failed"] += counts["failing"]
        return request_counters(70 * read, counts["failed"])

    show_metrics(engine, lambda read: request_counters(100 * read))
    show_metrics(engine, page, host="192.0.2.2")
    watched = start(stack(2))
    assert rounds(watched, 3) == FAILING
    assert "Nearly all of them were on pod chat-kserve-2." in watched.finding.message
    assert watched.finding.command[4] == "chat-kserve-2"
    counts["failing"] = 0
    assert rounds(watched, 7) == OK


def test_a_restart_is_the_second_source_that_makes_it_page(start, engine):
    show_metrics(engine, losing)
    *_, deployment, _, pod = bodies = stack(1)
    watched = start(bodies)
    assert rounds(watched, 3) == FAILING
    watched.world.apply(objects.set_ready(objects.restart(pod)), objects.with_ready(deployment, 0))
    watched.world.apply(objects.with_ready(deployment, 1))
    assert (rounds(watched, 3), watched.finding.pages) == (FAILING, True)
    assert "An engine has restarted too." in watched.finding.message
    watched.world.wait(3600, step=600)
    assert (rounds(watched, 12), watched.finding.pages) == (FAILING, False)


def test_counters_that_stay_low_are_the_new_base_and_the_pods_are_listed_once(start, engine):
    show_metrics(engine, lambda read: losing(900 if read == 1 else read))
    watched = start(stack(1))
    assert (rounds(watched, 7), watched.pod_reads, rounds(watched, 1)) == (OK, 2, FAILING)


def test_counters_that_keep_falling_have_the_pods_listed_once(start, engine):
    show_metrics(engine, lambda read: request_counters(900 if read % 2 else read))
    watched = start(stack(1))
    assert (rounds(watched, 10), watched.pod_reads) == (OK, 2)


def test_it_ends_with_the_pod_that_failed(start, engine):
    show_metrics(engine, losing, host="192.0.2.1")
    _, deployment, _, pod = bodies = stack(1)
    watched = start(bodies)
    assert rounds(watched, 5) == FAILING
    watched.world.delete(pod)
    watched.world.apply(objects.pod(deployment, 7), deployment)
    assert rounds(watched, 2) == OK


def test_a_prefill_pod_is_not_counted(start, engine):
    prefill = objects.workload_deployment("llm", "chat", component="workload-prefill")
    assert rounds(start([*stack(1), prefill, objects.pod(prefill, 9)]), 2) == OK
    assert {each.host for each in engine.seen(suffix="/metrics")} == {"192.0.2.1:8000"}


@pytest.mark.parametrize("series", ["vllm:request_queue_time_seconds", "sglang:queue_time_seconds"])
def test_a_busy_engine_gives_its_queue_time(series):
    pages = (f"{busy(read)}{series}_sum {90 * read}.0\n{series}_count {2 * read}.0\n" for read in (1, 2))
    load = compare(*(read_ranks(f"\n{page}".encode()) for page in pages), shed=False)
    assert load.detail.endswith("Its last requests spent 45s in the queue, on average")


@seed(1)
@given(st.integers(1, 10**12), st.integers(0, 10**12), st.sampled_from(["\n", "\r\n", "\n\n"]), st.binary())
def test_no_other_line_changes_the_count(succeeded, failed, line_end, noise):
    page = noise + b"\n" + request_counters(succeeded, failed, 7).replace("\n", line_end).encode() + noise
    assert read_counters(page) == (succeeded + failed, failed, 0)
