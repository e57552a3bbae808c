"""Making another system's routing keys and message properties readable.

AMQP lets a key, an id or a header's name be any bytes, but aiormq drops the connection over one
that is not UTF-8. The message would come first again after each reconnect, and so stop its queue
for good.
"""

import re
import struct
from collections.abc import Iterator
from hashlib import sha256

from pamqp import constants, decode
from pamqp.commands import Basic

from ferrite_amqp.frames import header_text

_START = struct.Struct(">BHI")
_METHOD, _HEADER = constants.FRAME_METHOD, constants.FRAME_HEADER
_KINDS = (_METHOD, _HEADER, constants.FRAME_BODY, constants.FRAME_HEARTBEAT)
_DELIVER = Basic.Deliver.index.to_bytes(4)
# In a content header, the flags follow the class, the weight and the body's size.
_FLAGS_AT, _PROPERTIES_AT = 12, 14
_FLAGS = Basic.Properties.flags
# Beyond ASCII, or what may mark a header's value as a timestamp, an array or a table.
_DOUBTFUL = re.compile(rb"[\x80-\xffTAF]")


def take_frames(received: bytearray) -> bytes:
    """Remove the whole frames from the front of `received`, and give them mended."""
    at = 0
    while len(received) - at >= _START.size:
        kind, channel, size = _START.unpack_from(received, at)
        start, end = at + _START.size, at + _START.size + size
        if kind not in _KINDS:
            at = len(received)  # Not AMQP, which is for aiormq to say.
        if at == len(received) or end >= len(received):
            break
        mended = None
        if kind == _HEADER:
            mended = _content_header(bytes(received[start:end]))
        elif kind == _METHOD and received.startswith(_DELIVER, start):
            mended = _deliver(bytes(received[start:end]))
        if mended is not None:
            received[at:end] = _START.pack(kind, channel, len(mended)) + mended
            end = start + len(mended)
        at = end + 1
    frames = bytes(received[:at])
    del received[:at]
    return frames


def _deliver(payload: bytes) -> bytes | None:
    # The exchange and the routing key follow the consumer's tag, the delivery's and one flag.
    exchange = len(_DELIVER) + 1 + payload[len(_DELIVER)] + 9
    if payload[exchange:].isascii():
        return None
    key = exchange + 1 + payload[exchange]
    return payload[:exchange] + _text(payload[exchange:key]) + _text(payload[key:])


def _content_header(payload: bytes) -> bytes | None:
    """With unreadable text in hexadecimal, and any other unreadable value left out."""
    flags, rest = int.from_bytes(payload[_FLAGS_AT:_PROPERTIES_AT]), payload[_PROPERTIES_AT:]
    if not flags & _FLAGS["timestamp"] and not _DOUBTFUL.search(rest):
        return None
    kept = []
    for name, flag in _FLAGS.items():
        if not flags & flag:
            continue
        kind = Basic.Properties.amqp_type(name)
        sizes = {"shortstr": 1 + rest[0], "table": 4 + int.from_bytes(rest[:4]), "timestamp": 8}
        size = sizes.get(kind, 1)
        value, rest = rest[:size], rest[size:]
        if kind == "shortstr":
            value = _text(value)
        elif kind == "table":
            headers = b"".join(_headers(value[4:]))
            value = len(headers).to_bytes(4) + headers
        elif kind == "timestamp" and not _is_readable(b"T" + value):
            flags, value = flags & ~flag, b""
        kept.append(value)
    return b"".join([payload[:_FLAGS_AT], flags.to_bytes(2), *kept])


def _headers(table: bytes) -> Iterator[bytes]:
    """One by one, so that a bad header does not cost the message its key or its tenant."""
    while table:
        name, table = table[: 1 + table[0]], table[1 + table[0] :]
        if table[:1] not in decode.TABLE_MAPPING:
            return  # With its size unknown, so is where the next one begins.
        if table[:1] in b"SxAF":
            size = 5 + int.from_bytes(table[1:5])
        else:
            size = 9 if table[:1] == b"T" else decode.embedded_value(table)[0]
        value, table = table[:size], table[size:]
        if _is_readable(value):
            yield _text(name) + value


def _is_readable(value: bytes) -> bool:
    try:
        header_text(decode.embedded_value(value)[1])
    except Exception:  # A time out of range, a name within that is not text, or endless nesting.
        return False
    return True


def _text(short_string: bytes) -> bytes:
    raw = short_string[1:]
    try:
        raw.decode()
    except UnicodeDecodeError:
        # No longer than the 128 bytes that a header's name may have.
        raw = (raw.hex() if len(raw) <= 64 else sha256(raw).hexdigest()).encode()
    return bytes([len(raw)]) + raw
