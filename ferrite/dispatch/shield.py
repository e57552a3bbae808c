"""Finishing cleanup and commits even though the task is cancelled meanwhile.

`asyncio.shield` would move the work to another task, which breaks a provider that holds a cancel
scope or a context variable across its `yield`; anyio's shields do not stop `Task.cancel()`. So the
work stays in its task, and the task is handed a stand-in for each future that the work awaits.
"""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any, TypeVar

from anyio import CancelScope

T = TypeVar("T")

#: Seconds that the work may go on after a cancellation, so that a hung cleanup still ends.
GRACE = 10.0

_inside: ContextVar["_Guard | None"] = ContextVar("ferrite.shield", default=None)


class _Guard:
    """What the task waits on in place of `future`: the same, but for `cancel`."""

    _asyncio_future_blocking = False
    future: "asyncio.Future[Any] | _Guard | None" = None
    deferred: asyncio.CancelledError | None = None
    deadline: asyncio.TimerHandle | None = None
    #: Whether the grace ran out while the work was between turns, with no future to cancel.
    overdue = False

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def add_done_callback(self, callback: Callable[..., object], *, context: Context) -> None:
        assert self.future is not None
        self.future.add_done_callback(callback, context=context)

    def cancelled(self) -> bool:
        return self.future is not None and self.future.cancelled()

    def cancel(self, msg: object = None) -> bool:
        # A timeout that the work itself set fires in a copy of the work's context.
        if _inside.get() is self and self.future is not None:
            return self.future.cancel(msg)
        self.defer(asyncio.CancelledError() if msg is None else asyncio.CancelledError(msg))
        return True

    def defer(self, cancellation: asyncio.CancelledError) -> None:
        if self.deferred is None:
            self.deferred = cancellation
            self._arm()

    def _arm(self) -> None:
        self.deadline = self.get_loop().call_later(GRACE, self._interrupt)

    def _interrupt(self) -> None:
        future = self.future
        while isinstance(future, _Guard):  # Guards nest when a cleanup invokes a handler.
            future = future.future
        if future is None:
            self.overdue = True
        else:
            future.cancel()
        self._arm()


@types.coroutine
def uninterrupted(work: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
    """Await `work` to its end, and only then raise a cancellation that came in between."""
    guard = _Guard()
    outer = _inside.get()
    _inside.set(guard)
    try:
        while True:
            guard.future = None
            try:
                if guard.overdue:
                    guard.overdue = False
                    future = guard.future = work.throw(asyncio.CancelledError())
                else:
                    future = guard.future = work.send(None)
            except StopIteration as stop:
                result: T = stop.value
                return result
            if future is not None:
                future._asyncio_future_blocking = False
                guard._asyncio_future_blocking = True
            try:
                yield None if future is None else guard
            except asyncio.CancelledError as cancellation:
                if future is None or not future.cancelled():
                    guard.defer(cancellation)
            except GeneratorExit:
                work.close()
                raise
            except BaseException:
                pass  # The future's own exception, which the work reads from it on resuming.
    finally:
        _inside.set(outer)
        if guard.deadline is not None:
            guard.deadline.cancel()
        if guard.deferred is not None and cancelling():
            raise guard.deferred


@contextmanager
def anyio_shield(entered: CancelScope | None = None) -> Iterator[None]:
    """Hide cancelled anyio scopes from work that is `uninterrupted`.

    anyio's locks and threads would otherwise spin, waiting for the cancellation that is held back.
    """
    scope = entered or CancelScope().__enter__()
    scope.shield = True
    try:
        yield
    finally:
        # Leaving resumes the outer scope's cancellations in a copy of the present context, where
        # a guard would take them for the work's own.
        Context().run(scope.__exit__, None, None, None)


def cancelling() -> bool:
    """Whether this task was cancelled, as opposed to some code raising `CancelledError`."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
