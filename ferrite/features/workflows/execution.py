"""One pass of a worker through a run: its calls, its waits, and how it is stopped.

A pass is stopped by cancelling its task, which no `except Exception` catches and which
`asyncio.gather` and task groups carry to every branch. From then on each call on the flow raises
`CancelledError` too, so even code that swallows it can neither run a step nor set the result.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import Context, ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from ferrite.contracts.errors import HostStateError
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.chain import time_limit
from ferrite.dispatch.outcomes import PutOff
from ferrite.dispatch.retry import Retry
from ferrite.dispatch.shield import cancelling, uninterrupted
from ferrite.features.workflows.branches import Names, forget_cancellations
from ferrite.features.workflows.errors import ReplayError
from ferrite.features.workflows.journal import Call
from ferrite.features.workflows.ledger import Ledger
from ferrite.features.workflows.raised import causes
from ferrite.features.workflows.state import Change, Entry, Snapshot, Wait
from ferrite.features.workflows.storage import Edit, Storage

T = TypeVar("T")

current_execution: ContextVar["Execution | None"] = ContextVar("ferrite.run", default=None)

# A branch that is about to call the flow is a few turns of the loop away at most: each level of
# gather or task group takes two or three. After this many with no call, all of them are waiting.
_QUIET_TURNS = 30


class Suspended(PutOff):
    """Every branch waits, or the run has to be looked at afresh. No attempt is used."""

    def __init__(self) -> None:
        super().__init__(0, parked=True)


@dataclass(eq=False)
class Waiter:
    wait: Wait
    ready: Callable[[], object]
    future: "asyncio.Future[None]"

    def rouse(self) -> None:
        if not self.future.done():
            self.future.set_result(None)


class Execution(Ledger):
    def __init__(
        self, storage: Storage, snapshot: Snapshot, completion: Settlement, rules: Sequence[Retry]
    ) -> None:
        super().__init__(storage, snapshot, completion)
        #: The handler's retry rules.
        self.rules = rules
        #: Whether the workflow is replayed only to learn its undos, and may do nothing new.
        self.recalling = False
        self.undos: dict[str, Callable[[], Awaitable[object]]] = {}
        #: Why the pass was stopped.
        self.stop: BaseException | None = None
        self.waiters: set[Waiter] = set()
        #: Errors that would come again at each attempt, so that no retry rule applies to them.
        self.final: list[BaseException] = []
        #: The stored failures that were raised into the workflow: name, tick and error.
        self.raised: list[tuple[str, int, BaseException]] = []
        #: Whether the workflow's own code is running.
        self.inside = False
        #: Whether a task other than the workflow's own has made a call.
        self.branched = False
        self._names: Names | None = None
        self._time_limit: asyncio.Timeout | None = None
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False
        # The calls under way, each with the task that made it.
        self._calls: dict[str, asyncio.Task[Any]] = {}
        # Steps under way that have an undo, and whether a cancellation waits for them.
        self._undoable = 0
        self._giving_way = False
        # How many stored calls have been replayed, and how many of those have had their effect.
        self._replayed = self._settled = 0
        self._turns_left = 0
        self._idle: asyncio.Future[None] | None = None

    @property
    def began(self) -> bool:
        return self._names is not None

    @property
    def names(self) -> Names:
        if self._names is None:
            raise HostStateError("Only the workflow may call its Flow, and it has not begun yet.")
        return self._names

    def _advance(self, snapshot: Snapshot, entries: Sequence[Entry]) -> None:
        super()._advance(snapshot, entries)
        if snapshot.status == "undoing" and self.state.ending is None:
            self._give_way()
        for waiter in self.waiters:
            if waiter.ready():
                waiter.rouse()

    async def prepare(self, edit: Edit) -> None:
        await super().prepare(edit)
        self._giving_way = False

    async def checkpoint(self, edit: Edit, within: Transaction | None = None) -> None:
        """`commit`, for a call on the flow. The workflow cannot catch a failure to store."""
        try:
            await self.commit(edit, within)
        except Exception as error:
            self.abort(error)
        self.require_going()

    def require_going(self) -> None:
        if self.stop is not None:
            raise asyncio.CancelledError

    def interrupt(self, why: BaseException) -> None:
        """Stop the pass, which then raises `why`."""
        if self.stop is None and self._task is not None:
            self.stop = why
            forget_cancellations(self._task)
            if asyncio.current_task() is not self._task:
                self._cancelled = Context().run(self._task.cancel)

    def _give_way(self) -> None:
        """Stop for a cancellation, but in no step that could be undone only if it finished."""
        self._giving_way = True
        if not self._undoable:
            self.interrupt(Suspended())

    async def see_through(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Try a step that could be undone only if it finished.

        It is a call of its own, in its own task, which a failing task group does not cancel.
        """

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                task.exception()  # Its caller may have gone.
            self._undoable -= 1
            if self._giving_way:
                self._give_way()
            self._end_call(key)

        key = f"{name}#try"
        task = self._calls[key] = asyncio.create_task(work())
        self._undoable += 1
        task.add_done_callback(ended)
        await asyncio.wait([task])
        task.result()

    def abort(self, why: BaseException) -> NoReturn:
        self.interrupt(why)
        raise asyncio.CancelledError

    def misfit(self, name: str, why: object) -> NoReturn:
        self.abort(
            ReplayError(
                f"Run {self.id!r} has stored {name!r} in a form that no longer fits the code. "
                f"{why} Deploy code that fits and retry the run, or give the call a new name."
            )
        )

    async def call(
        self, name: str, kind: str, work: Callable[[Call], Awaitable[T]], *, opens: bool = False
    ) -> T:
        """Run one named call on the flow, or with `opens` only its beginning."""
        task, names = asyncio.current_task(), self.names
        assert task is not None
        self._calls[name], self._time_limit = task, time_limit.get()
        self.branched |= task is not self._task
        try:
            if self.journal.calls[name].ended:
                self._replayed += 1
                if task is not self._task:
                    await asyncio.sleep(0)  # Branches overlap in a replay, as they did at first.
            elif self._replayed != self._settled and not self.recalling:
                await self._await_replay()
            self.require_inside()
            if self._giving_way:
                await self.block(Wait("end", name))
            call = self.journal.calls[name]
            if call.kind not in (None, kind):
                self.misfit(name, f"It was a {call.kind}, and is now a {kind}.")
            if self.recalling and call.ended is None and not (opens and call.last_begun):
                await self._recall_nothing(name, call)
            return await work(call)
        finally:
            names.open.discard(name)
            self._end_call(name)

    async def _await_replay(self) -> None:
        """New work waits for the other branches, whose replayed failure may yet cancel it."""
        while (replayed := self._replayed) != self._settled:
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
            self._settled = max(self._settled, replayed)

    def _end_call(self, name: str) -> None:
        del self._calls[name]
        if self.waiters or self._idle:
            self._await_quiet()

    async def _recall_nothing(self, name: str, call: Call) -> None:
        # Raising the failure again could end the workflow before the other branches have shown
        # their undos. So that comes last, and only for undos that lie in an `except` block.
        await self.block(Wait("recall" if call.released else "end", name), lambda: call.ended)

    def _is_cut_short(self) -> bool:
        """Cancelled from outside, and not by a task group of its own, whose cleanup is meant."""
        if self._time_limit is not None and self._time_limit.expired():
            return True
        return self.storage.worker.closing and bool(self._task and self._task.cancelling())

    def require_inside(self) -> None:
        returned = self._idle is not None and not self.recalling
        if self.stop is not None or returned or self._is_cut_short():
            raise asyncio.CancelledError
        if not self.inside:
            raise HostStateError(
                "This Flow belongs to a pass of the workflow that has ended. Await every task "
                "that uses it before the workflow returns."
            )

    async def block(self, wait: Wait, ready: Callable[[], object] = lambda: False) -> None:
        """Return once `ready()`, or at `wait.until`. The run suspends if nothing else goes on."""
        clock = self.storage.clock
        while not ready() and (wait.until is None or clock.time() < wait.until):
            self.require_inside()
            waiter = Waiter(wait, ready, asyncio.get_running_loop().create_future())
            timer = None if wait.until is None else clock.call_at(wait.until, waiter.rouse)
            self.waiters.add(waiter)
            self._await_quiet()
            try:
                await waiter.future
            finally:
                if timer is not None:
                    timer.cancel()
                if self.stop is None:  # Otherwise the suspension needs to know of it.
                    self.waiters.discard(waiter)

    def _await_quiet(self) -> None:
        if not self._turns_left:
            asyncio.get_running_loop().call_soon(self._on_turn, context=Context())
        self._turns_left = _QUIET_TURNS

    def _on_turn(self) -> None:
        self._turns_left -= 1
        if len(self._calls) > len(self.waiters) or self._task is None:
            self._turns_left = 0  # The call that is at work asks again when it ends.
        elif self._turns_left:
            asyncio.get_running_loop().call_soon(self._on_turn, context=Context())
        elif any(waiter.future.done() for waiter in self.waiters) and self.stop is None:
            self._await_quiet()
        elif not self._raise_released():
            if self._idle is not None:
                self._task = None
                self._idle.set_result(None)
            elif self.waiters:
                self.interrupt(Suspended())

    def _raise_released(self) -> bool:
        if not self.recalling or self.journal.to_undo.keys() <= self.undos.keys():
            return False
        held = [waiter for waiter in self.waiters if waiter.wait.kind == "recall"]
        for waiter in held:
            call = self.journal.calls[waiter.wait.name]
            call.ended = call.released
            waiter.rouse()
        return bool(held)

    async def enclose(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run workflow code to its end or until it is stopped, and leave none of it running."""
        task = self._task = asyncio.current_task()
        assert task is not None
        self._names, self.raised, self.inside, timer = Names(), [], True, None
        self._time_limit = None
        if self.snapshot.status == "undoing" and self.state.ending is None:
            self._give_way()  # Cancelled while the middleware ran.
        elif self.state.deadline is not None and self.state.ending is None:
            timer = self.storage.clock.call_at(self.state.deadline, self._give_way)
        try:
            result = await work()
        except Exception:
            forget_cancellations(task)
            raise
        else:
            forget_cancellations(task)
            return result
        finally:
            try:
                stopped = self.stop is not None or cancelling() or self._is_cut_short()
                if (self._calls or self.recalling) and not stopped:
                    # Steps that have begun are let finish, so that they are stored and undone.
                    self._idle = asyncio.get_running_loop().create_future()
                    self._await_quiet()
                    await asyncio.shield(self._idle)
            finally:
                self._task, self._idle, self.inside = None, None, False
                if timer is not None:
                    timer.cancel()
                if self._cancelled:
                    self._cancelled = False
                    task.uncancel()
                if strays := set(self._calls.values()):
                    for stray in strays:
                        stray.cancel()
                    await uninterrupted(asyncio.wait(strays))
                if self.stop is not None and not cancelling():
                    raise self.stop from self.stop.__cause__

    def fail(self, name: str, error: BaseException, *, final: bool) -> NoReturn:
        """Raise a stored failure into the workflow."""
        self.raised.append((name, self.names.latest, error))
        if final:
            self.final.append(error)
        raise error

    def is_unwinding(self) -> bool:
        # Before Python 3.13, a task group that has failed leaves its parent counted as cancelled.
        handling = isinstance(sys.exception(), asyncio.CancelledError)
        return cancelling() and (handling or not self.branched)

    def failure_just_before(self) -> str | None:
        """For the first unnamed calls after a failure among branches: the call that failed."""
        if not (self.branched and self.raised):
            return None
        failure, anchor = self.raised[-1][0], self.names.root.anchor
        return failure if self.names.first_after.setdefault(failure, anchor) == anchor else None

    def is_final(self, error: BaseException) -> bool:
        return any(each is other for each in causes(error) for other in self.final)

    async def release(self, error: BaseException) -> None:
        """Give up the stored failures that ended the workflow, so that those calls run again.

        One that the workflow caught and went on from stays, since its later history rests on it.
        """
        blamed = {id(each) for each in causes(error)}
        names = [
            name
            for name, tick, raised in self.raised
            if id(raised) in blamed or (tick == self.names.latest and not self.is_final(raised))
        ]

        def edit(change: Change) -> None:
            for name in names:
                change.record("released", name)

        if names:
            await self.commit(edit)
