import asyncio
import socket

import httpx
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from ferrite import Ferrite
from ferrite.sqlite import SqliteMessageStore
from ferrite.web import dashboard
from tests.admin.refunds import Mailbox, Refund, with_refunds
from tests.admin.shop import Bank, Charge, Shipped, shop, with_saga
from tests.durability.conftest import database

__all__ = ["database"]

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PREFIX = "/ops/bus"
#: Stays text only if it is escaped in elements, attributes and URLs alike.
MARKUP = "\"'><img src=x id=injected>/../?&#{{7*7}}"
RUN = f"run {MARKUP}"


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def mailbox():
    return Mailbox()


@pytest.fixture
async def host(bank, mailbox):
    """Two dead letters, a scheduled message, a saga and a waiting run."""
    builder = Ferrite.builder().message_store(SqliteMessageStore(":memory:"))
    async with with_refunds(with_saga(shop(builder, bank)), mailbox).build() as host:
        for order, fails in (MARKUP, "timeout"), ("b", "declined"):
            await host.bus.send(Charge(order, fails), headers={"cookie": "crumbs", MARKUP: MARKUP})
            await host.bus.wait_until_settled()
        await host.bus.send(Charge(MARKUP), delay=3600, id=MARKUP)
        await host.bus.start(Refund(MARKUP), id=RUN)
        await host.bus.publish(Shipped(MARKUP))
        await host.bus.wait_until_settled()
        yield host


def mounted(host, **access):
    return Starlette(routes=[Mount(PREFIX, dashboard(host, **access))])


@pytest.fixture
async def url(host):
    app = mounted(host, token=TOKEN)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{PREFIX}"
        server.should_exit = True
        await serving


def client_of(app, prefix=PREFIX, **options):
    transport = httpx.ASGITransport(app)
    return httpx.AsyncClient(transport=transport, base_url=f"http://app.test{prefix}", **options)


@pytest.fixture
async def stranger(host):
    async with client_of(mounted(host, token=TOKEN)) as client:
        yield client


@pytest.fixture
async def client(host):
    async with client_of(mounted(host, token=TOKEN), headers=BEARER) as client:
        yield client
