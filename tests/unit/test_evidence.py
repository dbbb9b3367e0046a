"""When a cached answer will do."""

import pytest

from llm_health.model.evidence import MAX_WAIT, Evidence, NotYet, WorkloadPods
from llm_health.model.resources import LLM_SERVICES

PODS = WorkloadPods("llm", LLM_SERVICES)


def test_an_answer_from_before_the_news_is_read_again_once():
    now = 100
    evidence = Evidence(30, lambda: now)
    evidence.store(PODS, "before")

    now += 1
    for news in ("chat fell", "embed fell"):
        with pytest.raises(NotYet):
            evidence.ask(PODS, after=news)
    assert list(evidence.pending) == [PODS]
    assert evidence.ask(PODS) == "before"

    evidence.store(PODS, "since")
    now += 20
    assert evidence.ask(PODS, after="chat fell") == evidence.ask(PODS, after="embed fell") == "since"
    assert not evidence.pending


def test_a_read_that_does_not_end_holds_up_no_finding():
    now = 100
    evidence = Evidence(30, lambda: now)
    with pytest.raises(NotYet):
        evidence.ask(PODS)

    now += MAX_WAIT
    assert evidence.ask(PODS).why == "llm-health could not read the pods in llm in time"
    assert list(evidence.pending) == [PODS]


def test_an_answer_that_comes_after_its_incident_does_not_explain_the_next():
    now = 100
    evidence = Evidence(30, lambda: now)
    with pytest.raises(NotYet):
        evidence.ask(PODS)
    now += 70
    evidence.forget_unused(65)
    evidence.store(PODS, "late")

    now += 70
    evidence.forget_unused(65)
    with pytest.raises(NotYet):
        evidence.ask(PODS)
