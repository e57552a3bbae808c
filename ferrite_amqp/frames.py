"""From a received message to a packet."""

from aiormq.abc import DeliveredMessage
from pydantic_core import to_json

from ferrite.contracts.transport import Packet

# The broker's notes on one message's journey, which must not pass on to that message's cascades.
_BOOKKEEPING = (
    "x-death",
    "x-first-death-",
    "x-last-death-",
    "x-delivery-count",
    "x-acquired-count",
)


def packet_of(message: DeliveredMessage, names: frozenset[str] = frozenset()) -> Packet:
    """A message with no `type` has that of its routing key, if that is one of `names`."""
    given, headers = message.header.properties, {}
    for name, value in (given.headers or {}).items():
        if name and name not in ("CC", "BCC") and not name.startswith(_BOOKKEEPING):
            headers[name] = header_text(value)
    return Packet(
        message.body,
        given.message_type or (key if (key := message.routing_key) in names else None),
        given.message_id,
        given.correlation_id,
        given.content_type,
        headers,
        given.reply_to,
    )


def header_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return to_json(value, bytes_mode="base64", fallback=str).decode().strip('"')
