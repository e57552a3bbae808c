"""The part of a store's transactions that is the same on every database."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from ferrite.contracts.errors import StoreError, WiringError
from ferrite.contracts.writes import Write

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_sessionmaker

#: Commits if given True, rolls back if given False, and gives the connection back either way.
Ending = Callable[[bool], Awaitable[None]]


class Dialect(Protocol):
    """How to work on one driver's connection."""

    connection_type: type
    sessions: "async_sessionmaker[Any] | None"
    #: What to run through SQLAlchemy so that the driver's transaction has really begun.
    opening_statement: str

    def in_transaction(self, raw: Any) -> bool: ...

    async def run(self, raw: Any, sql: str) -> None: ...

    async def fetch_on(self, raw: Any, sql: str, *args: Any) -> Sequence[Sequence[Any]]: ...

    async def restart(self, raw: Any) -> None:
        """Roll back, and begin again."""

    async def write_on(
        self, raw: Any, writes: Sequence[Write], borrowed: bool
    ) -> Sequence[int | None]:
        """Write without committing. Raises if an earlier error has doomed the transaction."""


class SqlTransaction:
    """A transaction that `ending` ends or, where that is None, one that a caller has lent."""

    def __init__(
        self,
        dialect: Dialect,
        raw: Any,
        ending: Ending | None,
        wrapper: "AsyncConnection | None" = None,
        defers: Callable[[Sequence[Write]], bool] | None = None,
    ) -> None:
        self.borrowed = ending is None
        self._dialect = dialect
        self._raw = raw
        self._ending = ending
        self._wrapper = wrapper
        # True for the writes that `ending` will send along with its commit.
        self._defers = defers
        self._session: AsyncSession | None = None
        self._depth = 0
        # Savepoints that stand for the whole transaction: one in a caller's, for `invoke`.
        self._floor = 0
        self._open = True

    async def guard_lender(self) -> None:
        """Keep a failure from touching what the caller wrote before."""
        await self.savepoint()
        self._floor = 1

    async def resource(self, kind: type) -> Any:
        if kind is self._dialect.connection_type:
            return self._raw
        if self._wrapper is None or self._dialect.sessions is None:
            raise WiringError(
                "The handler asks for an AsyncSession, but transaction= was given a bare "
                "connection. Pass the session."
            )
        if self._session is None:
            self._session = self._dialect.sessions(
                bind=self._wrapper, join_transaction_mode="create_savepoint", expire_on_commit=False
            )
        return self._session

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        return await self._dialect.fetch_on(self._raw, sql, *args)

    async def flush(self) -> None:
        # Releases the session's own savepoint, which must never straddle one of ours.
        if self._session is not None and self._session.in_transaction():
            await self._session.commit()

    async def savepoint(self) -> None:
        await self.flush()
        await self._dialect.run(self._raw, f"SAVEPOINT ferrite_{self._depth + 1}")
        self._depth += 1

    async def release(self) -> None:
        await self.flush()
        await self._dialect.run(self._raw, f"RELEASE SAVEPOINT ferrite_{self._depth}")
        self._depth -= 1

    async def undo(self) -> None:
        if self._session is not None:
            await self._session.rollback()
            self._session.expire_all()
        if not self._depth:
            return await self._dialect.restart(self._raw)
        await self._dialect.run(self._raw, f"ROLLBACK TO SAVEPOINT ferrite_{self._depth}")
        if self._depth > self._floor:
            await self.release()

    async def commit(self, writes: Sequence[Write]) -> Sequence[int | None]:
        await self.flush()
        if not self._dialect.in_transaction(self._raw):
            raise StoreError(
                "The transaction ended before the handler did: its connection was lost, or the "
                "handler ran COMMIT or ROLLBACK itself. Return to commit, and raise to roll back."
            )
        seqs: Sequence[int | None] = ()
        if self._defers is None or not self._defers(writes):
            seqs = await self._dialect.write_on(self._raw, writes, self.borrowed)
        if self._session is not None:
            await self._session.close()
        if self.borrowed and self._depth:
            await self.release()
        self._open = False
        if self._ending is not None:
            await self._ending(True)
        return seqs

    async def rollback(self) -> None:
        if not self._open:
            return
        self._open = False
        # If these fail the connection is broken, and the database rolls back by itself.
        if self._session is not None:
            with suppress(Exception):
                await self._session.close()
        with suppress(Exception):
            if self._ending is not None:
                await self._ending(False)
            elif self._depth:
                await self._dialect.run(self._raw, "ROLLBACK TO SAVEPOINT ferrite_1")
                await self._dialect.run(self._raw, "RELEASE SAVEPOINT ferrite_1")


