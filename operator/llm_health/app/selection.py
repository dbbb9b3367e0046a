"""The targets that a command line asks for."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from llm_health.kinds import KINDS, kinds_named
from llm_health.model.findings import Subject
from llm_health.model.resources import Resource


class Wanted(NamedTuple):
    name: str
    resources: tuple[Resource, ...]

    @classmethod
    def parse(cls, written: str) -> "Wanted":
        """NAME or KIND/NAME."""
        kind, _, name = written.rpartition("/")
        return cls(name, tuple(each.resource for each in kinds_named(kind)) if kind else tuple(KINDS))

    def matches(self, subject: Subject) -> bool:
        return any(resource.subject(subject.namespace, self.name) == subject for resource in self.resources)


def selects(wanted: Sequence[Wanted], subject: Subject) -> bool:
    return not wanted or any(each.matches(subject) for each in wanted)


def unmatched(wanted: Sequence[Wanted], subjects: Collection[Subject]) -> list[str]:
    """The names that none of these subjects has."""
    return [each.name for each in wanted if not any(map(each.matches, subjects))]
