"""Workflow runs, as the bus sees them. `ferrite.features.workflows` makes them work."""

import math
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol, TypedDict, TypeVar, overload
from uuid import UUID

from ferrite.contracts.clock import Duration

T = TypeVar("T")
Result_co = TypeVar("Result_co", covariant=True)

RunStatus = Literal["running", "waiting", "undoing", "completed", "failed", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on one unit. Reaching `soft` publishes an event; passing `hard` cancels the run."""

    soft: float | None = None
    hard: float | None = None

    def __post_init__(self) -> None:
        given = [each for each in (self.soft, self.hard) if each is not None]
        if not given or not all(map(is_amount, given)) or given != sorted(given):
            raise ValueError(
                f"A budget needs soft=, hard= or both: finite numbers, zero or more, with soft "
                f"no greater than hard. Got {self!r}."
            )


def is_amount(value: object) -> bool:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    return number and 0 <= value < math.inf  # type: ignore[operator]


class StartOptions(TypedDict, total=False):
    id: str | int | UUID | None
    headers: Mapping[str, str] | None
    correlation_id: str | UUID | None
    delay: Duration | None
    at: datetime | None
    key: str | int | UUID | None
    priority: int | None
    deadline: Duration | datetime | None
    budget: Mapping[str, Budget] | None


@dataclass(frozen=True)
class HistoryEntry:
    """One thing that happened to a run."""

    at: datetime
    #: Such as "step", "failed", "sleep", "signal", "child" or "undone".
    kind: str
    #: The name of the step, wait or fan-out; a signal's wire name.
    name: str
    #: The stored result, signal or command, as JSON values.
    value: Any
    #: What else there is to say, such as `began`, `until`, `run` or `error`, as JSON values.
    details: dict[str, Any]


class Run(Protocol[Result_co]):
    """A handle on one run of a workflow, usable on any host that shares its store."""

    @property
    def id(self) -> str: ...

    async def status(self) -> RunStatus: ...

    async def result(self, timeout: Duration | None = None) -> Result_co:
        """Wait for the end. Raises `RunFailedError`, `RunCancelledError` or `TimeoutError`."""

    async def signal(self, value: object, *, transaction: object = None) -> None:
        """Give `value` to the run's next `wait_for` of its type, now or later."""

    async def cancel(self, reason: str = "", *, transaction: object = None) -> None:
        """Stop the run and its descendants, and undo its steps. Does nothing once it has ended."""

    async def retry(self) -> None:
        """Resume a failed run from its last checkpoint."""

    async def history(self) -> list[HistoryEntry]:
        """What has happened so far, oldest first."""

    async def usage(self) -> dict[str, float]:
        """What the run and its descendants have spent, by unit."""

    @overload
    def progress(self, kind: type[T], *, offset: int = 0) -> AsyncIterator[T]: ...
    @overload
    def progress(self, *, offset: int = 0) -> AsyncIterator[Any]: ...
    def progress(self, kind: Any = Any, *, offset: int = 0) -> AsyncIterator[Any]:
        """The run's frames, but for the first `offset`, followed live until the run ends."""


class Runs(Protocol):
    """What stands behind `bus.start` and `bus.run`."""

    async def _start(
        self, bus: Any, command: Any, options: StartOptions, transaction: object
    ) -> Run[Any]: ...

    def _handle(self, bus: Any, id: str, command_type: type | None) -> Run[Any]: ...
