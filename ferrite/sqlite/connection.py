"""The store's own connections, each on its thread."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

import aiosqlite

from ferrite.contracts.errors import StoreError

T = TypeVar("T")

#: Seconds to wait for another process's write lock.
BUSY_TIMEOUT = 10.0


class Connection(aiosqlite.Connection):
    """While lent to a handler, it cannot be made to commit without the delivery's completion."""

    lent = False

    def __init__(self, path: str, durable: bool) -> None:
        super().__init__(lambda: self._open(path, durable), iter_chunk_size=64)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    async def _execute(self, fn: Any, *args: Any, **kwargs: Any) -> Any:
        result = await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]
        if isinstance(result, sqlite3.Cursor):
            self._cursors.add(result)
        return result

    def close_cursors(self) -> None:
        """One that a handler left half read would block this commit, or every later write."""
        while self._cursors:
            with suppress(KeyError):  # Collected just now.
                self._cursors.pop().close()

    def _open(self, path: str, durable: bool) -> sqlite3.Connection:
        db = sqlite3.connect(path, timeout=BUSY_TIMEOUT, isolation_level=None)
        deadline = time.monotonic() + BUSY_TIMEOUT
        while True:
            try:
                db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.Error as error:
                # Switching to WAL ignores the busy timeout when hosts race to do it.
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    db.close()
                    raise
                time.sleep(0.01)
        # Under NORMAL, a power failure could undo a commit that a sender was told of.
        db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        db.set_authorizer(self._authorize)
        return db

    def _authorize(self, action: int, *_: object) -> int:
        refused = self.lent and action == sqlite3.SQLITE_TRANSACTION
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    async def commit(self) -> None:
        """Does nothing: a handler's writes commit when its attempt does."""

    async def rollback(self) -> None:
        raise StoreError("A handler cannot roll back its transaction and go on. Raise instead.")

    async def close(self) -> None:
        raise StoreError("This connection is the store's own, and closes with the host.")

    async def disconnect(self) -> None:
        await super().close()


async def on_thread(connection: aiosqlite.Connection, fn: Callable[..., T], *args: Any) -> T:
    """Call `fn` with the underlying connection. aiosqlite's public calls take a trip each."""
    try:
        result: T = await connection._execute(fn, connection._conn, *args)  # type: ignore[no-untyped-call]
    except (sqlite3.Error, ValueError) as error:  # ValueError: the connection is closed.
        hint = ""
        if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
            hint = " If your own connection has a transaction open, pass it as transaction=."
        raise StoreError(f"SQLite failed: {error}.{hint}") from error
    return result
