"""Today's code opens each committed database, and finishes the work in it."""

import re

import pytest

from ferrite import Ferrite
from ferrite.testing import ManualClock
from tests.durability.conftest import Postgres, Sqlite
from tests.durability.kit import until
from tests.servers.workers import ROOT

from . import office as app
from .dumping import DUMPS, restore, schema
from .office import HOUR, START, Add, Noticed, Say

ALL = sorted(path.stem for path in DUMPS.glob("*.sql"))
STORES = ["postgres", "sqlite"]


@pytest.fixture
def empty(request, tmp_path):
    def make(name, number=0):
        if name.endswith("sqlite"):
            return Sqlite(tmp_path / f"{number}.db")
        server = request.getfixturevalue("postgres")
        url = server.create_database()
        request.addfinalizer(lambda: server.drop_database(url))
        return Postgres(url)

    return make


async def restored(empty, name):
    database = empty(name)
    await restore(database.url, (DUMPS / f"{name}.sql").read_text(encoding="utf-8"))
    return database


@pytest.mark.parametrize("name", ALL)
async def test_all_the_work_in_a_dump_is_finished_once(empty, name):
    database, office, clock = await restored(empty, name), app.Office(True), ManualClock(START)
    async with app.builder(database.url, office, clock).listen("queue://post").build() as host:
        bus = host.bus

        async def then(*expected):
            await until(lambda: len(office.done) >= len(expected))
            await bus.wait_until_settled(30)
            assert sorted(office.done) == sorted(expected)
            office.done.clear()

        # What came back through queue://post had reached this application's subscriber before.
        await then("leased", "invoice", "behind the discarded", "heard in the outbox")
        await until(lambda: hasattr(office, "token"))
        assert office.token > 2

        await bus.send(Say("remembered"), id="once")
        await bus.send(Add("closed", 10))
        await bus.start(app.Job("quick"), id="quick")
        await then()

        assert await host.queues.paused() == ["held"]
        await host.queues.resume("held")
        await then("paused")

        letters = await host.dead_letters.list()
        assert {each.message for each in letters} == {Say("dead and kept"), app.Job("failed")}
        await host.dead_letters.replay_all()
        await then("dead and kept", "behind the kept", "failed began", "dead step")

        await bus.run("doomed").cancel("No longer wanted.")
        await host.workflows.redeem((await app.tokens_of(bus.run("approved")))["b"])
        await bus.publish(Noticed("awaited"))
        await then("undo doomed began", "heard awaited")

        assert Say("scheduled") in [each.message for each in await host.scheduled.list()]
        await clock.advance(HOUR * 1.02)
        await then("scheduled", "retrying", "limited", "basket of 13", "rang at 01:00")

        assert {id: await bus.run(id).result(30) for id in app.JOBS if id != "doomed"} == {
            "quick": "quick began",
            "sleeper": "sleeper began",
            "signalled": "an early signal",
            "listener": "awaited",
            "latecomer": "early",
            "parent": "child began",
            "approved": "approved: True",
            "failed": "failed began",
        }
        assert await bus.run("doomed").status() == "cancelled"
        for id in app.JOBS:
            assert "first" in [entry.name for entry in await bus.run(id).history()]
        assert [each.message for each in await host.dead_letters.list()] == [Say("expired")]
        assert await database.count() == 1


@pytest.mark.parametrize("name", ALL)
async def test_a_dump_migrates_to_the_schema_of_a_new_database(empty, name):
    """This fails if a migration that is in a dump has been edited. Add a new one instead."""
    old, new = await restored(empty, name), empty(name, 1)
    for database in old, new:
        for each in "ferrite", "ferrite_queues":
            host = Ferrite.builder().message_store(database.store(schema=each)).build()
            await host.start(consume=False)
            await host.stop()
    assert schema(old.url) == schema(new.url)


@pytest.mark.parametrize("store", STORES)
async def test_the_newest_migration_has_a_dump_with_every_kind_of_row(empty, store):
    """This fails if a migration has been added. Run `python -m tests.formats.make`."""
    migrations = empty(store, 1).store().migrations()
    database = await restored(empty, f"{len(migrations):04}-{store}")
    tables = re.findall(r'^CREATE TABLE "?ferrite"?[._](\w+)', "".join(migrations), re.MULTILINE)
    assert "deliveries" in tables
    assert [each for each in tables if not await database.count(f"ferrite.{each}")] == []

    async def distinct(column, table):
        return {value for (value,) in await database.query(f"SELECT {column} FROM ferrite.{table}")}

    states = {"ready", "scheduled", "behind", "limited", "retrying", "parked", "dead"}
    assert await distinct("state", "deliveries") == states
    assert await distinct("kind", "records") >= {
        *("run", "run.topic", "run.listener", "run.event", "saga:office.basket", "schedule"),
        *("pause", "ferrite.replies", "ferrite.hosts"),
    }


def test_no_stored_text_depends_on_the_name_of_the_schema():
    """A store puts its schema in place of `ferrite.` all through a query, even between quotes."""
    files = [path for package in ROOT.glob("ferrite*") for path in package.rglob("*.sql")]
    assert files
    assert [path.name for path in files if "'ferrite." in path.read_text(encoding="utf-8")] == []
