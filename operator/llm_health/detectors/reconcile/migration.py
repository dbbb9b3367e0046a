"""Why a legacy model was not migrated: would the installed schemas take what the migration writes?"""

from jsonschema import Draft4Validator, ValidationError

from llm_health.detectors.context import Context
from llm_health.model.evidence import DefinitionOf, Unreadable
from llm_health.model.findings import Explanation, Layer
from llm_health.model.steps import Step
from llm_health.model.target import Successor
from llm_health.text import printable


def schema_objection(successor: Successor, context: Context) -> Explanation | None:
    """None unless there is more to say than that the object is absent."""
    crd = successor.reference.resource.name
    definition = context.facts.evidence.ask(DefinitionOf(crd))
    if isinstance(definition, Unreadable):
        return Explanation(Layer.CONTROLLER, cause=definition.why)
    errors = Draft4Validator(definition.spec_schema).iter_errors(successor.spec) if definition else ()
    error = min(filter(_is_refusal, errors), key=_field, default=None)
    if not error:
        return None
    field = _field(error)
    objection = f"The CRD {crd} refuses what the migration writes: {field} {_complaint(error)}"
    advice = "Upgrade the CRD to the release of the controller"
    if source := successor.copied_from.get(field):
        advice = f"That value comes from this object's {source}: fix the object, not the CRD"
    return Explanation(Layer.CRD, "", objection, Step(advice))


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
