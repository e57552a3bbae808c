"""`database` runs a test on each store."""

import sqlite3
from contextlib import closing

import aiosqlite
import asyncpg
import pytest

from ferrite import Ferrite
from ferrite.sqlite import SqliteMessageStore
from ferrite_postgres import PostgresMessageStore
from tests.servers.workers import Workers


class Database:
    """An empty database, apart from a table `notes (text)` for handlers to write to."""

    def builder(self, **options):
        return Ferrite.builder().message_store(self.store(**options))

    async def notes(self):
        return sorted(row[0] for row in await self.query("SELECT text FROM notes"))

    async def count(self, table="ferrite.deliveries"):
        return (await self.query(f"SELECT count(*) FROM {table}"))[0][0]


class Sqlite(Database):
    Connection = aiosqlite.Connection

    def __init__(self, path):
        self.url = str(path)
        self.engine_url = f"sqlite+aiosqlite:///{path}"

    def store(self, **options):
        return SqliteMessageStore(self.url, **options)

    async def connect(self):
        return await aiosqlite.connect(self.url, isolation_level=None)

    async def query(self, sql):
        with closing(sqlite3.connect(self.url, isolation_level=None)) as db:
            return db.execute(sql.replace("ferrite.", "ferrite_")).fetchall()


class Postgres(Database):
    Connection = asyncpg.Connection

    def __init__(self, url):
        self.url = url
        self.engine_url = url.replace("postgresql://", "postgresql+asyncpg://")

    def store(self, **options):
        return PostgresMessageStore(self.url, **options)

    async def connect(self):
        return await asyncpg.connect(self.url)

    async def query(self, sql):
        connection = await self.connect()
        try:
            return [tuple(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()


@pytest.fixture(params=["sqlite", "postgres"])
async def database(request, tmp_path):
    if request.param == "sqlite":
        database = Sqlite(tmp_path / "app.db")
    else:
        database = Postgres(request.getfixturevalue("postgres_url"))
    await database.query("CREATE TABLE notes (text text)")
    return database


@pytest.fixture
async def pg(postgres_url):
    """`database`, for what only PostgreSQL has."""
    database = Postgres(postgres_url)
    await database.query("CREATE TABLE notes (text text)")
    return database


@pytest.fixture
async def connection(database):
    """The application's own connection."""
    connection = await database.connect()
    yield connection
    await connection.close()


@pytest.fixture
def workers():
    with Workers() as workers:
        yield workers
