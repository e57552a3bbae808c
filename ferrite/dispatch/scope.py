"""What one attempt owns: its providers' values, its transaction and the messages it holds back.

A scope is made only when a chain first needs one, so plain handlers never pay for it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from ferrite.contracts.envelope import Envelope, for_attempt
from ferrite.contracts.errors import WiringError
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Write
from ferrite.dispatch.shield import uninterrupted

Cleanup = Callable[[BaseException | None], Awaitable[object]]

#: The innermost scope in this context that asked for a bus or a transaction, or is a nested call.
current: ContextVar["Scope | None"] = ContextVar("ferrite.scope", default=None)


class Scope:
    """One call of a chain. A nested `invoke` has its own, and shares the rest through `root`."""

    transaction: Transaction | None = None
    #: The transaction that the caller lent through `transaction=`.
    borrowed = False
    bus: Any = None
    #: The scope that was current when this one became so.
    outer: "Scope | None" = None
    open = True
    #: From here on, a message added to `held` would miss the commit.
    reached_commit = False
    succeeded = False
    #: Set once the commit has ended, if anything waits for that.
    decided: asyncio.Event | None = None
    has_nested = False
    #: False for a nested call that runs beside others, whose writes its failure must not undo.
    has_turn = True
    _entered = False
    _on_close: tuple[Callable[[], None], ...] = ()
    _locks: dict[object, asyncio.Lock] | None = None

    def __init__(self, envelope: Envelope, parent: "Scope | None" = None) -> None:
        self.envelope = envelope
        self.parent = parent
        self._root = None if parent is None else parent.root
        #: Messages that leave if the attempt succeeds.
        self.held: list[Envelope] = []
        #: Store changes that commit with them.
        self.writes: list[Write] = []
        self.values: dict[object, Any] = {}
        self.cleanups: list[Cleanup] = []

    @property
    def root(self) -> "Scope":
        return self._root or self

    def enter(self) -> None:
        """Become the current scope, so that calls made from here can find it."""
        if not self._entered:
            self._entered = True
            outer = current.get()
            while outer is not None and not outer.open:
                outer = outer.outer
            self.outer = outer
            current.set(self)

    def when_closed(self, callback: Callable[[], None]) -> None:
        """Call this once the call has ended either way: for a root, after its commit."""
        if self.open:
            self._on_close += (callback,)
        else:
            callback()

    def close(self) -> None:
        if self.open:
            self.open = False
            # These point back here, and would keep the attempt alive until a garbage collection.
            if self._entered:  # A task that outlives the call may still send in its name.
                self.envelope = for_attempt(self.envelope, self.envelope.attempt)
            else:
                del self.envelope
            self.bus = None
            self.values.clear()
            for callback in self._on_close:
                callback()
        if self._entered and current.get() is self:
            current.set(self.outer)

    def lock(self, name: object) -> asyncio.Lock:
        """A lock among the nested calls that this scope runs side by side."""
        if self._locks is None:
            self._locks = {}
        return self._locks.setdefault(name, asyncio.Lock())

    async def clean_up(self, error: BaseException | None) -> None:
        """Run every cleanup, newest first. One that raises replaces `error` for the rest."""
        raised = None
        while self.cleanups:
            try:
                await self.cleanups.pop()(raised or error)
            except BaseException as failure:
                raised = failure
        if raised is not None:
            raise raised

    async def abort(self, error: BaseException) -> None:
        """End a failed attempt: clean up and roll back. What it held never leaves."""
        try:
            if self.cleanups or self.transaction:
                await uninterrupted(self._abort(error))
        finally:
            self.close()

    async def _abort(self, error: BaseException) -> None:
        try:
            await self.clean_up(error)
        finally:
            if self.transaction is not None:
                await self.transaction.rollback()

    @asynccontextmanager
    async def undoable(self) -> AsyncIterator[None]:
        """Take back the block's writes and messages if it raises, whoever catches the error."""
        root = self.root
        held, writes = len(self.held), len(self.writes)
        before = root.transaction if self.has_turn else None
        if before is not None:
            await before.savepoint()
        try:
            yield
            if before is not None:
                await before.release()
        except BaseException:
            del self.held[held:], self.writes[writes:]
            if self.has_turn and root.transaction is not None:
                await uninterrupted(root.transaction.undo())
            raise


def scope_of(envelope: Envelope) -> Scope:
    """The scope of the call that `envelope` is passing through, made on first use."""
    envelope = envelope._original or envelope
    scope: Scope | None = envelope._scope
    if scope is None:
        if envelope._handmade:
            raise WiringError(
                "Middleware passed a new Envelope(...) to call_next, which would lose the "
                "handler's cascades. Pass the one it was given, or envelope.replace(...)."
            )
        scope = envelope._scope = Scope(envelope)
    return scope


def holds_transaction(*, or_borrowed: bool = False) -> bool:
    """Whether this code runs inside an attempt that has one of the store's connections."""
    scope = current.get()
    while scope is not None:
        root = scope.root
        if scope.open and root.transaction is not None and (or_borrowed or not root.borrowed):
            return True
        scope = scope.outer
    return False
