"""From envelopes to parcels and back. A value comes back equal, or is refused before it leaves."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from ferrite.contracts.codec import Codec
from ferrite.contracts.envelope import LOCAL, Envelope, blank
from ferrite.contracts.errors import EncodingError
from ferrite.contracts.messages import Message, wire_names
from ferrite.contracts.options import Options
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Parcel
from ferrite.durability.equality import difference
from ferrite.durability.json_codec import JsonCodec

SIZE_LIMIT = 8 * 2**20
_JSON = JsonCodec.content_type


class Packer:
    """A parcel's `meta` is a JSON object whose members are all optional: `content_type`,
    `correlation_id`, `causation_id`, `headers` and `origin`."""

    def __init__(
        self, codecs: Sequence[Codec] = (), writer: Codec | None = None, limit: int = SIZE_LIMIT
    ) -> None:
        self.json = JsonCodec()
        self.writer = writer or self.json
        self.limit = limit
        self._readers = {_media_type(codec.content_type): codec for codec in (self.json, *codecs)}

    def encode(self, value: Any, kind: Any, codec: Codec | None = None) -> bytes:
        """The bytes of a value, checked by reading them back."""
        codec, name = codec or self.writer, getattr(kind, "__name__", "the value")
        try:
            body = codec.encode(value, kind)
            self._check_size(len(body), name)
            changed = difference(value, codec.decode(body, kind))
        except EncodingError:
            raise
        except Exception as error:
            field = "" if isinstance(error, ValidationError) else _blame(value, kind, codec)
            raise EncodingError(
                f"Cannot encode {name}{field}: {_explain(error)}. Give each field a value of "
                "its annotated type, and a type that the codec knows."
            ) from None
        if changed:
            raise EncodingError(
                f"Cannot encode {name}: {name}{changed}. Annotate the field with the exact type "
                "that it holds (a union for subclasses), and keep secrets and excluded fields out."
            )
        return body

    def decode(self, body: bytes, kind: Any, content_type: str | None = None) -> Any:
        codec = self._readers.get(content_type or _JSON) or self._readers.get(
            _media_type(content_type or "")
        )
        if codec is None:
            raise EncodingError(f"No codec reads {content_type!r}. Add one with .codec(...).")
        try:
            value = codec.decode(body, kind)
            if value is None and isinstance(kind, type) and issubclass(kind, Message):
                raise ValueError("the body is null")
        except Exception as error:
            name = getattr(kind, "__name__", kind)
            raise EncodingError(f"The body is not a valid {name}: {_explain(error)}.") from None
        return value

    def pack(self, envelope: Envelope, now: float) -> Parcel:
        kind, options = type(envelope.message), envelope.options
        names = wire_names(kind)
        if not names:
            raise EncodingError(f"{kind.__name__} has no wire name. Fix: {naming_fix(kind)}")
        body = self.encode(envelope.message, kind)
        meta: dict[str, Any] = {}
        if self.writer is not self.json:
            meta["content_type"] = self.writer.content_type
        if envelope._correlation_id:
            meta["correlation_id"] = envelope._correlation_id
        if envelope.causation_id:
            meta["causation_id"] = envelope.causation_id
        if envelope.headers:
            meta["headers"] = dict(envelope.headers)
        try:
            text = to_json(meta).decode()
        except ValueError:
            raise EncodingError(f"The headers of {kind.__name__} are not valid Unicode.") from None
        self._check_size(len(body) + len(text) - 2, kind.__name__)
        expires_at = options.expiry(now)
        return Parcel(envelope.id, names[0], text, body, options.key, options.priority, expires_at)

    def unpack(self, parcel: Parcel | Claim, kind: type) -> Envelope:
        envelope = blank(Envelope)
        envelope._id = parcel.message_id
        content_type = None
        if parcel.meta != "{}":
            meta = read_meta(parcel.meta)
            content_type = meta.get("content_type")
            envelope._correlation_id = meta.get("correlation_id")
            envelope.causation_id = meta.get("causation_id")
            envelope.origin = meta.get("origin", LOCAL)
            if "headers" in meta:
                envelope.headers = MappingProxyType(meta["headers"])
        if parcel.key is not None or parcel.priority:
            envelope.options = Options(key=parcel.key, priority=parcel.priority)
        envelope.message = self.decode(parcel.body, kind, content_type)
        return envelope

    def _check_size(self, size: int, name: str) -> None:
        if size > self.limit:
            raise EncodingError(
                f"{name} encodes to {size:,} bytes, over the size limit of {self.limit:,}. Send a "
                "reference to the data instead, or raise .message_size_limit(...)."
            )


def read_meta(text: str) -> dict[str, Any]:
    meta: dict[str, Any] = from_json(text, cache_strings="keys")
    return meta


def naming_fix(kind: type) -> str:
    name = kind.__name__
    return f'a stored or routed message needs one: class {name}(..., name="{name.lower()}.v1").'


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _explain(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    # pydantic's own text quotes the input, which may be a secret.
    found = error.errors(include_url=False, include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in found)


def _blame(value: Any, kind: Any, codec: Codec) -> str:
    """The field that pydantic could not write, which its error leaves unnamed."""
    if isinstance(codec, JsonCodec):
        for name in getattr(kind, "__dataclass_fields__", getattr(kind, "model_fields", ())):
            try:
                codec.adapter(kind).dump_json(value, include={name}, warnings=False)
            except Exception:
                return f".{name}"
    return ""
