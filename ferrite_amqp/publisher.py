"""Writing publishes to a channel whose confirms and returns aiormq reads.

`basic_publish` does the same through two locks, a timeout and a dozen objects, which take most of
the time of a routed message.
"""

import asyncio
import struct
from functools import lru_cache

from aiormq import Channel
from aiormq.abc import ChannelFrame
from aiormq.channel import Returning
from pamqp import constants, encode, frame
from pamqp.commands import Basic

from ferrite.contracts.ids import new_id
from ferrite.contracts.transport import Packet
from ferrite_amqp.links import is_open

_START = struct.Struct(">BHI")
_HEADER = struct.Struct(">HHQH")
_END = constants.FRAME_END_CHAR
_FLAGS = Basic.Properties.flags
_PERSISTENT = b"\x02"


class Publisher:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        # A frame_max of 0 means no limit, and aiormq takes a frame's overhead off that too.
        self._most = channel.max_content_size if channel.max_content_size > 0 else 2**17
        channel.closing.add_done_callback(self._fail_unconfirmed)

    async def publish(self, exchange: str, key: str, packet: Packet, mandatory: bool) -> None:
        """Raises `PublishError` for a return, `DeliveryError` for a nack, or `ConnectionError`."""
        channel = self.channel
        if not is_open(channel):
            await asyncio.wait([channel.closing])
            raise ConnectionError
        if not (id := packet.message_id):  # A return is matched by it.
            packet = packet._replace(message_id=(id := new_id()))
        method = _method(channel.number, exchange, key, mandatory)
        payload = method + content(channel.number, packet, self._most)
        # Nothing is awaited between counting a publish and queueing it, so the tags stay in step.
        tag = channel.delivery_tag = channel.message_id_delivery_tag[id] = channel.delivery_tag + 1
        confirm = channel.confirmations[tag] = channel.loop.create_future()
        channel.write_queue.put_nowait(ChannelFrame(payload, should_close=False))
        try:
            await confirm
        finally:
            channel.message_id_delivery_tag.pop(id, None)

    def _fail_unconfirmed(self, closing: "asyncio.Future[None]") -> None:
        reason = None if closing.cancelled() else closing.exception()
        for confirm in self.channel.confirmations.values():
            # A `Returning` only keeps the place of a publish that has failed already.
            if not confirm.done() and not isinstance(confirm, Returning):
                confirm.set_exception(ConnectionError(str(reason or "")))


@lru_cache(maxsize=1024)
def _method(channel: int, exchange: str, key: str, mandatory: bool) -> bytes:
    publish = Basic.Publish(exchange=exchange, routing_key=key, mandatory=mandatory)
    return frame.marshal(publish, channel)


def content(channel: int, packet: Packet, most: int) -> bytes:
    """The header frame of a persistent message, and its body in frames of up to `most` bytes."""
    flags, parts, body = 0, [], packet.body
    for name, value in (  # In the order that AMQP gives them.
        ("content_type", packet.content_type),
        ("headers", encode.field_table(dict(packet.headers)) if packet.headers else None),
        ("delivery_mode", _PERSISTENT),
        ("correlation_id", packet.correlation_id),
        ("reply_to", packet.reply_to),
        ("message_id", packet.message_id),
        ("message_type", packet.type),
    ):
        if value:
            flags |= _FLAGS[name]
            if isinstance(value, str):
                value = value.encode()
                parts.append(bytes([len(value)]))
            parts.append(value)
    header = _HEADER.pack(Basic.frame_id, 0, len(body), flags) + b"".join(parts)
    frames = [_START.pack(constants.FRAME_HEADER, channel, len(header)), header, _END]
    for at in range(0, len(body), most):
        piece = body[at : at + most]
        frames += (_START.pack(constants.FRAME_BODY, channel, len(piece)), piece, _END)
    return b"".join(frames)