async def join(dialect: Dialect, handle: Any, savepoint: bool) -> SqlTransaction:
    """Work inside the transaction of a caller's connection or SQLAlchemy session."""
    raw, wrapper = handle, None
    if hasattr(handle, "sync_session"):
        if savepoint:
            await handle.flush()  # So that the handler sees what the caller has added.
        handle = await handle.connection()
    if hasattr(handle, "get_raw_connection"):
        raw, wrapper = await _driver_connection(dialect, handle), handle
    kind = dialect.connection_type
    if not isinstance(raw, kind):
        driver = kind.__module__.partition(".")[0]
        raise TypeError(
            f"transaction= takes an {driver}.Connection, or an AsyncSession on {driver}, "
            f"not a {type(raw).__name__}."
        )
    if not dialect.in_transaction(raw):
        raise StoreError(
            "transaction= was given a connection with no open transaction, so a rollback could "
            "not take the message back. Begin one first, or leave transaction= out."
        )
    transaction = SqlTransaction(dialect, raw, None, wrapper)
    if savepoint:
        await transaction.guard_lender()
    return transaction


async def begin_on_engine(
    dialect: Dialect,
    translate: Callable[[BaseException], StoreError],
    after: Callable[[], None],
    in_use: set[Any] | None = None,
) -> SqlTransaction:
    """A transaction on the engine behind `sessions`. `after` is called once it has ended.

    Until then, its driver's connection is in `in_use`. `translate` gives the store's own error for
    a commit that failed, which tells a lost race from a commit that may have happened.
    """
    wrapper: AsyncConnection = await engine_of(dialect).connect()
    tracked, raw = set() if in_use is None else in_use, None

    async def end(commit: bool) -> None:
        try:
            if commit:
                await wrapper.commit()
        except Exception as failure:
            raise translate(getattr(failure, "orig", None) or failure) from failure
        finally:
            tracked.discard(raw)
            try:
                await wrapper.close()
            finally:
                after()

    try:
        raw = (await wrapper.get_raw_connection()).driver_connection
        tracked.add(raw)
        await _driver_connection(dialect, wrapper)
    except BaseException:
        tracked.discard(raw)
        await wrapper.close()
        raise
    return SqlTransaction(dialect, raw, end, wrapper)


async def _driver_connection(dialect: Dialect, wrapper: "AsyncConnection") -> Any:
    raw = (await wrapper.get_raw_connection()).driver_connection
    if not wrapper.in_transaction():
        await wrapper.begin()
    # SQLAlchemy sends BEGIN only with its first statement; a write before that would autocommit.
    if isinstance(raw, dialect.connection_type) and not dialect.in_transaction(raw):
        await wrapper.exec_driver_sql(dialect.opening_statement)
    return raw


def engine_of(dialect: Dialect) -> Any:
    engine = getattr(dialect.sessions, "kw", {}).get("bind")
    if not hasattr(engine, "sync_engine") or not hasattr(engine, "connect"):
        raise TypeError("sessions= takes async_sessionmaker(engine), with an AsyncEngine.")
    return engine


def resources_of(dialect: Dialect) -> dict[Any, type]:
    """The types that a handler can ask for to get a transaction."""
    resources: dict[Any, type] = {dialect.connection_type: dialect.connection_type}
    if dialect.sessions is not None:
        from sqlalchemy.ext.asyncio import AsyncSession

        engine_of(dialect)
        resources |= dict.fromkeys((AsyncSession, dialect.sessions.class_), AsyncSession)
    return resources


async def require_same_database(dialect: Dialect, sql: str, identity: int) -> None:
    """Refuse an engine on which a handler's commit could not include its messages."""
    try:
        async with engine_of(dialect).connect() as wrapper:
            raw = await _driver_connection(dialect, wrapper)
            usable = isinstance(raw, dialect.connection_type) and dialect.in_transaction(raw)
            usable = usable and (await wrapper.exec_driver_sql(sql)).scalar() == identity
        cause = ""
    except Exception as error:
        usable, cause = False, f" It gave {type(error).__name__}."
    if not usable:
        driver = dialect.connection_type.__module__.partition(".")[0]
        raise StoreError(
            f"The engine behind sessions= must reach the store's own database, through {driver} "
            f"and not in autocommit.{cause} Give both the same URL or file."
        )
