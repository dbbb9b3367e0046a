"""Tells a busy engine from a hung or a sleeping one, by two readings of its metrics. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from llm_health.model.probing import Load, ReplicaState
from llm_health.text import count, span

_SERIES = {
    # The first counts embeddings too. SGLang counts its generated tokens only when a request ends.
    b"vllm:iteration_tokens_total_count": "progress",
    b"vllm:generation_tokens_total": "progress",
    b"vllm:prompt_tokens_total": "progress",
    b"sglang:realtime_tokens_total": "progress",
    b"sglang:generation_tokens_total": "progress",
    b"vllm:num_requests_running": "running",
    b"sglang:num_running_reqs": "running",
    b"vllm:num_requests_waiting": "waiting",
    b"sglang:num_queue_reqs": "waiting",
    b"vllm:kv_cache_usage_perc": "cache",
    b"sglang:token_usage": "cache",
    b"vllm:engine_sleep_state": "asleep",
    # Of the requests that have ended.
    b"vllm:request_queue_time_seconds_sum": "seconds waited",
    b"sglang:queue_time_seconds_sum": "seconds waited",
    b"vllm:request_queue_time_seconds_count": "have waited",
    b"sglang:queue_time_seconds_count": "have waited",
}


def series_pattern(names: Iterable[bytes]) -> re.Pattern[bytes]:
    """For the few lines of a page that are kept. Each starts with the line break before it."""
    value = rb"\d{1,18}(?:\.\d{1,30})?(?:e[-+]?\d\d?)?"
    return re.compile(rb"\n(%s)(\{[^\n]{0,1000}\})? (%s)(?=\s)" % (b"|".join(names), value))


SAMPLE = series_pattern(_SERIES)
_RANK = re.compile(rb'[{,](?:engine|dp_rank)="(\d{1,4})"')

# By data-parallel rank, and then by what a series measures.
Reading = dict[int, Counter[str]]


def read_ranks(page: bytes | bytearray) -> Reading:
    ranks: Reading = defaultdict(Counter)
    for series, labels, written in SAMPLE.findall(b"\n%s\n" % page):
        rank, measure, value = _RANK.search(labels), _SERIES[series], float(written)
        if measure == "asleep":
            value = b'"awake"' in labels and not value
        ranks[int(rank[1]) if rank else 0][measure] += value  # type: ignore[assignment]
    return dict(ranks)


def asleep(reading: Reading) -> Load | None:
    if reading and all(rank["asleep"] for rank in reading.values()):
        return Load(ReplicaState.ASLEEP, "was put to sleep")
    return None


def compare(before: Reading, after: Reading, shed: bool, limit: int = 0) -> Load | None:
    """Each rank counts alone, or a busy one would hide one that hangs. None if they prove nothing."""
    pairs = {rank: (before[rank], now) for rank, now in after.items() if rank in before}
    # A counter that falls shows a restart.
    if any(now["progress"] < then["progress"] for then, now in pairs.values()):
        return None
    advancing = [now for then, now in pairs.values() if now["progress"] > then["progress"]]
    # No token counter moves until the last chunk of a long prompt, but the cache fills.
    prefilling = [
        now
        for then, now in pairs.values()
        if now["progress"] == then["progress"] and now["cache"] > then["cache"]
    ]
    for rank, (then, now) in pairs.items():
        # A frozen engine freezes its gauges too.
        if then == now and (work := int(now["running"] + now["waiting"])):
            whose = f"its rank {rank}" if len(pairs) > 1 else "it"
            return Load(ReplicaState.FAILING, f"{whose} has {count(work, 'request')} and makes no progress")
    waiting = sum(max(then["waiting"], now["waiting"]) for then, now in pairs.values())
    if advancing and (waiting or shed):
        queue = f"{count(int(waiting), 'request')} waiting{_queue_time(pairs.values())}"
        return Load(ReplicaState.BUSY, f"is making progress, with {queue}")
    # Not all that a proxy has let through are running at any one moment.
    if limit and (running := int(sum(now["running"] for now in advancing))) >= limit / 2:
        return Load(
            ReplicaState.BUSY, f"is running {count(running, 'request')}, and its proxy holds others back"
        )
    return Load(ReplicaState.BUSY, "is reading a long prompt") if prefilling else None


def _queue_time(pairs: Collection[tuple[Counter[str], Counter[str]]]) -> str:
    seconds, requests = (
        sum(now[key] - then[key] for then, now in pairs) for key in ("seconds waited", "have waited")
    )
    return (
        f". Its last requests spent {span(seconds / requests)} in the queue, on average"
        if seconds > 0 and requests >= 1
        else ""
    )
