"""Transactions through SQLAlchemy's `AsyncSession`."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from ferrite import Bus, Command, Publish, StoreError, WiringError
from tests.durability.kit import ONCE, Outer, Written, listener, note


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    text: Mapped[str] = mapped_column(primary_key=True)


@dataclass(frozen=True)
class Add(Command[Note], name="sessions.add"):
    text: str
    commits: bool = True


async def add(command: Add, session: AsyncSession) -> tuple[Note, Publish[Written]]:
    session.add(added := Note(text=command.text))
    if command.commits:
        await session.commit()
    if command.text == "bad":
        raise ValueError("bad")
    return added, Publish(Written(command.text))


@pytest.fixture
async def sessions(database):
    engine = create_async_engine(database.engine_url)
    yield async_sessionmaker(engine)
    await engine.dispose()


@pytest.fixture
def heard():
    return []


@pytest.fixture
def builder(database, sessions, heard):
    builder = database.builder(sessions=sessions, poll_interval=600).retry(ONCE)
    return builder.handler(add).handler(listener(heard))


async def test_a_sessions_commit_only_releases_a_savepoint(database, builder, heard):
    async with builder.build() as host:
        for command in (Add("a"), Add("bad"), Add("b", commits=False)):
            await host.bus.send(command)
        assert (await host.bus.invoke(Add("c"))).text == "c"
        await host.bus.wait_until_settled(10)
    assert sorted(heard) == await database.notes() == ["a", "b", "c"]


async def test_a_session_and_a_connection_share_the_transaction(database, builder):
    async def outer(command: Outer, db: database.Connection, session: AsyncSession) -> None:
        await note(db, command.text)
        assert await session.get(Note, command.text)
        if command.text == "bad":
            raise ValueError("bad")

    async with builder.handler(outer).build() as host:
        with pytest.raises(ValueError, match="bad"):
            await host.bus.invoke(Outer("bad"))
        await host.bus.invoke(Outer("a"))
    assert await database.notes() == ["a"]


@pytest.mark.parametrize("commits", [True, False])
async def test_a_failed_nested_call_takes_back_only_its_own(database, builder, heard, commits):
    async def outer(command: Outer, bus: Bus, session: AsyncSession) -> None:
        session.add(mine := Note(text="outer"))
        for word in ("bad", "a", "bad"):
            with suppress(ValueError):
                await bus.invoke(Add(word, commits))
        await session.refresh(mine)

    async with builder.handler(outer).build() as host:
        await host.bus.invoke(Outer())
        await host.bus.wait_until_settled(10)
    assert (heard, await database.notes()) == (["a"], ["a", "outer"])


async def test_a_failed_first_call_leaves_a_transaction_that_still_rolls_back(database, builder):
    async def outer(command: Outer, bus: Bus) -> None:
        for word in ("bad", command.text):
            with suppress(ValueError):
                await bus.invoke(Add(word))
        if command.text == "undone":
            raise KeyError

    async with builder.handler(outer).build() as host:
        with pytest.raises(KeyError):
            await host.bus.invoke(Outer("undone"))
        await host.bus.invoke(Outer("a"))
    assert await database.notes() == ["a"]


async def test_a_callers_session_decides(database, sessions, builder, heard):
    async with builder.build() as host:
        for ending in ("rollback", "commit"):
            async with sessions() as session:
                await host.bus.publish(Written(f"{ending} 1"), transaction=session)
                session.add(Note(text=f"{ending} 2"))
                await host.bus.invoke(Add(f"{ending} 3"), transaction=session)
                with pytest.raises(ValueError, match="bad"):
                    await host.bus.invoke(Add("bad"), transaction=session)
                await getattr(session, ending)()
        await host.bus.wait_until_settled(10)
    assert sorted(heard) == ["commit 1", "commit 3"]
    assert await database.notes() == ["commit 2", "commit 3"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_swallowed_sql_error_in_a_session_is_a_failure(database, builder, heard):
    async def outer(command: Outer, session: AsyncSession) -> Publish[Written]:
        with suppress(DBAPIError):
            await session.execute(text("SELECT 1 / 0"))
        return Publish(Written("a"))

    async with builder.handler(outer).build() as host:
        await host.bus.send(Outer())
        await host.bus.wait_until_settled(10)
        assert len(await host.dead_letters.list()) == 1
    assert heard == []


async def test_more_calls_than_connections_all_commit(database, builder, heard):
    async with builder.build() as host:
        await asyncio.gather(*(host.bus.send(Add(f"s{n}")) for n in range(25)))
        await asyncio.gather(*(host.bus.invoke(Add(f"i{n}")) for n in range(25)))
        await host.bus.wait_until_settled(20)
    assert len(heard) == len(await database.notes()) == 50


def test_an_applications_own_session_provider_is_refused(database):
    def session() -> AsyncSession: ...

    with pytest.raises(WiringError, match="sessions="):
        database.builder().provider(session).handler(add).build()
    with pytest.raises(WiringError, match="sessions="):
        database.builder().handler(add).build()


async def test_an_engine_on_another_database_is_refused(database, tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/other.db")
    with pytest.raises(StoreError, match="store's own database"):
        await database.builder(sessions=async_sessionmaker(engine)).build().start()
    await engine.dispose()
