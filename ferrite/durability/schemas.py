"""What a type's pydantic schema says of its fields, at any depth."""

from collections.abc import Iterator
from typing import Any


def nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = [*schema.values()]
    for each in schema if isinstance(schema, list | tuple) else ():
        yield from nodes(each)


def aliases(schema: Any) -> set[tuple[str, str]]:
    """Each key that a field may be read from in place of its name, with that name."""
    fields: list[tuple[str, Any]] = []
    for node in nodes(schema):
        if node.get("type") in ("model-fields", "typed-dict"):
            fields += node["fields"].items()
        elif node.get("type") == "dataclass-args":
            fields += ((each["name"], each) for each in node["fields"])
    found = ((key, name) for name, each in fields for key in _keys(each.get("validation_alias")))
    return {(key, name) for key, name in found if key != name}


def _keys(alias: Any) -> list[str]:
    """An alias is a key, a path, or a choice of paths."""
    if not isinstance(alias, list):
        return [alias] if alias else []
    return [path[0] for path in alias] if isinstance(alias[0], list) else alias[:1]
