"""Finding where a decoded value differs from the one that was encoded."""

import marshal
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_COLLECTIONS = (list, tuple, deque, set, frozenset, Mapping)


def difference(sent: Any, back: Any) -> str | None:
    """None if they are equal. Otherwise the path to the first change, and what it is.

    A class may leave fields out of `==`, or have none. So it is compared field by field, and `==`
    on a collection is believed only if that holds nothing but built-in types.
    """
    if type(sent) in _SCALARS and sent == back:
        return None
    if isinstance(sent, BaseModel) or _fields(type(sent)) is not None:
        if type(sent) is not type(back):
            return _changed(sent, back)
        return _first(_attributes(sent), _attributes(back), ".{}")
    if not isinstance(sent, _COLLECTIONS):
        return None if _same(sent, back) else _changed(sent, back)
    equal = sent == back
    if equal and _is_built_in(sent):
        return None
    if isinstance(sent, Mapping) and isinstance(back, Mapping):
        if sent.keys() != back.keys():
            return " would come back with other keys"
        return _first(sent, back, "[{!r}]")
    if isinstance(sent, set | frozenset):
        if equal:
            return _first({each: each for each in sent}, {each: each for each in back}, "{{...}}")
    elif equal or (type(sent) is type(back) and len(sent) == len(back)):
        return _first(dict(enumerate(sent)), dict(enumerate(back)), "[{}]")
    return _changed(sent, back)


def _is_built_in(value: Any) -> bool:
    try:
        marshal.dumps(value)  # It takes only those, and is far faster than a loop here.
    except ValueError:
        return False
    return True


def _read_fields(kind: type) -> tuple[str, ...] | None:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else None


_fields: Callable[[type], tuple[str, ...] | None] = lru_cache(1024)(_read_fields)


def _attributes(value: Any) -> Mapping[str, Any]:
    if (names := _fields(type(value))) is not None:
        return {name: getattr(value, name, None) for name in names}
    # Not getattr, which warns of a deprecated field.
    declared = {name: vars(value).get(name) for name in type(value).model_fields}
    return declared | (value.model_extra or {}) | (value.__pydantic_private__ or {})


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
