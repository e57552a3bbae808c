"""The options of `publish`, `send` and cascades, checked once where they are given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

from ferrite.contracts.clock import Duration, seconds, timestamp


class SendOptions(TypedDict, total=False):
    headers: Mapping[str, str] | None
    correlation_id: str | UUID | None
    delay: Duration | None
    at: datetime | None
    expires_in: Duration | None
    key: str | int | UUID | None
    priority: int | None
    id: str | int | UUID | None


@dataclass(frozen=True, slots=True)
class Options:
    """Checked options. Durations are seconds, and `at` is seconds since the epoch."""

    headers: Mapping[str, str] | None = None
    correlation_id: str | None = None
    delay: float | None = None
    at: float | None = None
    expires_in: float | None = None
    key: str | None = None
    priority: int = 0
    id: str | None = None

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Options":
        checked = {}
        for name, value in given.items():
            if name not in _CHECKS:
                raise TypeError(f"{name}= is not an option here. Use {', '.join(_CHECKS)}.")
            if value is not None:
                checked[name] = _CHECKS[name](value, name)
        if "delay" in checked and "at" in checked:
            raise ValueError("Both delay= and at= were given. Keep one.")
        return Options(**checked) if checked else NO_OPTIONS

    def due(self, now: float) -> float | None:
        """When the message is due if sent at `now`, or None for at once."""
        due = now + self.delay if self.delay else self.at
        return due if due is not None and due > now else None

    def expiry(self, now: float) -> float | None:
        return None if self.expires_in is None else now + self.expires_in


NO_OPTIONS = Options()


def identifier(value: object, name: str) -> str:
    """An id or key as text that every store and broker can hold."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise TypeError(f"{name} must be a str, int or UUID, not {type(value).__name__}.")
    # str() of a (str, Enum) member is its name; its value is what the caller means.
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if "\x00" in text or not 0 < len(text.encode()) <= 255:
        raise ValueError(f"{name} must be 1 to 255 bytes of text with no NUL, not {text[:60]!r}.")
    return text


def identifiers(given: Iterable[str], name: str) -> tuple[str, ...]:
    """One or several."""
    return tuple(identifier(each, name) for each in ((given,) if isinstance(given, str) else given))


def at_least_one(value: int, name: str) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"{name} must be an int of 1 or more, not {value!r}.")
    return value


def checked_key(key: Any) -> Any:
    """What picks a value out of a message."""
    if not isinstance(key, str) and not callable(key):
        raise TypeError(f"key must be a field's name or a function of the message, not {key!r}.")
    return key


def checked_headers(headers: object, name: str = "headers") -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise TypeError(f"{name} must map text to text, not be a {type(headers).__name__}.")
    for key, value in headers.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(
                f"Header {key!r} has a {type(key).__name__} name and a {type(value).__name__} "
                "value. Headers are text on every transport: convert with str()."
            )
    return dict(headers)


def _priority(value: object, name: str) -> int:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}.")
    if not -(2**31) < value < 2**31:
        raise ValueError(f"{name} must fit in 32 bits, which {value} does not.")
    return int(value)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "headers": checked_headers,
    "correlation_id": identifier,
    "delay": seconds,
    "at": timestamp,
    "expires_in": seconds,
    "key": identifier,
    "priority": _priority,
    "id": identifier,
}
