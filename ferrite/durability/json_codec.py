"""The default codec: JSON through pydantic."""

from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ferrite.durability.schemas import aliases

T = TypeVar("T")

_CONFIG = ConfigDict(
    # Without these, NaN becomes null and bytes that are not UTF-8 are refused.
    ser_json_inf_nan="strings",
    ser_json_bytes="base64",
    val_json_bytes="base64",
    # Values are mostly ids, of which the cache would keep thousands alive.
    cache_strings="keys",
)
_UNREAD = ("extra_forbidden", "unexpected_keyword_argument")


class JsonCodec:
    content_type = "application/json"

    def __init__(self) -> None:
        self._adapters: dict[Any, TypeAdapter[Any]] = {}
        self._aliases: dict[Any, set[tuple[str, str]]] = {}

    def adapter(self, kind: Any) -> TypeAdapter[Any]:
        adapter = self._adapters.get(kind)
        if adapter is None:
            # pydantic refuses a config for a dataclass, but passes it down from a union.
            adapter = TypeAdapter(kind | None, config=_CONFIG)
            adapter.rebuild()
            self._aliases[kind], self._adapters[kind] = aliases(adapter.core_schema), adapter
        return adapter

    def encode(self, value: Any, kind: type) -> bytes:
        # Names, not aliases, since a field may be written under one alias and read by another.
        # Wrongly typed values pass here, to be named by the round trip that follows.
        serializer = self.adapter(kind).serializer
        return serializer.to_json(value, by_alias=False, round_trip=True, warnings=False)

    def decode(self, body: bytes, kind: type[T]) -> T:
        adapter, by_alias, by_name = self.adapter(kind), False, True
        known = self._aliases[kind]
        # With no alias in it, and no escape to hide one, a body needs no second look.
        if known and (b"\\" in body or any(key.encode() in body for key, _ in known)):
            # One field's alias may be another's name, so each way is used only if the body has a
            # key that the other would leave unread. What `encode` writes never needs aliases.
            keys, names = zip(*known, strict=True)
            by_alias = not _unread(adapter, body, by_alias=False).isdisjoint(keys)
            by_name = not by_alias or not _unread(adapter, body, by_alias=True).isdisjoint(names)
        value: T = adapter.validator.validate_json(body, by_alias=by_alias, by_name=by_name)
        return value


def _unread(adapter: TypeAdapter[Any], body: bytes, *, by_alias: bool) -> set[str | int]:
    try:
        adapter.validate_json(body, extra="forbid", by_alias=by_alias, by_name=not by_alias)
    except ValidationError as error:
        return {each["loc"][-1] for each in error.errors() if each["type"] in _UNREAD}
    return set()
