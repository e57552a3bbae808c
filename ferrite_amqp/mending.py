"""Making another system's message properties readable.

AMQP lets an id be any bytes, but aiormq drops the connection over one that is not UTF-8. The
message would come first again after each reconnect, and so stop its queue for good.
"""

import struct
from hashlib import sha256

from pamqp import constants, decode
from pamqp.commands import Basic

_START = struct.Struct(">BHI")
# In a content header, the flags follow the class, the weight and the body's size.
_FLAGS_AT = _START.size + 12
_PROPERTIES_AT = _FLAGS_AT + 2
_FLAGS = Basic.Properties.flags
_TYPES = (constants.FRAME_METHOD, constants.FRAME_BODY, constants.FRAME_HEARTBEAT)


def take_frames(received: bytearray) -> bytes:
    """Remove the whole frames from the front of `received`, and give them mended."""
    at = 0
    while len(received) - at >= _START.size:
        kind, _, size = _START.unpack_from(received, at)
        end = at + _START.size + size + 1
        if kind != constants.FRAME_HEADER and kind not in _TYPES:
            end = len(received)  # Not AMQP, which is for aiormq to say.
        elif end > len(received):
            break
        elif kind == constants.FRAME_HEADER and not (
            received[at + _PROPERTIES_AT : end - 1].isascii()
            and not received[at + _FLAGS_AT + 1] & _FLAGS["timestamp"]
        ):
            mended = _mended(bytes(received[at:end]))
            received[at:end] = mended
            end = at + len(mended)
        at = end
    frames = bytes(received[:at])
    del received[:at]
    return frames


def _mended(frame: bytes) -> bytes:
    """The frame with unreadable text in hexadecimal, and any other unreadable property left out."""
    flags, kept = int.from_bytes(frame[_FLAGS_AT:_PROPERTIES_AT]), []
    rest = frame[_PROPERTIES_AT:-1]
    for name, flag in _FLAGS.items():
        if not flags & flag:
            continue
        kind = Basic.Properties.amqp_type(name)
        sizes = {"shortstr": 1 + rest[0], "table": 4 + int.from_bytes(rest[:4]), "timestamp": 8}
        size = sizes.get(kind, 1)
        value, rest = rest[:size], rest[size:]
        try:
            decode.by_type(value, kind)
        except Exception:
            if kind != "shortstr":
                flags &= ~flag
                continue
            text = value[1:].hex() if size <= 128 else sha256(value).hexdigest()
            value = bytes([len(text)]) + text.encode()
        kept.append(value)
    payload = b"".join([frame[_START.size : _FLAGS_AT], flags.to_bytes(2), *kept])
    return _START.pack(*_START.unpack_from(frame)[:2], len(payload)) + payload + frame[-1:]
