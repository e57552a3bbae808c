"""The database, or the way to it, fails under a running host."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from ferrite import Attempt, Retry, StoreError
from tests.durability.conftest import Postgres
from tests.durability.kit import ONCE, Outer, Write, Written, listener, note, until, writer
from tests.servers import Proxy


async def turns(host, ok):
    async def has_turned():
        return (await host.health()).ok == ok

    await until(has_turned, 30)


async def test_a_host_whose_listener_is_cut_catches_up_and_listens_again(pg):
    heard = []
    consumer = pg.builder(poll_interval=600, server_settings={"application_name": "consumer"})
    async with consumer.handler(listener(heard)).build() as host, pg.builder().build() as api:
        assert await pg.query(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'consumer' AND (query LIKE 'LISTEN%' OR query = 'SELECT')"
        )
        await api.bus.publish(Written("while deaf"))
        await until(lambda: heard)
        await turns(host, ok=True)
        await api.bus.publish(Written("afterwards"))
        await until(lambda: len(heard) == 2)


async def test_work_resumes_after_the_database_crashes(pg, postgres):
    heard, inside, go = [], asyncio.Event(), asyncio.Event()

    async def unfinished(command: Outer) -> None:
        inside.set()
        await go.wait()
        heard.append("finished during the outage")

    builder = pg.builder().retry(ONCE).handler(writer(pg)).handler(listener(heard))
    async with builder.handler(unfinished).build() as host:
        await host.bus.send(Outer())
        await host.bus.send(Write("due during the outage"), delay=1)
        await inside.wait()
        postgres.kill()
        go.set()
        await turns(host, ok=False)
        for call in (host.bus.send, host.bus.invoke):
            with pytest.raises(StoreError):
                await call(Write("refused"))
        await asyncio.to_thread(postgres.start)
        await turns(host, ok=True)
        await until(lambda: len(heard) == 2)
        await host.bus.wait_until_settled()
    assert sorted(heard) == ["due during the outage", "finished during the outage"]
    assert await pg.count() == 0


@pytest.mark.parametrize("through", ["pool", "engine"])
async def test_a_handler_on_a_silent_socket_is_retried(pg, through, monkeypatch):
    monkeypatch.setattr("ferrite_postgres.listener._PING_INTERVAL", 0.1)
    monkeypatch.setattr("ferrite_postgres.store._LEAST_TIMEOUT", 1.5)

    async def outer(command: Outer, db: asyncpg.Connection, attempt: Attempt) -> None:
        if command.text == "cut off" and attempt == 1:
            proxy.black_hole(new=False)
        await note(db, command.text)

    async with AsyncExitStack() as stack:
        proxy = stack.enter_context(Proxy(pg.url))
        behind, options = Postgres(proxy.url), {}
        if through == "engine":
            engine = create_async_engine(behind.engine_url)
            stack.push_async_callback(engine.dispose)
            options["sessions"] = async_sessionmaker(engine)
        async with behind.builder(lease=3, **options).handler(outer).build() as host:
            # These leave idle connections, which go silent too.
            await asyncio.gather(*(host.bus.invoke(Outer("before")) for _ in range(3)))
            await host.bus.send(Outer("cut off"))
            await until(lambda: pg.count("notes WHERE text = 'cut off'"))
            await turns(host, ok=True)
            proxy.restore()  # What the first attempt wrote arrives now, and must not commit.
    assert await pg.notes() == ["before"] * 3 + ["cut off"]


async def test_a_host_reports_a_black_hole_and_can_stop_inside_it(pg):
    with Proxy(pg.url) as proxy:
        host = Postgres(proxy.url).builder().handler(listener([])).build()
        await host.start()
        proxy.black_hole()
        assert not (await host.health()).checks["store"].ok
        await asyncio.wait_for(host.stop(0), 20)


@pytest.mark.parametrize("call", ["send", "invoke"])
async def test_a_commit_whose_answer_is_lost_is_not_made_twice(pg, call):
    heard, gate = [], await pg.connect()
    await gate.execute("""
        CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON notes INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION wait();
        SELECT pg_advisory_lock(1);
    """)
    with Proxy(pg.url) as proxy:
        builder = Postgres(proxy.url).builder(lease=0.5, poll_interval=0.05).retry(Retry(wait=0))
        async with builder.handler(writer(pg)).handler(listener(heard)).build() as host:
            calling = asyncio.create_task(getattr(host.bus, call)(Write("a")))
            await until(lambda: pg.count("pg_locks WHERE locktype = 'advisory' AND NOT granted"))
            proxy.cut()
            await gate.close()  # Which lets the commit finish, with nobody to tell.
            [result] = await asyncio.gather(calling, return_exceptions=True)
            assert isinstance(result, StoreError) == (call == "invoke")
            await until(lambda: heard)
            await host.bus.wait_until_settled()
    assert heard == await pg.notes() == ["a"]
