"""Turning messages into bytes and back."""

from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Codec(Protocol):
    """One format. A stored or received body is read by the codec with its content type."""

    @property
    def content_type(self) -> str: ...

    def encode(self, value: Any, kind: type) -> bytes: ...

    def decode(self, body: bytes, kind: type[T]) -> T: ...
