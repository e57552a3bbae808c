"""The wire format, which is the same on every transport: from parcels to packets and back."""

import math
from contextlib import suppress
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from ferrite.contracts.dead_letters import storable
from ferrite.contracts.errors import EncodingError
from ferrite.contracts.ids import new_id
from ferrite.contracts.store import Claim
from ferrite.contracts.transport import KEY, Packet
from ferrite.contracts.writes import Parcel
from ferrite.durability.json_codec import JsonCodec
from ferrite.durability.parcels import read_meta

CAUSATION = "ferrite-causation-id"
PRIORITY = "ferrite-priority"
EXPIRES_AT = "ferrite-expires-at"
ERROR_TYPE = "ferrite-error-type"
ERROR = "ferrite-error"
TRACEBACK = "ferrite-traceback"
FAILED_HANDLER = "ferrite-failed-handler"
ATTEMPTS = "ferrite-attempts"

_CAUSE = (ERROR_TYPE, ERROR, TRACEBACK, FAILED_HANDLER, ATTEMPTS)
# RabbitMQ routes by CC and BCC, and closes the channel if they are text.
_RESERVED = frozenset({KEY, CAUSATION, PRIORITY, EXPIRES_AT, *_CAUSE, "CC", "BCC"})
# AMQP cuts longer names short, and all headers must fit in one frame of 128 KiB.
_NAME_LIMIT = 128
HEADERS_LIMIT = 64 * 2**10


def to_packet(parcel: Parcel | Claim, reply_to: str | None = None) -> Packet:
    """Raises `EncodingError` for headers that would not arrive as they are."""
    meta = {} if parcel.meta == "{}" else read_meta(parcel.meta)
    headers: dict[str, str] = meta.get("headers", {})
    if headers:
        _check_headers(headers, parcel.type)
    if "causation_id" in meta:
        headers[CAUSATION] = meta["causation_id"]
    if parcel.key is not None:
        headers[KEY] = parcel.key
    if parcel.priority:
        headers[PRIORITY] = str(parcel.priority)
    if parcel.expires_at is not None:
        headers[EXPIRES_AT] = repr(parcel.expires_at)
    return Packet(
        parcel.body,
        parcel.type,
        parcel.message_id,
        meta.get("correlation_id", parcel.message_id),
        meta.get("content_type", JsonCodec.content_type),
        headers,
        reply_to,
    )


def _check_headers(headers: dict[str, str], kind: str) -> None:
    size = 0
    for name, value in headers.items():
        length = len(name.encode())
        if name in _RESERVED or not 0 < length <= _NAME_LIMIT:
            raise EncodingError(
                f"{kind} cannot be routed with the header {name[:140]!r}. Use a name of 1 to "
                f"{_NAME_LIMIT} bytes, other than CC, BCC and those that begin with ferrite-."
            )
        size += length + len(value.encode()) + 6
    if size > HEADERS_LIMIT:
        raise EncodingError(
            f"The headers of {kind} take {size:,} bytes, but a routed message may have only "
            f"{HEADERS_LIMIT:,}. Move the data into the message."
        )


def to_parcel(packet: Packet, origin: str) -> Parcel:
    """Never raises, and gives what any store can hold, whatever another system has sent."""
    message_id = _identifier(packet.message_id) if packet.message_id else new_id()
    meta: dict[str, Any] = {"origin": origin}
    if packet.correlation_id and packet.correlation_id != message_id:
        meta["correlation_id"] = _identifier(packet.correlation_id)
    if packet.content_type and packet.content_type != JsonCodec.content_type:
        meta["content_type"] = packet.content_type
    key, priority, expires_at = None, 0, None
    if headers := packet.headers:
        if others := {name: text for name, text in headers.items() if name not in _RESERVED}:
            meta["headers"] = others
        if headers.get(CAUSATION):
            meta["causation_id"] = _identifier(headers[CAUSATION])
        if headers.get(KEY):
            key = _identifier(headers[KEY])
        priority = int(max(1 - 2**31, min(_number(headers.get(PRIORITY)) or 0, 2**31 - 1)))
        expires_at = _number(headers.get(EXPIRES_AT))
    kind, text = _identifier(packet.type or ""), to_json(meta).decode()
    return Parcel(message_id, kind, text, packet.body, key, priority, expires_at)


def _identifier(text: str) -> str:
    text = storable(text)
    return text if len(text.encode()) <= 255 else sha256(text.encode()).hexdigest()


def _number(text: str | None) -> float | None:
    if text is not None:
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
    return None
