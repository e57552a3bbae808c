"""What an application passes to the builder to ask for a limit, a breaker or batches."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.options import at_least_one, checked_key, identifiers
from ferrite.dispatch.retry import Retry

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
        at_least_one(self.count, "count")
        seconds(self.per, "per", positive=True)
        if self.key is not None:
            checked_key(self.key)


@dataclass(frozen=True)
class ConcurrencyLimit:
    """At most `count` attempts run at once on all hosts together, or for each value of `key`."""

    count: int
    key: Key | None = None

    def __post_init__(self) -> None:
        at_least_one(self.count, "count")
        if self.key is not None:
            checked_key(self.key)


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
        at_least_one(self.minimum, "minimum")
        seconds(self.window, "window", positive=True)
        seconds(self.pause, "pause", positive=True)
        Retry(on=self.on)


@dataclass(frozen=True)
class Batch:
    """A batch starts once it has `size` events, or its first has waited for `wait`.

    `by` names the headers that a batch's events must agree on, and the batch has only those. By
    default it is all of them, unless the handler has no way to read them or pass them on.
    """

    size: int = 100
    wait: Duration = 0.05
    by: str | Collection[str] | None = None

    def __post_init__(self) -> None:
        at_least_one(self.size, "size")
        seconds(self.wait, "wait")
        if self.by is not None:
            object.__setattr__(self, "by", identifiers(self.by, "A header's name"))
