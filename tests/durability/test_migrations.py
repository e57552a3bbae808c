"""Bringing a schema up to date."""

import asyncio

import pytest

from ferrite import StoreError
from ferrite.sqlite import operations
from ferrite_postgres import migrating
from tests.durability.conftest import Sqlite
from tests.durability.kit import Written, listener

VERSION = len(migrating.MIGRATIONS)


async def start_and_stop(database, **options):
    async with database.builder(**options).handler(listener([])).build():
        pass


def add_migration(monkeypatch, sql):
    for module in (operations, migrating):
        monkeypatch.setattr(module, "MIGRATIONS", [*module.MIGRATIONS[:VERSION], sql])


async def test_hosts_that_race_apply_each_migration_once(database, monkeypatch):
    await asyncio.gather(*(start_and_stop(database) for _ in range(6)))
    add_migration(monkeypatch, "INSERT INTO notes VALUES ('migrated');\n")
    await asyncio.gather(*(start_and_stop(database) for _ in range(6)))
    assert await database.notes() == ["migrated"]
    assert await database.count("ferrite.migrations") == VERSION + 1


async def test_a_migration_that_fails_changes_nothing(database, monkeypatch):
    await start_and_stop(database)
    add_migration(monkeypatch, "INSERT INTO notes VALUES ('half');\nSELECT nonsense;\n")
    with pytest.raises(StoreError, match="nonsense"):
        await start_and_stop(database)
    assert (await database.notes(), await database.count("ferrite.migrations")) == ([], VERSION)


async def test_migrate_false_only_verifies(database):
    for _ in range(2):
        with pytest.raises(StoreError, match=r"at version 0.*migrate=False"):
            await start_and_stop(database, migrate=False)
    await start_and_stop(database)
    await start_and_stop(database, migrate=False)


async def test_a_newer_schema_is_refused(database):
    await start_and_stop(database)
    await database.query(f"INSERT INTO ferrite.migrations (version) VALUES ({VERSION + 1})")
    with pytest.raises(StoreError, match=r"newer than.*Upgrade ferrite-bus"):
        await start_and_stop(database)


async def test_schemas_keep_applications_apart(database):
    mine, theirs = [], []
    one = database.builder(schema="select").handler(listener(mine), name="one").build()
    other = database.builder(schema="My-ferrite").handler(listener(theirs), name="two").build()
    async with one, other:
        await other.bus.publish(Written("a"), key="k", id="1")
        await other.bus.wait_until_settled()
        await one.bus.wait_until_settled()
    assert (mine, theirs) == ([], ["a"])
    with pytest.raises(ValueError, match="schema must be"):
        database.store(schema='x"; DROP TABLE notes')


async def test_both_stores_have_the_same_tables_and_columns(pg, tmp_path):
    sqlite = Sqlite(tmp_path / "app.db")
    for database in (pg, sqlite):
        await start_and_stop(database)
    on_postgres = await pg.query(
        "SELECT 'ferrite_' || table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = 'ferrite' AND data_type <> 'xid8'"
    )
    on_sqlite = await sqlite.query(
        "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type = 'table' AND t.name LIKE 'ferrite%'"
    )
    assert sorted(on_postgres) == sorted(on_sqlite)
