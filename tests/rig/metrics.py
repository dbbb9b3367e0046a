"""One scrape of the operator, with look-ups. Keywords narrow a look-up by label, such as `kind=`."""

from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


# The parser is slow, and a test that waits scrapes the same lines again and again.
@lru_cache(maxsize=4096)
def _parse(line: str) -> Sample:
    [family] = text_string_to_metric_families(line)
    return family.samples[0]


class Metrics:
    def __init__(self, text: str):
        self.text = text

    def samples(self, series: str, /, **labels: str) -> list[Sample]:
        lines = (line for line in self.text.splitlines() if line.startswith((f"{series}{{", f"{series} ")))
        return [each for each in map(_parse, lines) if labels.items() <= each.labels.items()]

    def value(self, series: str, /, **labels: str) -> float | None:
        sample = self._one(series, labels)
        return sample.value if sample else None

    def serving(self, name: str, **labels: str) -> str | None:
        return self._state("llmhealth_serving_state", labels | {"name": name})

    def reconcile(self, name: str, **labels: str) -> str | None:
        return self._state("llmhealth_reconcile_state", labels | {"name": name})

    def findings(self, name: str | None = None, **labels: str) -> list[dict[str, str]]:
        """The labels of each open finding, of one subject or of all."""
        labels |= {"name": name} if name else {}
        return [each.labels for each in self.samples("llmhealth_finding", **labels)]

    def reasons(self, name: str | None = None, **labels: str) -> list[str]:
        return sorted(finding["reason"] for finding in self.findings(name, **labels))

    def probes(self, name: str, **labels: str) -> int:
        return int(sum(each.value for each in self.samples("llmhealth_probes_total", name=name, **labels)))

    def _state(self, series: str, labels: dict[str, str]) -> str | None:
        sample = self._one(series, labels)
        return sample.labels["state"] if sample else None

    def _one(self, series: str, labels: dict[str, str]) -> Sample | None:
        found = self.samples(series, **labels)
        if len(found) > 1:
            raise LookupError(f"{labels} fits several series; add kind= or group=: {found}")
        return found[0] if found else None
