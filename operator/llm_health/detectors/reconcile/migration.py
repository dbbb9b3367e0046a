"""Why a legacy model was not migrated: would the installed schemas take what the migration writes?"""

from collections.abc import Iterable

from jsonschema import Draft4Validator, ValidationError

from llm_health.detectors.context import Context
from llm_health.model.evidence import DefinitionOf, Unreadable
from llm_health.model.findings import Explanation, Layer
from llm_health.model.steps import Step
from llm_health.model.target import Successor
from llm_health.text import printable, sentences

_MOST_NAMED = 3


def schema_objections(successors: Iterable[Successor], context: Context) -> Explanation | None:
    """None unless there is more to say than that the objects are absent."""
    causes, advice, layer = [], [], Layer.CONTROLLER
    for successor in successors:
        crd = successor.reference.resource.name
        definition = context.facts.evidence.ask(DefinitionOf(crd))
        if isinstance(definition, Unreadable):
            causes.append(definition.why)
            continue
        errors = Draft4Validator(definition.spec_schema).iter_errors(successor.spec) if definition else ()
        refused = {_field(error): _complaint(error) for error in errors if _is_refusal(error)}
        if fields := sorted(refused)[:_MOST_NAMED]:
            said = "; ".join(f"{field} {refused[field]}" for field in fields)
            more = f"; and {len(refused) - len(fields)} more" * (len(refused) > len(fields))
            causes.append(f"The CRD {crd} refuses what the migration writes: {said}{more}")
            advice += [_advice(field, successor) for field in fields]
            layer = Layer.CRD
    said, step = sentences(*dict.fromkeys(causes)), Step(". ".join(dict.fromkeys(advice)))
    return Explanation(layer, "", said, step) if causes else None


def _advice(field: str, successor: Successor) -> str:
    if source := successor.copied_from.get(field):
        return f"{field} comes from this object's {source}: fix the object, not the CRD"
    return "Upgrade the CRD to the release of the controller"


def _is_refusal(error: ValidationError) -> bool:
    """The API server fills in defaults before it validates."""
    if error.validator != "required" or not isinstance(error.schema, dict):
        return True
    lacking = set(error.schema["required"]) - set(error.instance)  # type: ignore[arg-type]
    return any("default" not in error.schema.get("properties", {}).get(name, {}) for name in lacking)


def _field(error: ValidationError) -> str:
    return ".".join(map(str, ("spec", *error.absolute_path)))


def _complaint(error: ValidationError) -> str:
    if error.validator == "enum" and isinstance(error.validator_value, list):
        return printable(
            f'is "{error.instance}", and must be one of {", ".join(map(str, error.validator_value))}'
        )
    return printable(f"is invalid, since {error.message}", 300)
