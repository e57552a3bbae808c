"""The record of a delivery that failed for good."""

import traceback
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

_ERROR_LIMIT = 2_000
_TRACEBACK_LIMIT = 20_000


@dataclass(frozen=True)
class Failure:
    """An exception as bounded text that any store can hold."""

    error_type: str
    error: str
    traceback: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        try:
            text = str(error)
        except Exception:
            text = "<the exception's str() failed>"
        trace = "".join(traceback.format_exception(error))
        if len(trace) > _TRACEBACK_LIMIT:
            half = _TRACEBACK_LIMIT // 2
            trace = f"{trace[:half]}\n[...]\n{trace[-half:]}"
        return Failure(type(error).__name__, storable(text[:_ERROR_LIMIT]), storable(trace))


def storable(text: str) -> str:
    """Text with NUL and lone surrogates, which databases refuse, spelled out as escapes."""
    return text.replace("\x00", "\\x00").encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class LetterHead:
    """What a dead letter and its masked view have in common."""

    #: For `replay` and `discard`. One event can leave a dead letter for each subscriber.
    id: str
    message_id: str
    #: The wire name, or the class name of a message that has none.
    message_type: str
    #: The handler's name, or the route's URI.
    destination: str
    queue: str
    key: str | None
    correlation_id: str
    attempts: int
    failed_at: datetime
    error_type: str
    error: str


@dataclass(frozen=True)
class DeadLetter(LetterHead):
    """One message that one destination could not handle."""

    traceback: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    #: None if this host cannot decode the stored body.
    message: Any = field(repr=False)
    #: The stored bytes, untouched; None for a delivery that was only in memory.
    body: bytes | None = field(default=None, repr=False)
    #: The exception itself, where it was raised in this process and kept in memory.
    exception: BaseException | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class DeadLetterFilter:
    """Which dead letters to take. A field left as None matches all."""

    id: str | None = None
    message_id: str | None = None
    message_type: str | None = None
    destination: str | None = None
    queue: str | None = None
    error_type: str | None = None

    def matches(self, letter: DeadLetter) -> bool:
        return all(want in (None, getattr(letter, name)) for name, want in vars(self).items())
