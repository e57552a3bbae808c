"""The application's own setup and teardown, around all of a host's work."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.dispatch.lanes import spawn
from ferrite.wiring.signatures import accepts

LifespanFunction = Callable[[], AsyncIterator[object] | AbstractAsyncContextManager[object]]


def checked(fn: Callable[..., Any]) -> Callable[[], AbstractAsyncContextManager[object]]:
    if (
        not accepts(fn)
        or inspect.iscoroutinefunction(fn)
        or inspect.isgeneratorfunction(inspect.unwrap(fn))
    ):
        raise TypeError(
            "lifespan() takes a function with no parameters, uncalled: an async generator that "
            "yields once, or one that returns an async context manager."
        )
    return asynccontextmanager(fn) if inspect.isasyncgenfunction(fn) else fn


class Lifespan(Part):
    """Holds a context open in a task of its own.

    A host may start and stop in different tasks, and a task group must end where it began.
    """

    def __init__(self, make: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        self._make = make
        self._task: asyncio.Future[None] | None = None

    async def start(self, consume: bool) -> None:
        self._entered, self._leave = asyncio.Event(), asyncio.Event()
        task = self._task = spawn(self._hold())
        task.add_done_callback(lambda _: self._entered.set())
        await self._entered.wait()
        if task.done():
            self._task = None
            task.result()

    async def _hold(self) -> None:
        async with self._make():
            self._entered.set()
            await self._leave.wait()

    async def close(self) -> None:
        task, self._task = self._task, None
        if task is None:
            return
        if not self._entered.is_set():  # The start was cancelled.
            task.cancel()
        self._leave.set()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def report(self, health: Health) -> None:
        if self._task is not None and self._task.done():
            health.checks["lifespan"] = Check(False, "It ended while the host was running.")
