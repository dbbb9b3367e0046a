"""Upstream objects in, our own data out: all that knows KServe's or Open Data Hub's field names."""

from collections.abc import Iterable

from llm_health.errors import CouldNotLook
from llm_health.kinds import (
    external_model,
    external_provider,
    inference_service,
    legacy_model,
    llm_service,
    model_ref,
)
from llm_health.kinds.kind import Kind
from llm_health.model.findings import Subject
from llm_health.model.resources import CRDS, CUSTOM, Resource, custom_resource
from llm_health.text import printable_name

KINDS = {
    kind.resource: kind
    for kind in (
        llm_service.KIND,
        external_model.KIND,
        external_provider.KIND,
        legacy_model.KIND,
        inference_service.KIND,
        model_ref.KIND,
    )
}
KNOWN_CRDS = CUSTOM | {resource.name: resource for kind in KINDS.values() for resource in kind.resources}
_SHORT_NAMES = {(r.group, r.kind): kind.name for r, kind in KINDS.items()} | {(CRDS.group, CRDS.kind): "crd"}


def kinds_named(name: str) -> list[Kind]:
    """The two kinds named ExternalModel share a name, and the newer comes first."""
    if found := [kind for kind in KINDS.values() if name.lower() in kind.names]:
        return found
    choices = ", ".join(kind.name for kind in KINDS.values())
    raise CouldNotLook(f'no kind is named "{printable_name(name)}"; choose from {choices}')


def chosen_kinds(names: Iterable[str]) -> list[Kind]:
    """By the `kinds` setting, which only narrows."""
    try:
        named = {kind for name in names for kind in kinds_named(name)}
    except CouldNotLook as error:
        raise CouldNotLook(f"bad settings: kinds: {error}") from None
    return [kind for kind in KINDS.values() if kind in named or not named]


def crd_named(name: str) -> Resource:
    return KNOWN_CRDS.get(name) or custom_resource(name)


def short_kind(subject: Subject) -> str:
    return _SHORT_NAMES.get(subject[:2], subject.kind.lower())
