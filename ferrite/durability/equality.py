"""Finding where a decoded value differs from the one that was encoded."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel

_SCALARS = frozenset({str, int, bool, bytes, type(None)})


def difference(sent: Any, back: Any) -> str | None:
    """None if they are equal. Otherwise the path to the first change, and what it is."""
    if type(sent) in _SCALARS and sent == back:
        return None
    if (attributes := _attributes(sent)) is not None:
        # Field by field, since the class may leave some out of `==`, or have none.
        if type(sent) is not type(back):
            return _changed(sent, back)
        return _first(attributes, _attributes(back) or {}, ".{}")
    if _same(sent, back):
        return None
    if isinstance(sent, Mapping) and isinstance(back, Mapping):
        if sent.keys() != back.keys():
            return " would come back with other keys"
        return _first(sent, back, "[{!r}]")
    if isinstance(sent, list | tuple) and type(sent) is type(back) and len(sent) == len(back):
        return _first(dict(enumerate(sent)), dict(enumerate(back)), "[{}]")
    return _changed(sent, back)


def _attributes(value: Any) -> Mapping[str, Any] | None:
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, BaseModel):
        declared = {name: getattr(value, name, None) for name in type(value).model_fields}
        return declared | (value.model_extra or {}) | (value.__pydantic_private__ or {})
    return None


def _same(sent: Any, back: Any) -> bool:
    if isinstance(sent, datetime) and isinstance(back, datetime) and sent.tzinfo and back.tzinfo:
        return not sent - back  # `==` is always false in the hour that a clock change repeats.
    return bool(sent == back or (sent != sent and back != back))  # NaN


def _first(sent: Mapping[Any, Any], back: Mapping[Any, Any], step: str) -> str | None:
    for name, value in sent.items():
        if found := difference(value, back.get(name)):
            return step.format(name) + found
    return None


def _changed(sent: Any, back: Any) -> str:
    # No values: the field may be a secret.
    if type(sent) is type(back):
        return f", a {type(sent).__name__}, would come back with another value"
    return f", a {type(sent).__name__}, would come back as a {type(back).__name__}"
