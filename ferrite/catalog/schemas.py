"""JSON Schemas of bodies, as the default codec writes and reads them."""

from types import NoneType
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from ferrite.catalog.model import Schema
from ferrite.durability.json_codec import JsonCodec
from ferrite.wiring.annotations import alternatives


class _Generator(GenerateJsonSchema):
    # A default that has no JSON form is left out, which is not worth a warning.
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(kind: Any, codec: JsonCodec) -> Schema | None:
    """None for a type with no JSON form, which a message that stays in memory may well be."""
    if kind is NoneType:
        return None
    try:
        schema = codec.adapter(kind).json_schema(by_alias=False, schema_generator=_Generator)
    except Exception:
        return None
    if NoneType not in alternatives(kind) and "anyOf" in schema:
        # The codec's adapter is of `kind | None`.
        options = [each for each in schema.pop("anyOf") if each != {"type": "null"}]
        schema |= options[0] if len(options) == 1 else {"anyOf": options}
    if reference := schema.get("$ref"):
        definitions, name = schema.pop("$defs"), reference.rpartition("/")[2]
        schema = dict(definitions[name])
        if repr(reference) not in repr(definitions):  # Unless it refers to itself.
            del definitions[name]
        if definitions:
            schema["$defs"] = definitions
    return schema
