"""What an application passes to the builder to ask for a limit, a breaker or batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_args
from uuid import UUID

from ferrite.contracts.clock import Duration, seconds
from ferrite.dispatch.retry import Retry

T = TypeVar("T")

#: The name of a field of the message, or a function of the message.
Key = str | Callable[[Any], str | int | UUID | None]


@dataclass(frozen=True)
class RateLimit:
    """At most `count` attempts start within any span of `per`, on all hosts together.

    With a `key`, each of its values has that allowance.
    """

    count: int
    per: Duration = 1
    key: Key | None = None

    def __post_init__(self) -> None:
        _check_count(self.count, "count")
        seconds(self.per, "per", positive=True)
        _check_key(self.key)


@dataclass(frozen=True)
class ConcurrencyLimit:
    """At most `count` attempts run at once on all hosts together, or for each value of `key`."""

    count: int
    key: Key | None = None

    def __post_init__(self) -> None:
        _check_count(self.count, "count")
        _check_key(self.key)


Limit = RateLimit | ConcurrencyLimit


@dataclass(frozen=True)
class CircuitBreaker:
    """Stop for `pause` once `failure_rate` of the attempts within `window` have raised `on`.

    It takes at least `minimum` attempts to judge. `on` is as for `Retry`.
    """

    failure_rate: float = 0.5
    minimum: int = 10
    window: Duration = 60
    pause: Duration = 30
    on: type[BaseException] | tuple[type[BaseException], ...] | Callable[[BaseException], bool] = (
        Exception
    )

    def __post_init__(self) -> None:
        if type(self.failure_rate) not in (int, float) or not 0 < self.failure_rate <= 1:
            raise ValueError(
                f"failure_rate is a share, above 0 and at most 1, not {self.failure_rate!r}."
            )
        _check_count(self.minimum, "minimum")
        seconds(self.window, "window", positive=True)
        seconds(self.pause, "pause", positive=True)
        Retry(on=self.on)


@dataclass(frozen=True)
class Batch:
    """A batch starts once it has `size` events, or its first has waited for `wait`."""

    size: int = 100
    wait: Duration = 0.05

    def __post_init__(self) -> None:
        _check_count(self.size, "size")
        seconds(self.wait, "wait")


def checked(value: T, kind: Any, argument: str) -> T:
    if not isinstance(value, kind):
        wanted = " or ".join(f"{each.__name__}(...)" for each in get_args(kind) or (kind,))
        raise TypeError(f"{argument}= takes {wanted}, not {value!r}.")
    return value


def _check_count(value: object, name: str) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(f"{name} must be an int of 1 or more, not {value!r}.")


def _check_key(key: object) -> None:
    if not (key is None or isinstance(key, str) or callable(key)):
        raise TypeError(f"key must be a field's name or a function of the message, not {key!r}.")
