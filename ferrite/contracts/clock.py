"""Time: durations, instants and the clock that delays and retries follow."""

import asyncio
import math
import time
from collections.abc import Callable
from contextvars import Context
from datetime import UTC, datetime, timedelta
from typing import Protocol

Duration = float | timedelta

_LAST_SECOND = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()


def seconds(duration: Duration, name: str, *, positive: bool = False) -> float:
    """A duration as seconds. `name` is the argument to blame for a bad one."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be seconds or a timedelta, not {duration!r}.")
    if not math.isfinite(value) or value < 0 or (positive and value == 0):
        bound = "above zero" if positive else "zero or more"
        raise ValueError(f"{name} must be finite and {bound}, not {duration!r}.")
    return float(value)


def timestamp(instant: datetime, name: str) -> float:
    """An instant as seconds since the epoch. `name` is the argument to blame for a bad one."""
    if not isinstance(instant, datetime):
        raise TypeError(f"{name} must be a datetime with a time zone, not {instant!r}.")
    if instant.utcoffset() is None:
        raise ValueError(
            f"{name} is a naive datetime, which hosts would read differently. "
            "Give it a time zone, as in datetime.now(UTC)."
        )
    return instant.timestamp()


def instant(epoch_seconds: float) -> datetime:
    """Seconds since the epoch as a datetime in UTC."""
    return datetime.fromtimestamp(min(epoch_seconds, _LAST_SECOND), UTC)


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real time. `ferrite.testing.ManualClock` replaces it in tests."""

    #: Whether time stands still until a test moves it, so that waiting work counts as parked.
    manual = False

    def time(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def now(self) -> datetime:
        return instant(self.time())

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        """Run `callback` on the event loop once `time()` has reached `when`."""
        loop = asyncio.get_running_loop()
        # An empty context, or a long delay would keep its sender's variables alive.
        return loop.call_later(when - self.time(), callback, context=Context())
