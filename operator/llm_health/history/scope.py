"""Which series a report reads, and whose they are."""

import json
from typing import NamedTuple

from llm_health.history.prometheus import Series
from llm_health.model.findings import Subject

_SUBJECT = ("group", "kind", "target_namespace", "name")


class Who(NamedTuple):
    # Empty where the series have no such label.
    cluster: str
    subject: Subject


class Scope(NamedTuple):
    seconds: float
    # Empty for all.
    namespace: str
    cluster: str
    cluster_label: str

    @property
    def identity(self) -> str:
        """The labels that tell one subject from another."""
        return ", ".join((self.cluster_label, *_SUBJECT))

    def series(self, name: str, *matchers: str, of_any_namespace: bool = False) -> str:
        wanted = {
            self.cluster_label: self.cluster,
            "target_namespace": "" if of_any_namespace else self.namespace,
        }
        chosen = (f"{label}={json.dumps(value)}" for label, value in wanted.items() if value)
        return f"llmhealth_{name}{{{', '.join((*chosen, *matchers))}}}"

    def who(self, series: Series) -> Who:
        subject = Subject(*(series.labels.get(name, "") for name in _SUBJECT))
        return Who(series.labels.get(self.cluster_label, ""), subject)
