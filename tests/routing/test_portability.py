"""One handler, unchanged, behind each way in."""

from dataclasses import dataclass
from decimal import Decimal

import httpx
from fastapi import FastAPI

from ferrite import Command, Ferrite
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import ManualClock

from .conftest import Queues
from .kit import until


@dataclass(frozen=True)
class Line:
    sku: str
    gross: Decimal


@dataclass(frozen=True)
class AddLine(Command[Line], name="line.add.v1"):
    sku: str
    net: Decimal


class Invoice(list):
    pass


async def add_line(command: AddLine, invoice: Invoice) -> Line:
    invoice.append(line := Line(command.sku.upper(), command.net * Decimal("1.2")))
    return line


async def test_one_handler_serves_invoke_http_a_database_queue_amqp_and_cron(amqp, tmp_path):
    invoice = Invoice()

    def handling(builder):
        return builder.service(invoice).handler(add_line)

    async with handling(Ferrite.builder()).build() as host:
        assert await host.bus.invoke(AddLine("a", Decimal(10))) == Line("A", Decimal("12.0"))

        app = FastAPI()

        @app.post("/lines")
        async def post_line(command: AddLine) -> Line:
            return await host.bus.invoke(command)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            response = await client.post("http://app/lines", json={"sku": "b", "net": "20"})
        assert response.json() == {"sku": "B", "gross": "24.0"}

    for wire, sku in (Queues(tmp_path), "c"), (amqp, "d"):
        receiver = handling(wire.app("billing")).listen(wire.uri).build()
        async with receiver, wire.app("shop").publish(AddLine).to(wire.uri).build() as sender:
            await sender.bus.send(AddLine(sku, Decimal(30)))
            await until(lambda sku=sku: invoice[-1].sku == sku.upper())
            assert await sender.bus.invoke(AddLine("e", Decimal(5))) == Line("E", Decimal("6.0"))

    clock = ManualClock()
    timed = handling(Ferrite.builder()).message_store(SqliteMessageStore(":memory:")).clock(clock)
    timed.schedule("0 * * * *", lambda due: AddLine("f", Decimal(40)), name="hourly")
    async with timed.build() as host:
        await clock.advance(3600)
        await host.bus.wait_until_settled()

    lines = [f"{line.sku} {line.gross}" for line in invoice]
    assert lines == ["A 12.0", "B 24.0", "C 36.0", "E 6.0", "D 36.0", "E 6.0", "F 48.0"]
