"""A store's pooled connections: lending them, and giving up those that have gone silent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import asyncpg

from ferrite.contracts.store import NoConnectionError
from ferrite.durability.transactions import Ending
from ferrite_postgres.server import FAILURES, Server

T = TypeVar("T")

# For claims, completions, renewals and reads: apart from the handlers', which cannot starve them.
_UPKEEP_CONNECTIONS = 6


class Pools:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._upkeep: asyncpg.Pool[Any] | None = None
        self._work: asyncpg.Pool[Any] | None = None
        self.in_use: set[Any] = set()

    @property
    def is_open(self) -> bool:
        return self._upkeep is not None

    async def open(self, transactions: int) -> None:
        self._upkeep = await self._server.create_pool(_UPKEEP_CONNECTIONS)
        self._work = self._server.pool or await self._server.create_pool(transactions)

    async def close(self) -> None:
        pools = [p for p in (self._upkeep, self._work) if p and p is not self._server.pool]
        self._upkeep = self._work = None
        with suppress(*FAILURES):
            async with asyncio.timeout(2):
                await asyncio.gather(*(pool.close() for pool in pools))
        for pool in pools:
            pool.terminate()

    async def drop_connections(self) -> None:
        for connection in list(self.in_use):
            _terminate(connection)
        for pool in (self._upkeep, self._work):
            if pool is not None:
                await pool.expire_connections()

    async def use(self, call: Callable[[Any], Awaitable[T]]) -> T:
        """Make one call on a connection that no handler can be holding."""
        pool = self._upkeep
        connection = await self._acquire(pool)
        try:
            return await call(connection)
        except (*FAILURES, asyncio.CancelledError) as failure:
            if isinstance(failure, TimeoutError | asyncio.CancelledError):
                _terminate(connection)  # Or the release would wait for the server's answer.
            if isinstance(failure, asyncio.CancelledError):
                raise
            raise self._server.error(failure) from failure
        finally:
            await self._release(pool, connection)

    async def begin(self) -> tuple[Any, Ending]:
        """A connection for a handler, in a transaction, and what ends that."""
        pool = self._work
        connection = await self._acquire(pool)
        # Through asyncpg's own object, so that a handler's `conn.transaction()` nests in it.
        transaction = connection.transaction()

        async def end(commit: bool) -> None:
            try:
                if not commit:
                    await transaction.rollback()
                    return
                ongoing = connection.is_in_transaction()  # The last write may have committed.
                connection._con._top_xact = None  # Tell asyncpg, since its object is not used.
                if ongoing:
                    await connection.execute(self._server.commit)
            except FAILURES as failure:
                raise self._server.error(failure) from failure
            finally:
                await self._release(pool, connection)

        try:
            await transaction.start()
        except BaseException as failure:
            _terminate(connection)
            await self._release(pool, connection)
            if isinstance(failure, FAILURES):
                raise self._server.error(failure, NoConnectionError) from None
            raise
        return connection, end

    async def _acquire(self, pool: "asyncpg.Pool[Any] | None") -> Any:
        if pool is None:
            raise NoConnectionError("The store is closed. Start the host first.")
        try:
            connection = await pool.acquire()
        except FAILURES as failure:
            raise self._server.error(failure, NoConnectionError) from None
        self.in_use.add(connection)
        return connection

    async def _release(self, pool: Any, connection: Any) -> None:
        try:
            with suppress(*FAILURES):
                await pool.release(connection)
        finally:
            self.in_use.discard(connection)  # Only now: a release can meet a silent socket too.


def _terminate(connection: Any) -> None:
    with suppress(asyncpg.InterfaceError):
        connection.terminate()
