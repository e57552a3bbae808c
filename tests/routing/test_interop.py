"""What a plain aio-pika client sees and sends."""

import asyncio
import json
import socket
from datetime import UTC, datetime

import aio_pika
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pamqp import encode, frame
from pamqp.body import ContentBody
from pamqp.commands import Basic, Connection
from pamqp.header import ContentHeader

from ferrite import TransportError
from ferrite.testing import Packet
from ferrite_amqp.publisher import content

from .kit import Charge, Heard, Placed, Ship, until


async def test_a_plain_client_reads_what_is_sent(amqp):
    async with amqp.app("shop").publish(Placed).durably_to(amqp.exchange).build() as host:
        channel = await amqp.channel()
        exchange = await channel.declare_exchange(amqp.name, "topic", durable=True)
        await (await channel.declare_queue(amqp.name, durable=True)).bind(exchange, "order.*.v2")
        options = {"id": "m", "correlation_id": "c", "key": "k", "headers": {"tenant": "t"}}
        await host.bus.publish(Placed(1, "é"), **options)
        message = await until(amqp.get)
    assert json.loads(message.body) == {"number": 1, "note": "é"}
    assert message.type == message.routing_key == "order.placed.v2"
    assert (message.message_id, message.correlation_id) == ("m", "c")
    assert (message.content_type, message.delivery_mode) == ("application/json", 2)
    assert message.headers == {"tenant": "t", "ferrite-key": "k"}


async def test_a_plain_client_sends_through_an_exchange(amqp):
    heard = Heard()
    builder = amqp.app("shop").handler(heard.placed).handler(heard.ship)
    async with builder.listen(amqp.uri, routing_keys="legacy.#", default_type=Ship).build():
        exchange = await (await amqp.channel()).get_exchange(amqp.name)
        headers = {"tries": 3, "flag": True, "at": datetime(2030, 1, 2, tzinfo=UTC), "x-death": []}
        message = aio_pika.Message(
            b'{"number": 1}', headers=headers, content_type="application/json; charset=utf-8"
        )
        await exchange.publish(message, "order.placed.v1")
        await heard.reaches(1)
        await exchange.publish(aio_pika.Message(b'{"number": 2}'), "legacy.ship")
        await heard.reaches(2)
    assert [each.message for each in heard] == [Placed(1), Ship(2)]
    assert heard[0].headers == {"tries": "3", "flag": "true", "at": "2030-01-02T00:00:00Z"}


async def test_a_plain_client_calls_a_handler(amqp):
    async def charge(command: Charge) -> int:
        return command.cents * 2

    async with amqp.storeless().handler(charge).listen(amqp.uri).build():
        replies = await (await amqp.channel()).declare_queue(exclusive=True)
        properties = {"type": "charge.v1", "correlation_id": "c", "reply_to": replies.name}
        await amqp.put(b'{"cents": 21}', **properties)
        reply = await until(lambda: replies.get(fail=False))
    assert (reply.body, reply.correlation_id) == (b"42", "c")


async def test_a_plain_client_answers_a_request(amqp):
    channel = await amqp.channel()

    async def answer(request):
        reply = aio_pika.Message(b"42", correlation_id=request.correlation_id)
        await channel.default_exchange.publish(reply, request.reply_to, mandatory=False)

    await (await channel.declare_queue(amqp.name, durable=True)).consume(answer, no_ack=True)
    async with amqp.storeless().publish(Charge).to(amqp.uri).build() as host:
        assert await host.bus.invoke(Charge(1)) == 42


async def test_one_id_twice_in_flight_fails_only_the_unroutable_publish(amqp):
    listener = amqp.storeless().handler(Heard().placed).listen(amqp.uri).build()
    async with listener, amqp.storeless().publish(Placed, Ship).to(amqp.exchange).build() as host:
        sends = host.bus.send(Ship(1), id="same"), host.bus.publish(Placed(1), id="same")
        unroutable, routed = await asyncio.gather(*sends, return_exceptions=True)
    assert (type(unroutable).__name__, routed) == ("UnroutableError", None)


async def test_a_mismatch_fails_the_start_and_names_the_remedies(amqp):
    channel, heard = await amqp.channel(), Heard()
    await channel.declare_queue(amqp.name, durable=True)
    await channel.declare_exchange(amqp.name, "fanout", durable=True)
    with pytest.raises(TransportError, match=rf"queue '{amqp.name}' with other.*declare=False"):
        await amqp.app("shop").handler(heard.ship).listen(amqp.uri).build().start()
    with pytest.raises(TransportError, match=rf"exchange '{amqp.name}' with other.*fanout"):
        await amqp.app("shop").publish(Ship).to(amqp.exchange).build().start()
    builder = amqp.app("shop").transport(amqp.transport(declare=False))
    async with builder.handler(heard.ship).listen(amqp.uri).build():
        await amqp.put(b'{"number": 1}', type="order.ship.v1")
        await heard.reaches(1)


async def test_checking_alone_reports_what_is_missing_and_makes_nothing(amqp):
    for _ in range(2):
        with pytest.raises(TransportError, match=f"has no queue '{amqp.name}'"):
            await amqp.storeless(declare=False).listen(amqp.uri).build().start()
        with pytest.raises(TransportError, match=f"has no exchange '{amqp.name}'"):
            await amqp.storeless(declare=False).publish(Ship).to(amqp.exchange).build().start()


async def test_what_the_broker_gives_up_on_goes_to_the_dead_queue(amqp):
    async with amqp.storeless().publish(Ship).to(amqp.uri).build() as host:
        await host.bus.send(Ship(1))
    queue = await (await amqp.channel()).get_queue(amqp.name)
    async with queue.iterator() as messages:
        await (await anext(messages)).reject()
    assert (await until(amqp.dead)).body == b'{"number":1}'


