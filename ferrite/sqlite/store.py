"""`SqliteMessageStore`."""

import asyncio
import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import aiosqlite

from ferrite.contracts.clock import Clock, Duration, seconds
from ferrite.contracts.errors import StoreError
from ferrite.contracts.lifetime import Check
from ferrite.contracts.store import EVERYTHING, Advanced, NoConnectionError, Want
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Write
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.dispatch.shield import uninterrupted
from ferrite.durability import transactions
from ferrite.durability.outbox import require_free_writer
from ferrite.durability.queries import checked_schema
from ferrite.sqlite.connection import Connection, on_thread
from ferrite.sqlite.operations import BEGIN, COMMIT, MIGRATIONS, ROLLBACK, SQL, Operations, scripts

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import async_sessionmaker

T = TypeVar("T")

# SQLite cannot notify, so other connections' commits are looked for this often, in seconds.
_WATCH_INTERVAL = 0.02


class SqliteMessageStore:
    """Deliveries in a SQLite file, in tables whose names begin with `schema`.

    ":memory:" is a private database that lasts as long as this object.
    """

    connections = 1
    single_writer = True
    connection_type: type = aiosqlite.Connection
    opening_statement = "BEGIN IMMEDIATE"

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        schema: str = "ferrite",
        lease: Duration = 30,
        sessions: "async_sessionmaker[Any] | None" = None,
        migrate: bool = True,
        inbox_retention: Duration = timedelta(days=7),
        poll_interval: Duration = 1,
    ) -> None:
        self.path = os.path.expanduser(path)
        if not self.path or "://" in self.path:
            raise ValueError('The SQLite store takes a file\'s path or ":memory:", not a URL.')
        if self.path == ":memory:" and sessions is not None:
            raise ValueError('An engine cannot reach ":memory:". Give both a temporary file.')
        self.schema = checked_schema(schema)
        self.lease = seconds(lease, "lease", positive=True)
        self.inbox_retention = seconds(inbox_retention, "inbox_retention", positive=True)
        self.poll_interval = seconds(poll_interval, "poll_interval", positive=True)
        self.sessions = sessions
        self.migrate = migrate
        self.resources: Mapping[Any, type] = transactions.resources_of(self)
        self._operations = Operations(schema, self.lease)
        self._file = self.path
        self._writer: Connection | None = None
        self._reader: Connection | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._turn = asyncio.Lock()

    def __repr__(self) -> str:
        return f"<SqliteMessageStore {self.path!r}, schema {self.schema!r}>"

    def beside(self, schema: str) -> "SqliteMessageStore":
        return SqliteMessageStore(
            self._file,
            schema=schema,
            lease=self.lease,
            migrate=self.migrate,
            poll_interval=self.poll_interval,
        )

    def migrations(self) -> Sequence[str]:
        return ["\n".join(scripts([each], self.schema)) for each in MIGRATIONS]

    async def open(self, clock: Clock, wake: Callable[[Collection[str]], None] | None) -> None:
        if self._writer is not None:
            raise StoreError("Another running host has this store object. Give each its own.")
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"Ferrite needs SQLite 3.35, and this is {sqlite3.sqlite_version}.")
        if self._file == ":memory:":
            # An unsynced file, since reads must not wait for a handler's transaction.
            folder = tempfile.mkdtemp(prefix="ferrite-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._file = os.path.join(folder, "store.db")
        self._clock, self._turn = clock, asyncio.Lock()
        try:
            self._writer = await self._connect()
            place = f"The schema {self.schema!r} in {self.path}"
            await self._write(self._operations.migrate, self.migrate, place)
            self._reader = await self._connect()
            if self.sessions is not None:
                [(identity,)] = await self.fetch(SQL.identity)
                sql = self._operations.sql(SQL.identity)
                await transactions.require_same_database(self, sql, identity)
        except BaseException:
            await self.close()
            raise
        if wake is not None:
            self._tasks.append(spawn(self._watch(wake)))

    async def _connect(self) -> Connection:
        connection = Connection(self._file, durable=self.path != ":memory:")
        try:
            await connection
        except sqlite3.Error as error:
            # Its thread reports to this loop as it ends, and complains if the loop has closed.
            await asyncio.to_thread(connection._thread.join)
            hint = "Name a SQLite file, or a new one in a folder that exists."
            raise StoreError(f"Cannot open {self.path}: {error}. {hint}") from None
        return connection

    async def close(self) -> None:
        await cancel(self._tasks)
        connections, self._writer, self._reader = (self._reader, self._writer), None, None
        for connection in connections:
            if connection is not None:
                await connection.disconnect()

    async def _watch(self, wake: Callable[[Collection[str]], None]) -> None:
        seen = None
        while self._writer is not None:
            with suppress(StoreError):
                # On the writer, where it changes only with other connections' commits.
                version = await on_thread(
                    self._writer, self._operations.fetch, "PRAGMA data_version"
                )
                if version != seen:
                    seen = version
                    wake((EVERYTHING,))
            await asyncio.sleep(_WATCH_INTERVAL)

    def checks(self) -> Mapping[str, Check]:
        return {}

    def _now(self) -> float:
        # The machine's clock and not a host's estimate of it, since it orders each key's line.
        return self._clock.time() if self._clock.manual else time.time()

    async def _write(self, operation: Callable[..., T], *args: Any) -> T:
        require_free_writer(self)
        async with self._turn:
            return await on_thread(_opened(self._writer), operation, *args)

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        return await on_thread(_opened(self._reader), self._operations.fetch, sql, *args)

    async def execute(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        return await self._write(self._operations.fetch, sql, *args)

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._write(self._operations.execute_many, sql, rows)

    async def write(self, writes: Sequence[Write]) -> Sequence[int | None]:
        return await self._write(lambda db: self._operations.commit(db, writes, self._now()))

    async def claim(
        self, wants: Sequence[Want], transactional_limit: int, held: Collection[int]
    ) -> Sequence[Sequence[Any]]:
        return await self._write(self._operations.claim, wants, transactional_limit, [*held])

    async def renew(self, leases: Sequence[tuple[int, int]]) -> None:
        await self.execute_many(SQL.renew, [(*each, self.lease) for each in leases])

    async def advance(self) -> Advanced:
        return await self._write(lambda db: self._operations.advance(db, self._now()))

    async def announce(self, addresses: Collection[str]) -> None:
        """Other hosts see the commit itself."""

    async def join(self, handle: object, *, savepoint: bool) -> Transaction:
        # In sqlite3's default mode a transaction opens with the first write, which this is.
        implicit = isinstance(handle, aiosqlite.Connection) and handle.isolation_level is not None
        if implicit and not self.in_transaction(handle):
            await self.run(handle, BEGIN)
        transaction = await transactions.join(self, handle, savepoint)
        await self.run(await transaction.resource(self.connection_type), SQL.take_write_lock)
        return transaction

    async def begin(self) -> Transaction:
        await self._turn.acquire()
        try:
            writer = _opened(self._writer)
            if self.sessions is not None:
                return await transactions.begin_on_engine(
                    self, lambda error: StoreError(f"SQLite failed: {error}."), self._turn.release
                )
            # A cancellation must not leave the thread to open a transaction that nobody ends.
            await uninterrupted(on_thread(writer, _lend, writer))
        except BaseException as error:
            if self._writer is not None and self._writer.lent:
                await uninterrupted(on_thread(self._writer, _take_back, self._writer, False))
            self._turn.release()
            if isinstance(error, Exception):
                raise NoConnectionError(str(error)) from error
            raise

        async def end(commit: bool) -> None:
            try:
                await on_thread(writer, _take_back, writer, commit)
            finally:
                self._turn.release()

        return transactions.SqlTransaction(self, writer, end)

    def in_transaction(self, raw: Any) -> bool:
        return bool(raw.in_transaction)

    async def run(self, raw: Any, sql: str) -> None:
        await on_thread(raw, self._operations.fetch, sql)

    async def fetch_on(self, raw: Any, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        return await on_thread(raw, self._operations.fetch, sql, *args)

    async def restart(self, raw: Any) -> None:
        await on_thread(raw, _take_back, raw, False)
        await on_thread(raw, _lend, raw)

    async def write_on(
        self, raw: Any, writes: Sequence[Write], borrowed: bool
    ) -> Sequence[int | None]:
        if not writes:
            return ()
        return await on_thread(raw, self._operations.write, writes, self._now())


def _opened(connection: Connection | None) -> Connection:
    if connection is None:
        raise NoConnectionError("The store is closed. Start the host first.")
    return connection


def _lend(db: sqlite3.Connection, connection: Any) -> None:
    db.execute(BEGIN)
    connection.lent = True
    if isinstance(connection, Connection):
        # Some errors roll the whole transaction back. A handler that caught one and wrote on
        # would autocommit; this way its write needs a BEGIN, which is refused.
        db.isolation_level = "DEFERRED"


def _take_back(db: sqlite3.Connection, connection: Any, commit: bool) -> None:
    connection.lent = False
    if isinstance(connection, Connection):
        connection.close_cursors()
    try:
        if commit:
            db.execute(COMMIT)
    finally:
        if db.in_transaction:
            db.execute(ROLLBACK)
        if isinstance(connection, Connection):
            db.row_factory, db.isolation_level, db.text_factory = None, None, str
