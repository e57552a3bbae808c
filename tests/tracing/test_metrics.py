import asyncio
import logging

import pytest

from ferrite import Ferrite, Retry
from ferrite.testing import ManualClock

from .test_spans import Place, Placed, place


async def broken(event: Placed) -> None:
    raise OSError("down")


async def test_rate_duration_and_failures(database, sdk):
    builder = database.builder().opentelemetry(**sdk.providers).handler(place)
    async with builder.handler(broken, retry=Retry(3, wait=0)).build() as host:
        await host.bus.send(Place())
        await host.bus.wait_until_settled()

    def by_message(name, field="value"):
        points = sdk.points(name)
        return {p.attributes["messaging.destination.name"]: getattr(p, field) for p in points}

    assert by_message("messaging.client.sent.messages") == {"place": 1, "placed": 1}
    assert by_message("messaging.client.consumed.messages") == {"place": 1, "placed": 3}
    assert by_message("messaging.process.duration", "count") == {"place": 1, "placed": 3}
    assert by_message("messaging.client.operation.duration", "count") == {"place": 1}
    assert by_message("ferrite.failures") == {"placed": 3}
    assert by_message("ferrite.dead_letters") == {"placed": 1}
    assert sdk.points("ferrite.failures")[0].attributes["error.type"] == "OSError"


async def test_backlog_and_oldest_age(database, sdk):
    clock = ManualClock()
    earlier = Ferrite.builder().opentelemetry(**sdk.providers).build()
    host = database.builder().opentelemetry(**sdk.providers).clock(clock).handler(place).build()
    await host.start(consume=False)
    try:
        for _ in range(3):
            await host.bus.send(Place())
        async with asyncio.timeout(30):
            while not any(point.value for point in sdk.points("ferrite.backlog.oldest_age")):
                await clock.advance(10)
                await asyncio.sleep(0.02)
        assert sorted(point.value for point in sdk.points("ferrite.backlog")) == [0, 3]
        assert sdk.points("ferrite.backlog.oldest_age")[0].value >= 10
    finally:
        await host.stop()
        await earlier.stop()
    assert sdk.points("ferrite.backlog.oldest_age") == []


async def test_the_backlog_in_memory(sdk):
    host = Ferrite.builder().opentelemetry(**sdk.providers).handler(place).build()
    await host.bus.send(Place())
    assert [(p.attributes["ferrite.store"], p.value) for p in sdk.points("ferrite.backlog")] == [
        ("memory", 1)
    ]
    await host.stop()


@pytest.mark.parametrize("durable", [True, False])
async def test_logs_carry_id_type_and_correlation_id(database, durable, caplog):
    builder = database.builder().queue("default", durable=durable)
    async with builder.handler(broken, retry=Retry(2, wait=0)).build() as host:
        await host.bus.publish(Placed(), id="m1", correlation_id="c1")
        await host.bus.wait_until_settled()
        await host.bus.publish(Placed(), id="m2", correlation_id="c2", delay=3600)
    logged = [(r.levelno, r.message_id, r.message_type, r.correlation_id) for r in caplog.records]
    assert logged == [
        (logging.WARNING, "m1", "placed", "c1"),
        (logging.ERROR, "m1", "placed", "c1"),
        *[(logging.ERROR, "m2", "placed", "c2")] * (not durable),  # Abandoned at the stop.
    ]
