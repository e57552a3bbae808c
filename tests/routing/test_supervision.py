"""Work resumes by itself after each kind of trouble, and health says so meanwhile."""

import asyncio

import pytest

from ferrite import Publish, Retry, TransportError
from ferrite_postgres import PostgresMessageStore
from tests.servers import Proxy

from .kit import Heard, Placed, Ship, crash, until, until_health


def pair(amqp, heard, uri=None, **options):
    """With one attempt, so that an outage that used any would leave a dead letter."""
    sender = amqp.app("shop").transport(amqp.transport(**options)).retry(Retry(attempts=1))
    receiver = amqp.app("warehouse").transport(amqp.transport(**options)).handler(heard.ship)
    return sender.publish(Ship).durably_to(uri or amqp.uri).build(), receiver.listen(
        amqp.uri
    ).build()


async def test_hosts_outlast_a_crash_of_the_broker_and_can_start_during_it(amqp):
    heard = Heard()
    sender, receiver = pair(amqp, heard)
    late = amqp.app("late").publish(Ship).durably_to(amqp.uri).build()
    async with sender, receiver:
        await sender.bus.send(Ship(0))
        await heard.reaches(1)
        await crash(amqp.server)
        for host in (sender, receiver):
            await until_health(host, ok=False)
        async with late:
            await sender.bus.send(Ship(1))
            await late.bus.send(Ship(2))
            check = (await late.health()).checks[amqp.uri]
            assert not check.ok and f"127.0.0.1:{amqp.server.port}" in check.detail
            await asyncio.to_thread(amqp.server.start)
            assert sorted(await heard.reaches(3)) == [0, 1, 2]
            for host in (sender, receiver, late):
                await until_health(host, ok=True)
                assert await host.dead_letters.list() == []


async def test_a_deleted_queue_is_made_again_by_its_listener_and_by_a_sender(amqp):
    heard, channel = Heard(), await amqp.channel()
    sender, receiver = pair(amqp, heard)
    async with sender:
        await channel.queue_delete(amqp.name)
        await sender.bus.send(Ship(1))
        async with asyncio.timeout(20):
            await sender.bus.wait_until_settled()
        assert await sender.dead_letters.list() == []
    async with receiver:
        await heard.reaches(1)
        await channel.queue_delete(amqp.name)  # The broker cancels the consumer.

        async def heard_again():
            await amqp.put(b'{"number": 2}', type="order.ship.v1", message_id="again")
            return 2 in heard.numbers

        await until(heard_again)
        assert await receiver.health()


async def test_a_listener_that_may_not_declare_says_that_its_queue_is_gone(amqp):
    heard, channel = Heard(), await amqp.channel()
    await channel.declare_queue(amqp.name, durable=True)
    async with pair(amqp, heard, declare=False)[1] as receiver:
        await channel.queue_delete(amqp.name)

        async def explained():
            check = (await receiver.health()).checks[f"listener on {amqp.uri}"]
            return not check.ok and "has no queue" in check.detail

        await until(explained)
        await channel.declare_queue(amqp.name, durable=True)
        await amqp.put(b'{"number": 1}', type="order.ship.v1")
        await heard.reaches(1)
        assert await receiver.health()


async def test_a_deleted_exchange_gets_its_bindings_back(amqp):
    heard = Heard()
    sender = amqp.app("shop").publish(Ship).to(amqp.exchange, retry=Retry(100, wait=0.2)).build()
    async with sender, pair(amqp, heard, heartbeat=1)[1]:
        await (await amqp.channel()).exchange_delete(amqp.name)
        await sender.bus.send(Ship(1))
        assert await heard.reaches(1) == [1]