async def test_properties_that_are_not_text_do_not_stop_the_queue(amqp, monkeypatch):
    heard, marshal = Heard(), Basic.Properties.marshal
    monkeypatch.setattr(
        Basic.Properties, "marshal", lambda self: marshal(self).replace(b"BINARY", b"\xff" * 6)
    )
    async with amqp.app("shop").handler(heard.ship).listen(amqp.uri, default_type=Ship).build():
        await amqp.put(b'{"number": 1}', message_id="BINARY1", headers={"tenant": "é"})
        await amqp.put(b'{"number": 2}', message_id="BINARY2", headers={"BINARY": "name", "a": "b"})
        await amqp.put(b'{"number": 3, "padding": "%s"}' % (b"x" * 400_000), message_id="é")
        await heard.reaches(3)
    found = {each.id: dict(each.headers) for each in heard}
    assert found == {
        "ffffffffffff31": {"tenant": "é"},
        "ffffffffffff32": {"ffffffffffff": "name", "a": "b"},
        "é": {},
    }


@pytest.mark.parametrize("stored", [True, False])
async def test_a_routing_key_that_is_not_text_does_not_stop_the_queue(amqp, monkeypatch, stored):
    heard, marshal = Heard(), Basic.Publish.marshal
    monkeypatch.setattr(
        Basic.Publish, "marshal", lambda self: marshal(self).replace(b"BINARY", b"\xff" * 6)
    )
    builder = (amqp.app("shop") if stored else amqp.storeless()).handler(heard.ship)
    async with builder.listen(amqp.uri, routing_keys="#").build() as host:
        exchange = await (await amqp.channel()).get_exchange(amqp.name)
        await exchange.publish(aio_pika.Message(b"no type"), "BINARY")
        for number, key in enumerate(("BINARY", "BINARY" * 42, "é" * 127)):
            message = aio_pika.Message(b'{"number": %d}' % number, type="order.ship.v1")
            await exchange.publish(message, key)
        assert sorted(await heard.reaches(3)) == [0, 1, 2]
        [letter] = await until(host.dead_letters.list) if stored else [await until(amqp.dead)]
    assert letter.body == b"no type"


def nested(depth):
    value = b"V"
    for _ in range(depth):
        value = b"A" + len(value).to_bytes(4) + value
    return value


@pytest.mark.parametrize(
    "value",
    [b"T" + b"\x17" * 8, b"F\0\0\0\3\1\xffV", nested(300), nested(2000)],
    ids=["nanoseconds", "inner name", "deep", "deeper"],
)
async def test_an_unreadable_header_is_left_out_and_the_others_stay(amqp, monkeypatch, value):
    heard, write = Heard(), encode.encode_table_value
    monkeypatch.setattr(encode, "encode_table_value", lambda v: value if v == "BAD" else write(v))
    async with amqp.storeless().handler(heard.ship).listen(amqp.uri, default_type=Ship).build():
        headers = {"a": 1, "bad": "BAD", "ferrite-key": "k", "tenant": "t"}
        await amqp.put(b'{"number": 1}', message_id="m", headers=headers)
        await heard.reaches(1)
    assert (heard[0].key, heard[0].headers) == ("k", {"a": "1", "tenant": "t"})


async def test_a_broker_with_no_limit_on_frames_gets_the_body(amqp, monkeypatch):
    heard, unmarshal = Heard(), Connection.Tune.unmarshal

    def unlimited(self, data):
        unmarshal(self, data)
        self.frame_max = 0

    async with amqp.storeless().handler(heard.ship).listen(amqp.uri).build():
        # The test broker has a limit, which the answer to its offer must respect.
        monkeypatch.setattr(Connection.Tune, "unmarshal", unlimited)
        answer = Connection.TuneOk
        monkeypatch.setattr(Connection, "TuneOk", lambda **k: answer(**k | {"frame_max": 2**17}))
        async with amqp.storeless().publish(Ship).to(amqp.uri, timeout=5).build() as host:
            await host.bus.send(Ship(1))
        assert await heard.reaches(1) == [1]


async def test_an_outage_is_logged_once_and_an_applications_own_client_as_before(amqp, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"amqp://127.0.0.1:{deaf.getsockname()[1]}"
        async with amqp.storeless(url=url).publish(Ship).to(amqp.uri).build():
            assert [record.name for record in caplog.records] == ["ferrite"]
            with pytest.raises(ConnectionError):
                await aio_pika.connect(url)
    assert "error when creating transport" in caplog.text


_text = st.none() | st.text(max_size=60)
_headers = st.dictionaries(st.text(min_size=1, max_size=30), st.text(), max_size=3)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.builds(Packet, st.binary(max_size=40), _text, _text, _text, _text, _headers, _text))
def test_frames_are_those_that_the_client_library_would_write(packet):
    given = packet._asdict()
    body, kind, headers = given.pop("body"), given.pop("type"), given.pop("headers")
    properties = Basic.Properties(
        message_type=kind, headers=headers or None, delivery_mode=2, **given
    )
    pieces = (ContentBody(body[at : at + 16]) for at in range(0, len(body), 16))
    frames = [ContentHeader(0, len(body), properties), *pieces]
    assert content(3, packet, 16) == b"".join(frame.marshal(each, 3) for each in frames)


async def test_a_body_of_many_frames_arrives_whole(amqp):
    heard, note = Heard(), "é" * 300_000
    async with amqp.storeless().handler(heard.placed).listen(amqp.uri).build():
        async with amqp.storeless().publish(Placed).to(amqp.uri).build() as host:
            await host.bus.publish(Placed(1, note))
        await heard.reaches(1)
    assert heard[0].message.note == note
