"""URLs, passwords, paths and poolers."""

import asyncio
import socket
import traceback

import asyncpg
import pytest

from ferrite import Ferrite, StoreError
from ferrite.sqlite import SqliteMessageStore
from ferrite_postgres import PostgresMessageStore
from tests.durability.kit import ONCE, Write, Written, listener, writer
from tests.servers import Proxy, free_port


def host_on(store):
    return Ferrite.builder().message_store(store).build()


async def refusal(url, kind=StoreError):
    """All that a log would show of the failure to start."""
    with pytest.raises(kind) as refused:
        async with asyncio.timeout(15):
            await host_on(PostgresMessageStore(url)).start()
    return "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", "?sslmode=disable"),
        ("postgresql", ""),
        ("postgresql+asyncpg", "?ssl=disable&prepared_statement_cache_size=0"),
    ],
)
async def test_each_kind_of_url_works(postgres, postgres_url, scheme, query):
    store = PostgresMessageStore(postgres_url.replace("postgresql", scheme) + query)
    async with host_on(store) as host:
        health = await host.health()
    assert health.ok
    assert postgres.password not in repr(store) + repr(health)


async def test_a_failed_start_names_the_server_and_not_the_password(postgres):
    secret, closed = "hunter" + "2", free_port()
    for url, port in (
        (postgres.url.replace(postgres.password, secret), postgres.port),
        (postgres.url + "_missing", postgres.port),
        (postgres.url + "?sslmode=nonsense", postgres.port),
        (f"postgresql://me:{secret}@127.0.0.1:{closed}/db", closed),
        (f"postgresql://me@127.0.0.1:{closed}/db?password={secret}", closed),
    ):
        text = await refusal(url)
        assert f"PostgreSQL at 127.0.0.1:{port}" in text
        assert secret not in text and postgres.password not in text


async def test_a_silent_server_fails_the_start(postgres, monkeypatch):
    monkeypatch.setattr("ferrite_postgres.server.CONNECT_TIMEOUT", 0.2)
    with Proxy(postgres.url) as proxy:
        proxy.black_hole()
        assert f"127.0.0.1:{proxy.port}" in await refusal(proxy.url)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "postgresql://me:hunter2/x@127.0.0.1/db",
        "postgresql://me:hunter2#x@127.0.0.1/db",
        "postgresql://me:x@y:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:99999/db",
        None,
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="percent-encoded") as refused:
        PostgresMessageStore(url)
    assert "hunter2" not in str(refused.value)


async def test_each_end_is_told_to_notice_if_the_other_vanishes(pg):
    async def ask(command: Write, db: asyncpg.Connection) -> str:
        link = db._transport.get_extra_info("socket")
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return await db.fetchval("SELECT current_setting('tcp_keepalives_idle')")

    async with pg.builder(lease=30).handler(ask).build() as host:
        assert await host.bus.invoke(Write("")) == "15"


async def test_a_bad_sqlite_path_is_named(tmp_path):
    (tmp_path / "text.db").write_text("not a database" * 100)
    for path in (tmp_path / "missing" / "app.db", tmp_path / "text.db", tmp_path):
        with pytest.raises(StoreError, match=f"Cannot open {path}"):
            await host_on(SqliteMessageStore(path)).start()
    with pytest.raises(ValueError, match="not a URL"):
        SqliteMessageStore("sqlite:///app.db")


async def test_hosts_work_through_pgbouncer_in_transaction_mode(pg, pgbouncer):
    heard = []

    def host():
        builder = Ferrite.builder().message_store(PostgresMessageStore(pgbouncer.url_for(pg.url)))
        return builder.retry(ONCE).handler(writer(pg)).handler(listener(heard)).build()

    texts = [f"{n:02}" for n in range(60)]
    async with host() as one, host() as other:
        await asyncio.gather(*(one.bus.send(Write(text), key=text[1]) for text in texts[:30]))
        await asyncio.gather(*(other.bus.invoke(Write(text)) for text in texts[30:]))
        await other.bus.publish(Written("-"), id="1", delay=1e-6)
        await one.bus.wait_until_settled()
        assert (await one.health()).checks["store listener"].detail == "polling"
    assert sorted(heard) == ["-", *texts]
    assert await pg.notes() == texts
