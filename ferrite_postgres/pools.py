"""A pool of connections, and giving up those that have gone silent.

What the store needs of asyncpg's private parts to save round trips and tasks is here.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import asyncpg

from ferrite.contracts.store import NoConnectionError
from ferrite_postgres.server import FAILURES, Server

T = TypeVar("T")


class Pool:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._pool: asyncpg.Pool[Any] | None = None
        #: False for the application's pool, which is never closed and resets its own connections.
        self.own = True
        self.in_use: set[Any] = set()

    @property
    def is_open(self) -> bool:
        return self._pool is not None

    async def open(self, size: int, given: "asyncpg.Pool[Any] | None" = None) -> None:
        self.own = given is None
        self._pool = given or await self._server.create_pool(size)

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None and self.own:
            with suppress(*FAILURES):
                async with asyncio.timeout(2):
                    await pool.close()
            pool.terminate()

    async def drop_connections(self) -> None:
        for connection in list(self.in_use):
            terminate(connection)
        if self._pool is not None:
            await self._pool.expire_connections()

    async def use(self, call: Callable[[Any], Awaitable[T]]) -> T:
        """Make one call on a connection."""
        connection = await self.acquire()
        try:
            return await call(connection)
        except (*FAILURES, asyncio.CancelledError) as failure:
            if isinstance(failure, TimeoutError | asyncio.CancelledError):
                terminate(connection)  # Or the release would wait for the server's answer.
            if isinstance(failure, asyncio.CancelledError):
                raise
            raise self._server.error(failure) from failure
        finally:
            await self.release(connection)

    async def acquire(self) -> Any:
        if self._pool is None:
            raise NoConnectionError("The store is closed. Start the host first.")
        try:
            connection = await self._pool.acquire()
        except FAILURES as failure:
            raise self._server.error(failure, NoConnectionError) from None
        self.in_use.add(connection)
        return connection

    async def release(self, connection: Any) -> None:
        try:
            if not self.own:
                await connection._holder._pool.release(connection)
            elif connection._con is not None:
                # As `Pool.release` does, but for a task to shield a reset query that we never run.
                connection._con._on_release()
                await connection._holder.release(None)
        except FAILURES:
            pass  # asyncpg has closed the connection.
        finally:
            self.in_use.discard(connection)  # Only now: a release can meet a silent socket too.

    def relend(self, connection: Any) -> Any:
        """A new handle on a connection. The old one stops working, as after a release."""
        holder = connection._holder
        connection._con._on_release()
        holder._proxy = handle = asyncpg.pool.PoolConnectionProxy(holder, connection._detach())
        self.in_use.discard(connection)
        self.in_use.add(handle)
        return handle


def in_transaction(connection: Any) -> bool:
    try:
        return bool(connection.is_in_transaction())
    except asyncpg.InterfaceError:  # The pool has taken a broken connection back.
        return False


def note_transaction(connection: Any, begun: bool) -> None:
    """Tell asyncpg of a transaction begun in SQL, so that `conn.transaction()` nests in it."""
    if (own := connection._con) is not None:
        own._top_xact = own.transaction() if begun else None


def terminate(connection: Any) -> None:
    with suppress(asyncpg.InterfaceError):
        connection.terminate()
