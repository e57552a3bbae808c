"""Exceptions as data, so that a replay raises what the first pass raised."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.errors import FerriteError

T = TypeVar("T")

_MOST_BYTES = 10_000


@dataclass(frozen=True)
class Raised:
    failure: Failure
    #: Its class and the bases of that.
    classes: list[str]
    args: list[Any]
    attributes: dict[str, Any]

    @staticmethod
    def of(error: BaseException) -> "Raised":
        failure = Failure.of(error)
        return Raised(
            failure,
            [_path(each) for each in type(error).__mro__ if issubclass(each, Exception)],
            list(error.args) if _is_plain(list(error.args)) else [failure.error],
            {name: value for name, value in vars(error).items() if _is_plain(value)},
        )

    def revive(self) -> Exception:
        """A copy, of the nearest class that this process has. Stored names import nothing."""
        kinds: list[type[Exception]] = [Exception, *subclasses(Exception)]
        known = {_path(each): each for each in kinds}
        for kind in (known[path] for path in self.classes if path in known):
            with suppress(Exception):
                # Its own __init__ may take other arguments than it passed on.
                error = kind.__new__(kind, *self.args)
                error.args = tuple(self.args)
                vars(error).update(self.attributes)
                return error
        return FerriteError(str(self))

    def __str__(self) -> str:
        return f"{self.failure.error_type}: {self.failure.error}".removesuffix(": ")


def subclasses(kind: type[T]) -> Iterator[type[T]]:
    for child in type.__subclasses__(kind):
        yield child
        yield from subclasses(child)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, the members of a group, and what each was raised `from`."""
    found, seen = [error], set()
    while found:
        if (each := found.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            yield each
            found += (each.__cause__, *getattr(each, "exceptions", ()))


def _path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_plain(value: Any) -> bool:
    try:
        text = to_json(value)
        return len(text) < _MOST_BYTES and bool(from_json(text) == value)
    except Exception:
        return False
