"""The targets that a command line asks for."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from llm_health.errors import CouldNotLook
from llm_health.kinds import KINDS
from llm_health.model.findings import Subject
from llm_health.model.resources import Resource
from llm_health.text import printable


class Wanted(NamedTuple):
    name: str
    # The two kinds named ExternalModel share a name, and the newer comes first.
    resources: tuple[Resource, ...]

    @classmethod
    def parse(cls, written: str) -> "Wanted":
        """NAME or KIND/NAME."""
        kind, _, name = written.rpartition("/")
        found = tuple(resource for resource in KINDS if not kind or kind.lower() in _names(resource))
        if not found:
            choices = ", ".join(
                (*known.aliases, resource.kind.lower())[0] for resource, known in KINDS.items()
            )
            raise CouldNotLook(f'no kind is named "{printable(kind)}"; choose from {choices}')
        return cls(name, found)

    def matches(self, subject: Subject) -> bool:
        return any(resource.subject(subject.namespace, self.name) == subject for resource in self.resources)


def _names(resource: Resource) -> tuple[str, ...]:
    singular = resource.kind.lower()
    return singular, resource.plural, resource.name, f"{singular}.{resource.group}", *KINDS[resource].aliases


def selects(wanted: Sequence[Wanted], subject: Subject) -> bool:
    return not wanted or any(each.matches(subject) for each in wanted)


def unmatched(wanted: Sequence[Wanted], subjects: Collection[Subject]) -> list[str]:
    """The names that none of these subjects has."""
    return [each.name for each in wanted if not any(map(each.matches, subjects))]
