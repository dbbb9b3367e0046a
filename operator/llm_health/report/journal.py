"""Our own log: JSON lines, one for each change of verdict."""

import logging

from pythonjsonlogger.json import JsonFormatter

from llm_health.model.findings import Finding, Serving, Severity, Subject, Topic, TopicStatus, Verdict

log = logging.getLogger("llm_health")


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter("%(levelname)s %(message)s", rename_fields={"levelname": "level"}, timestamp="time")
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    # kopf logs each failed request, and we report those ourselves, once.
    logging.getLogger("kopf").setLevel(logging.CRITICAL + 1)


class Journal:
    def __init__(self) -> None:
        self._said: dict[Subject | tuple[Subject, Topic], object] = {}
        self._open: set[tuple[Subject, Topic]] = set()

    def note_verdict(self, subject: Subject, verdict: Verdict) -> None:
        states: dict[str, str] = {"serving": verdict.serving, "reconcile": verdict.reconcile}
        # Before its first probe, every target is unknown.
        if subject in self._said or verdict.findings or verdict.serving is not Serving.UNKNOWN:
            self._say(subject, subject, verdict.findings, states)

    def note_shared(self, answers: dict[tuple[Subject, Topic], TopicStatus]) -> None:
        for key, answer in answers.items():
            if answer.finding:
                self._say(key, answer.subject, [answer.finding], {})
        still_open = {key for key, answer in answers.items() if answer.finding}
        for key in sorted(self._open - still_open):
            self._say(key, key[0], [], {})
            del self._said[key]
        self._open = still_open

    def forget(self, subject: Subject) -> None:
        self._said.pop(subject, None)

    def _say(
        self,
        key: Subject | tuple[Subject, Topic],
        subject: Subject,
        findings: list[Finding],
        states: dict[str, str],
    ) -> None:
        # A message holds ages and counts that change all the time.
        gist = (*states.values(), *((f.reason, f.severity, f.layer, bool(f.why.node)) for f in findings))
        if self._said.get(key) == gist:
            return
        self._said[key] = gist
        details = [
            {"reason": f.reason, "severity": f.severity, "layer": f.layer, "message": f.message}
            for f in findings
        ]
        level = logging.WARNING if any(f.severity is not Severity.INFO for f in findings) else logging.INFO
        log.log(level, "verdict", extra={"subject": subject._asdict(), **states, "findings": details})
