"""What a session only finds out once its handler has returned."""

import asyncio
from dataclasses import dataclass

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from ferrite import Attempt, Command, Retry, StoreError


class Base(DeclarativeBase):
    pass


class Seat(Base):
    __tablename__ = "seats"
    number: Mapped[int] = mapped_column(primary_key=True)


@dataclass(frozen=True)
class Book(Command[int]):
    pass


@pytest.fixture
async def sessions_on():
    engines = []

    def make(database):
        engines.append(create_async_engine(database.engine_url))
        return async_sessionmaker(engines[-1])

    yield make
    for engine in engines:
        await engine.dispose()


async def test_an_invoke_is_retried_when_its_last_flush_fails(database, sessions_on):
    async def book(command: Book, session: AsyncSession, attempt: Attempt) -> int:
        session.add(Seat(number=attempt))
        return attempt

    await database.query("CREATE TABLE seats (number integer PRIMARY KEY)")
    builder = database.builder(sessions=sessions_on(database))
    async with builder.handler(book, retry=Retry(2, wait=0, on=IntegrityError)).build() as host:
        assert [await host.bus.invoke(Book()) for _ in range(2)] == [1, 2]
        with pytest.raises(IntegrityError):
            await host.bus.invoke(Book())


async def test_a_serialization_failure_at_the_commit_runs_the_handler_again(pg, sessions_on):
    both_wrote, runs = asyncio.Barrier(2), []

    async def book(command: Book, session: AsyncSession) -> int:
        runs.append(command)
        taken = await session.scalar(text("SELECT count(*) FROM seats"))
        await session.execute(text("INSERT INTO seats VALUES (:n)"), {"n": taken + 1})
        if len(runs) <= 2:
            await both_wrote.wait()
        return taken + 1

    await pg.query("CREATE TABLE seats (number integer)")
    sessions = sessions_on(pg)
    sessions.kw["bind"].update_execution_options(isolation_level="SERIALIZABLE")
    # A rerun that overlaps the winner's commit may lose again, in a statement of its own.
    rule = Retry(20, wait=0.01, on=lambda error: "could not serialize" in str(error))
    async with pg.builder(sessions=sessions).handler(book, retry=rule).build() as host:
        seats = await asyncio.gather(host.bus.invoke(Book()), host.bus.invoke(Book()))
    assert sorted(seats) == [1, 2]


async def test_a_commit_that_fails_is_a_store_error_and_is_not_retried(pg, sessions_on):
    runs = []

    async def book(command: Book, session: AsyncSession) -> int:
        runs.append(await session.execute(text("INSERT INTO seats VALUES (1), (1)")))
        return 1

    await pg.query("CREATE TABLE seats (number integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    builder = pg.builder(sessions=sessions_on(pg)).handler(book, retry=Retry(3, wait=0))
    async with builder.build() as host:
        with pytest.raises(StoreError, match="seats_number_key"):
            await host.bus.invoke(Book())
    assert len(runs) == 1
