"""`PostgresMessageStore`."""

import asyncio
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import asyncpg

from ferrite.contracts.clock import Clock, Duration, seconds
from ferrite.contracts.errors import StoreError
from ferrite.contracts.lifetime import Check
from ferrite.contracts.options import at_least_one
from ferrite.contracts.store import (
    EVERYTHING,
    Advanced,
    NoConnectionError,
    StaleSubscriptionsError,
    Want,
)
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Write
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.durability import transactions
from ferrite.durability.queries import checked_schema
from ferrite_postgres.floors import Floors
from ferrite_postgres.lending import Lender, Loan
from ferrite_postgres.listener import Listener
from ferrite_postgres.migrating import SQL, in_schema, migrate, standalone_scripts
from ferrite_postgres.pools import Pool, in_transaction
from ferrite_postgres.server import FAILURES, Server
from ferrite_postgres.statement import Shape, compose, payload, render

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import async_sessionmaker

# Seconds that the server may always take to answer, however short the lease.
_LEAST_TIMEOUT = 5.0
# For claims, completions, renewals and reads: apart from the handlers', which cannot starve them.
_UPKEEP_CONNECTIONS = 6


class PostgresMessageStore:
    """Deliveries in a schema of a PostgreSQL 14+ database, shared by an application's replicas.

    Handlers' transactions come from a pool of `pool_size`, or from the application's own pool or
    the engine behind `sessions` where one is given. Other keywords go to `asyncpg.connect`.
    """

    single_writer = False
    connection_type: type = asyncpg.Connection
    opening_statement = "SELECT"

    def __init__(
        self,
        url: "str | asyncpg.Pool[Any]",
        *,
        schema: str = "ferrite",
        pool_size: int = 20,
        lease: Duration = 30,
        sessions: "async_sessionmaker[Any] | None" = None,
        migrate: bool = True,
        inbox_retention: Duration = timedelta(days=7),
        poll_interval: Duration = 1,
        **connect_options: Any,
    ) -> None:
        at_least_one(pool_size, "pool_size")
        self.schema = checked_schema(schema)
        self.lease = seconds(lease, "lease", positive=True)
        self.inbox_retention = seconds(inbox_retention, "inbox_retention", positive=True)
        self.poll_interval = seconds(poll_interval, "poll_interval", positive=True)
        self.sessions = sessions
        self.migrate = migrate
        self._use(Server(url, connect_options))
        pooled = {asyncpg.pool.PoolConnectionProxy: self.connection_type}
        self.resources: Mapping[Any, type] = {**transactions.resources_of(self), **pooled}
        self.connections = self._server.pool.get_max_size() if self._server.pool else pool_size
        if sessions is not None:
            size = getattr(transactions.engine_of(self).pool, "size", None)
            self.connections = (size and size()) or pool_size
        self._timeout = max(_LEAST_TIMEOUT, self.lease / 3)
        self._channel = f"ferrite:{schema}"
        self._statements: dict[str | Shape, str] = {}
        self._floors = Floors(self._find_floors)
        self._tasks: list[asyncio.Task[None]] = []

    def _use(self, server: Server) -> None:
        self._server, self._upkeep, self._work = server, Pool(server), Pool(server)
        self._lender = Lender(server, self._work, 1)  # Until `open`, it only refuses.

    def __repr__(self) -> str:
        return f"<PostgresMessageStore on {self._server.name}, schema {self.schema!r}>"

    def beside(self, schema: str) -> "PostgresMessageStore":
        other = PostgresMessageStore(
            self._server.pool or self._server._url,
            schema=schema,
            lease=self.lease,
            migrate=self.migrate,
            poll_interval=self.poll_interval,
        )
        other._use(self._server)
        return other

    def migrations(self) -> Sequence[str]:
        return standalone_scripts(self.schema)

    async def open(self, clock: Clock, wake: Callable[[Collection[str]], None] | None) -> None:
        if self._upkeep.is_open:
            raise StoreError("Another running host has this store object. Give each its own.")
        self._clock, self._name = clock, secrets.token_hex(6)
        try:
            pooled = await self._prepare()
        except (*FAILURES, ValueError) as failure:
            error = self._server.error(failure)
            raise StoreError(f"{error}. Check the URL, and that the server is up.") from None
        await self._upkeep.open(_UPKEEP_CONNECTIONS)
        await self._work.open(self.connections, self._server.pool)
        # A new one, since a call that outlived the last stop may never give its turn back.
        self._lender = Lender(self._server, self._work, self.connections, pooled=pooled)
        if pooled:
            self.poll_interval = min(self.poll_interval, 0.1)
        channel = None if pooled else self._channel

        def heard(addresses: Collection[str]) -> None:
            if EVERYTHING in addresses:
                self._floors.forget()  # After a reconnection, this may be another server.
            if wake is not None:
                wake(addresses)

        self._listener = Listener(self._server, channel, self._name, heard, self._drop_connections)
        self._tasks.append(spawn(self._listener.run(self._timeout)))
        try:
            await self._listener.tried.wait()
        except BaseException:
            await self.close()
            raise

    async def _prepare(self) -> bool:
        """Check the server and the schema. True if a pooler such as PgBouncer is in between."""
        connection = await self._server.connect()
        try:
            if connection.get_server_version().major < 14:
                raise StoreError(f"{self._server.name} is too old. Ferrite needs version 14.")
            # A pooler makes up the process id that it tells clients.
            same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid():d}"
            pooled: bool = await connection.execute(same, timeout=self._timeout) == "SELECT 0"
            if pooled and "statement_cache_size" not in self._server.options:
                self._server.options["statement_cache_size"] = 0
                await connection.close()
                connection = await self._server.connect()
            await migrate(connection, self.schema, self.migrate)
            if self.sessions is not None:
                sql = self._sql(SQL.identity)
                await transactions.require_same_database(self, sql, await connection.fetchval(sql))
            await connection.close()
            return pooled
        finally:
            connection.terminate()

    async def close(self) -> None:
        await cancel(self._tasks)
        await asyncio.gather(self._upkeep.close(), self._work.close())

    async def _drop_connections(self) -> None:
        """A handler on a silent socket would otherwise wait forever, with its lease renewed."""
        await self._upkeep.drop_connections()
        await self._work.drop_connections()
        if self.sessions is not None:
            await transactions.engine_of(self).dispose(close=False)  # Closing would wait too.

    def checks(self) -> Mapping[str, Check]:
        return {"store listener": self._listener.check}

    def _sql(self, sql: str | Shape) -> str:
        text = self._statements.get(sql)
        if text is None:
            portable = sql if isinstance(sql, str) else render(sql)
            text = self._statements[sql] = in_schema(portable, self.schema)
        return text

    def _now(self) -> float | None:
        return self._clock.time() if self._clock.manual else None

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        rows: list[Any] = await self._upkeep.use(
            lambda connection: connection.fetch(self._sql(sql), *args, timeout=self._timeout)
        )
        return rows

    execute = fetch

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._upkeep.use(lambda c: c.executemany(self._sql(sql), rows, timeout=self._timeout))

    async def write(self, writes: Sequence[Write]) -> Sequence[int | None]:
        return await self._upkeep.use(lambda raw: self._write(raw, writes, shared=True))

    async def _write(
        self, raw: Any, writes: Sequence[Write], *, shared: bool = False, wake: bool = False
    ) -> Sequence[int | None]:
        channel, timeout = self._channel if wake else None, self._timeout if shared else None
        shape, arguments = compose(writes, self._now(), self.lease, channel, shared=shared)
        row = await raw.fetchrow(self._sql(shape), *arguments, timeout=timeout)
        if row is None:
            raise StaleSubscriptionsError("The subscriptions have changed.")
        return row["seqs"] or ()

    async def claim(
        self, wants: Sequence[Want], transactional_limit: int, held: Collection[int]
    ) -> Sequence[Sequence[Any]]:
        columns = [*zip(*wants, strict=True), await self._floors.of([w.address for w in wants])]
        return await self.fetch(SQL.claim, self.lease, *columns, transactional_limit, held)

    async def _find_floors(self, addresses: list[str], known: list[int]) -> list[int]:
        return [floor for (floor,) in await self.fetch(SQL.floors, addresses, known)]

    async def renew(self, leases: Sequence[tuple[int, int]]) -> None:
        await self.fetch(SQL.renew, self.lease, *zip(*leases, strict=True))

    async def advance(self) -> Advanced:
        return Advanced(*(await self.fetch(SQL.advance, self._now()))[0])

    async def announce(self, addresses: Collection[str]) -> None:
        await self.fetch(SQL.announce, self._channel, payload(self._name, addresses))

    async def join(self, handle: object, *, savepoint: bool) -> Transaction:
        return await transactions.join(self, handle, savepoint)

    async def begin(self) -> Transaction:
        if self.sessions is not None and self._work.is_open:
            try:
                return await transactions.begin_on_engine(
                    self, self._server.error, lambda: None, self._work.in_use
                )
            except Exception as failure:
                raise self._server.error(failure, NoConnectionError) from None
        lender = self._lender
        loan = Loan(lender, await lender.begin(), self.schema)
        return transactions.SqlTransaction(self, loan.connection, loan.end, defers=loan.defers)

    def in_transaction(self, raw: Any) -> bool:
        return in_transaction(raw)

    async def run(self, raw: Any, sql: str) -> None:
        try:
            await raw.execute(sql)
        except FAILURES as failure:
            raise self._server.error(failure) from failure

    async def fetch_on(self, raw: Any, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        try:
            rows: list[Any] = await raw.fetch(self._sql(sql), *args, timeout=self._timeout)
        except FAILURES as failure:
            raise self._server.error(failure) from failure
        return rows

    async def restart(self, raw: Any) -> None:
        await self.run(raw, "ROLLBACK AND CHAIN")

    async def write_on(
        self, raw: Any, writes: Sequence[Write], borrowed: bool
    ) -> Sequence[int | None]:
        try:
            return await self._write(raw, writes, wake=borrowed)
        except FAILURES as failure:
            raise self._server.error(failure) from failure
