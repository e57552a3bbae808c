"""Lending transactions to handlers.

Round trips decide a transactional handler's speed. A delivery's completion travels with the
COMMIT and, while others wait for a connection, so does the next one's BEGIN.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

from ferrite.contracts.store import NoConnectionError
from ferrite.contracts.writes import Settlement, Write
from ferrite.dispatch.lanes import in_background
from ferrite_postgres.migrating import in_schema
from ferrite_postgres.pools import Pool, in_transaction, note_transaction, terminate
from ferrite_postgres.server import FAILURES, Server

# What a handler `SET`, such as a tenant, must not reach the next one.
_COMMIT = "COMMIT; RESET ROLE; RESET ALL"
# The resets commit by themselves, or the next handler's rollback would take them back.
_COMMIT_AND_BEGIN = "COMMIT; BEGIN; RESET ROLE; RESET ALL; COMMIT; BEGIN"
# Seconds for which a waiter is kept for one commit, which may itself be waiting for a lock.
_PATIENCE = 0.05

#: Gives a connection in a new transaction, or None for the right to take one from the pool.
Turn = asyncio.Future[Any]


class Lender:
    def __init__(self, server: Server, pool: Pool, size: int, *, pooled: bool = False) -> None:
        self._server = server
        self._pool = pool
        # A pooler serves its other clients, such as lease renewals, only between transactions.
        self._hands_on = pool.own and not pooled
        self._free = size
        self._background: deque[Turn] = deque()
        self._callers: deque[Turn] = deque()
        # Background work goes first on four turns of five. Finishing what was accepted slows down
        # the callers that send more, where equal turns would let a backlog grow without end.
        usual = self._background, self._callers
        self._orders = cycle([usual, usual, usual, usual, usual[::-1]])

    async def begin(self) -> Any:
        """A connection in a transaction, for `commit` or `rollback` to take back."""
        if self._free:
            self._free -= 1
            connection = await self._open()
        else:
            connection = await self._wait() or await self._open()
        note_transaction(connection, True)
        return connection

    async def _wait(self) -> Any:
        turn: Turn = asyncio.get_running_loop().create_future()
        waiting = self._background if in_background.get() else self._callers
        waiting.append(turn)
        try:
            return await turn
        except asyncio.CancelledError:
            if turn in waiting:  # While every connection is stuck, nothing else would drop it.
                waiting.remove(turn)
            if not turn.cancel() and not turn.cancelled():  # The turn came just before.
                await self.rollback(turn.result())
            raise

    async def _open(self) -> Any:
        connection = None
        try:
            connection = await self._pool.acquire()
            await connection.execute("BEGIN")
        except BaseException as failure:
            if connection is not None:
                terminate(connection)
            await self.rollback(connection)
            if isinstance(failure, FAILURES):
                raise self._server.error(failure, NoConnectionError) from None
            raise
        return connection

    async def commit(self, connection: Any, last: str) -> None:
        """Run the statements in `last`, and commit."""
        # Only for one that waits already, or its now() would be earlier than its caller's.
        heir = self._next() if self._hands_on and self._pool.is_open else None
        ending = _COMMIT_AND_BEGIN if heir else _COMMIT if self._pool.own else "COMMIT"
        timer = heir and heir.get_loop().call_later(_PATIENCE, self._put_back, heir)
        try:
            await connection.execute(last + ending)
            if heir and not heir.done() and in_transaction(connection):
                heir.set_result(self._pool.relend(connection))
                connection = None
        except FAILURES as failure:
            raise self._server.error(failure) from failure
        finally:
            if timer and heir:
                timer.cancel()
                self._put_back(heir)
            if connection is not None:
                await self.rollback(connection)

    async def rollback(self, connection: Any) -> None:
        """Give up a turn, with its connection if it has one and whatever is open on that."""
        try:
            if connection is not None:
                note_transaction(connection, False)
                try:
                    if in_transaction(connection):
                        with suppress(*FAILURES):  # The server then rolls back by itself.
                            await connection.execute("ROLLBACK")
                finally:
                    await self._pool.release(connection)
        finally:
            self._free += 1
            self._serve()

    def _next(self) -> Turn | None:
        for waiting in next(self._orders):
            while waiting:
                if not (turn := waiting.popleft()).done():
                    return turn
        return None

    def _put_back(self, turn: Turn) -> None:
        if not turn.done():
            self._background.appendleft(turn)
            self._serve()

    def _serve(self) -> None:
        while self._free and (turn := self._next()):
            self._free -= 1
            turn.set_result(None)


class Loan:
    """One handler's transaction."""

    def __init__(self, lender: Lender, connection: Any, schema: str) -> None:
        self.connection = connection
        self._lender = lender
        self._schema = schema
        self._last = ""

    def defers(self, writes: Sequence[Write]) -> bool:
        """Whether these can travel with the COMMIT, which binds no values: integers alone can."""
        match writes:
            case []:
                # Fails in an aborted transaction, whose COMMIT alone would pass for a success.
                self._last = "SELECT; "
            case [Settlement(seq, fence, "done")]:
                sql = f"SELECT ferrite.complete_one({seq:d}, {fence:d}); "
                self._last = in_schema(sql, self._schema)
        return bool(self._last)

    async def end(self, commit: bool) -> None:
        if commit:
            return await self._lender.commit(self.connection, self._last)
        if not in_transaction(self.connection):
            terminate(self.connection)  # The handler's own COMMIT has kept whatever it SET.
        await self._lender.rollback(self.connection)