async def test_a_silent_socket_is_replaced(amqp):
    heard = Heard()
    with Proxy(amqp.url) as proxy:
        sender, receiver = pair(amqp, heard, url=proxy.url, heartbeat=1)
        async with sender, receiver:
            proxy.black_hole(new=False)
            for number in range(5):
                await sender.bus.send(Ship(number), key="k")
            assert await heard.reaches(5) == [0, 1, 2, 3, 4]
            proxy.black_hole()
            await sender.bus.send(Ship(5))
            await until_health(sender, ok=False)
            await until_health(receiver, ok=False)
        # Stopping handed the delivery back, with no attempt used.
        proxy.restore()
        async with sender, receiver:
            await heard.reaches(6)
            assert await sender.dead_letters.list() == []


async def test_cut_connections_lose_repeat_and_reorder_nothing(amqp):
    heard = Heard()
    with Proxy(amqp.url) as proxy:
        sender, receiver = pair(amqp, heard, url=proxy.url)
        async with sender, receiver:
            for number in range(150):
                await sender.bus.send(Ship(number), key=number % 3)
                if number % 50 == 25:
                    await heard.reaches(number - 10)
                    proxy.cut()
            await heard.reaches(150)
            await receiver.bus.wait_until_settled()
    for key in range(3):
        assert [n for n in heard.numbers if n % 3 == key] == list(range(key, 150, 3))


async def test_a_blocked_broker_holds_messages_in_the_outbox(amqp):
    heard = Heard()
    sender, receiver = pair(amqp, heard)
    async with sender, receiver:
        await asyncio.to_thread(amqp.server.ctl, "set_vm_memory_high_watermark", "0.000001")
        try:
            await sender.bus.send(Ship(1))
            health = await until_health(sender, ok=False)
            assert "blocked" in health.checks[amqp.uri].detail and health.backlog == 1
            await sender.bus.send(Ship(2))
            assert await receiver.health()
        finally:
            await asyncio.to_thread(amqp.server.ctl, "set_vm_memory_high_watermark", "0.4")
        assert sorted(await heard.reaches(2)) == [1, 2]
        await until_health(sender, ok=True)


async def test_a_full_queue_holds_messages_in_the_outbox(amqp):
    arguments = {"x-max-length": 1, "x-overflow": "reject-publish"}
    await (await amqp.channel()).declare_queue(amqp.name, durable=True, arguments=arguments)
    async with pair(amqp, Heard())[0] as sender:
        for number in range(2):
            await sender.bus.send(Ship(number), key="k")
        assert "full" in (await until_health(sender, ok=False)).checks[amqp.uri].detail
        bodies = [(await until(amqp.get)).body for _ in range(2)]
    assert bodies == [b'{"number":0}', b'{"number":1}']


async def test_nothing_is_acknowledged_while_the_database_is_away(amqp, postgres_url):
    heard = Heard()
    with Proxy(postgres_url) as proxy:
        builder = amqp.storeless().message_store(PostgresMessageStore(proxy.url, timeout=0.2))
        async with builder.handler(heard.ship).listen(amqp.uri).build() as host:
            proxy.black_hole()
            proxy.cut()
            await amqp.put(b'{"number": 1}', type="order.ship.v1")

            async def stuck():
                check = (await host.health()).checks.get(f"inbox of {amqp.uri}")
                return check and not check.ok

            await until(stuck)
    await until(amqp.count)
    assert heard == []


async def test_with_no_store_a_caller_times_out_and_background_work_waits(amqp):
    calls = []

    async def ship(command: Ship) -> Publish[Placed]:
        calls.append(command)
        return Publish(Placed(command.number))

    with Proxy(amqp.url) as proxy:
        builder = amqp.storeless(url=proxy.url).handler(ship).publish(Placed)
        async with builder.to(amqp.uri, timeout=0.1).build() as host:
            proxy.black_hole()
            await host.bus.send(Ship(1))
            for _ in range(3):
                with pytest.raises(TransportError, match="may or may not arrive"):
                    await host.bus.publish(Placed(2))
            proxy.restore()
            await host.bus.wait_until_settled()
            assert (calls, await host.dead_letters.list()) == ([Ship(1)], [])
