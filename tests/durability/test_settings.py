"""What a handler sets on its connection must not reach the next handler."""

from dataclasses import dataclass

import asyncpg
import pytest

from ferrite import Command, Event, Ferrite, Publish, Query
from ferrite_postgres import PostgresMessageStore


@dataclass(frozen=True)
class Enter(Command, name="settings.enter"):
    announce: bool


@dataclass(frozen=True)
class Entered(Event, name="settings.entered"): ...


@dataclass(frozen=True)
class Look(Query[list]): ...


async def enter(command: Enter, db: asyncpg.Connection) -> Publish[Entered] | None:
    await db.execute("SET app.tenant = 'acme'; SELECT set_config('role', current_user, false)")
    return Publish(Entered()) if command.announce else None


async def look(query: Look, db: asyncpg.Connection) -> list:
    names = ("app.tenant", "role", "tcp_keepalives_idle")
    return [await db.fetchval("SELECT current_setting($1)", name) for name in names]


@pytest.mark.parametrize("call", ["invoke", "send"])
@pytest.mark.parametrize("announce", [False, True])
async def test_a_handlers_settings_end_with_it(postgres_url, call, announce):
    store = PostgresMessageStore(postgres_url, pool_size=1)
    async with Ferrite.builder().message_store(store).handler(enter).handler(look).build() as host:
        await getattr(host.bus, call)(Enter(announce))
        await host.bus.wait_until_settled()
        assert await host.bus.invoke(Look()) == ["", "none", "15"]
