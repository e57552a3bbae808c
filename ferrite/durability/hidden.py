"""The fields that classes keep secret: by `repr=False`, or with one of pydantic's secret types."""

import dataclasses
import re
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from ferrite.durability.json_codec import JsonCodec
from ferrite.durability.schemas import aliases, nodes

# On the annotation's text, since it may be a union, or postponed.
_SECRET_TYPE = re.compile(r"\bSecret(Str|Bytes)?\b")


def hidden_fields(kind: type) -> set[str]:
    fields: list[tuple[str, bool, Any]] = []
    if issubclass(kind, BaseModel):
        fields = [(name, each.repr, each.annotation) for name, each in kind.model_fields.items()]
    elif dataclasses.is_dataclass(kind):
        fields = [(each.name, each.repr, each.type) for each in dataclasses.fields(kind)]
    return {name for name, shown, hint in fields if not shown or _SECRET_TYPE.search(str(hint))}


@lru_cache(1024)
def hidden_within(kind: Any) -> frozenset[str]:
    """Those of every class that a value of this type can hold, at any depth, and their aliases."""
    try:
        schema = JsonCodec().adapter(kind).core_schema
    except Exception:  # It has no JSON form.
        return frozenset()
    classes = (node["cls"] for node in nodes(schema) if isinstance(node.get("cls"), type))
    names = frozenset(name for each in classes for name in hidden_fields(each))
    return names | {key for key, name in aliases(schema) if name in names}
