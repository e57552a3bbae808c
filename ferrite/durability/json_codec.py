"""The default codec: JSON through pydantic."""

from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")

# Without these, NaN becomes null and bytes that are not UTF-8 are refused.
_CONFIG = ConfigDict(ser_json_inf_nan="strings", ser_json_bytes="base64", val_json_bytes="base64")


class JsonCodec:
    content_type = "application/json"

    def __init__(self) -> None:
        self._adapters: dict[Any, TypeAdapter[Any]] = {}

    def adapter(self, kind: Any) -> TypeAdapter[Any]:
        adapter = self._adapters.get(kind)
        if adapter is None:
            # pydantic refuses a config for a dataclass, but passes it down from a union.
            adapter = self._adapters[kind] = TypeAdapter(kind | None, config=_CONFIG)
            adapter.rebuild()
        return adapter

    def encode(self, value: Any, kind: type) -> bytes:
        # Names, not aliases, in both directions: the defaults write one and read the other.
        # Wrongly typed values pass here, to be named by the round trip that follows.
        return self.adapter(kind).dump_json(value, by_alias=False, round_trip=True, warnings=False)

    def decode(self, body: bytes, kind: type[T]) -> T:
        value: T = self.adapter(kind).validate_json(body, by_alias=False, by_name=True)
        return value
