"""`wire` runs a test on each transport, `broker` on those with `amqp://` addresses."""

import secrets

import aio_pika
import pytest

from ferrite import Ferrite
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import InMemoryBroker, Packet
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore


class Wire:
    """Makes applications that meet at `uri`. Builders of one name are replicas."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"t{secrets.token_hex(5)}"
        self.uri = f"amqp://queue/{self.name}"
        self.exchange = f"amqp://exchange/{self.name}"

    def store(self, name):
        return SqliteMessageStore(self.folder / f"{name}.db", schema=name)

    def app(self, name):
        return self.storeless().message_store(self.store(name))

    def storeless(self, **options):
        return Ferrite.builder().transport(self.transport(**options))


class Memory(Wire):
    def __init__(self, folder):
        super().__init__(folder)
        self.broker = InMemoryBroker()

    def transport(self):
        return self.broker.transport()

    async def put(self, body, **properties):
        self.broker.send(self.uri, Packet(body, **properties))

    async def dead(self):
        return next(iter(self.broker.waiting(f"{self.uri}.dead")), None)


class Amqp(Wire):
    """It also plays another system, with a plain aio-pika client."""

    def __init__(self, folder, server):
        super().__init__(folder)
        self.server, self.url = server, server.url
        self._connection = None

    def transport(self, url=None, **options):
        return AmqpTransport(url or self.url, **options)

    async def channel(self):
        if self._connection is None:
            self._connection = await aio_pika.connect(self.url)
        return await self._connection.channel()

    async def put(self, body, **properties):
        async with await self.channel() as channel:
            await channel.default_exchange.publish(aio_pika.Message(body, **properties), self.name)

    async def get(self, suffix=""):
        async with await self.channel() as channel:
            queue = await channel.get_queue(self.name + suffix)
            if message := await queue.get(fail=False):
                await message.ack()
            return message

    async def dead(self):
        return await self.get(".dead")

    async def count(self):
        async with await self.channel() as channel:
            return (await channel.get_queue(self.name)).declaration_result.message_count

    async def close(self):
        if self._connection is not None:
            await self._connection.close()
            self._connection = None


class Queues(Wire):
    def __init__(self, folder, postgres_url=None):
        super().__init__(folder)
        self.uri, self.postgres_url = "queue://orders", postgres_url

    def store(self, name):
        if self.postgres_url:
            return PostgresMessageStore(self.postgres_url, schema=name)
        return SqliteMessageStore(self.folder / "shared.db", schema=name)

    def app(self, name):
        return Ferrite.builder().message_store(self.store(name))


@pytest.fixture
async def amqp(rabbitmq, tmp_path):
    rabbitmq.start()
    wire = Amqp(tmp_path, rabbitmq)
    yield wire
    rabbitmq.start()
    async with await wire.channel() as channel:
        for suffix in ("", ".dead"):
            await channel.queue_delete(wire.name + suffix)
        await channel.exchange_delete(wire.name)
    await wire.close()


def _make(request, folder):
    if request.param == "amqp":
        return request.getfixturevalue("amqp")
    if request.param == "memory":
        return Memory(folder)
    on_postgres = request.param.endswith("postgres")
    return Queues(folder, request.getfixturevalue("postgres_url") if on_postgres else None)


@pytest.fixture(params=["memory", "amqp", "queue-sqlite", "queue-postgres"])
def wire(request, tmp_path):
    return _make(request, tmp_path)


@pytest.fixture(params=["memory", "amqp"])
def broker(request, tmp_path):
    return _make(request, tmp_path)
