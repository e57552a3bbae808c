"""Values as plain JSON data, with their secrets masked."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import from_json, to_jsonable_python

from ferrite.contracts.dead_letters import storable
from ferrite.durability.hidden import hidden_fields, hidden_within

MASK = "********"

_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|token(?!i[sz])|credential|authori[sz]ation|cookie"
    r"|(api|access|private|signing)[-_ ]?key|card[-_ ]?number|(?<![a-z])(cv[vc]|ssn|pin)(?![a-z])",
    re.IGNORECASE,
)
# Wherever they stand: the password of a URL, and an approval token, whose claims begin with ["
_SECRET_TEXT = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)|Wy[\w-]{8,2000}\.[\w-]{43}")
_MOST_TEXT = 2_000
# A shorter secret would match all over a traceback, and be given away by where it did.
_SHORTEST_SCRUBBED = 4


class Masker:
    """Masks what is secret by name, by type or by `repr=False`, at any depth.

    It remembers what it masked, since errors often quote a message's fields. What the
    classes in `kinds` hide is also masked by name, for JSON that has no object to go by,
    as are the names in `hidden`.
    """

    def __init__(self, *kinds: Any, hidden: Iterable[str] = ()) -> None:
        self._hidden = set(hidden).union(*(hidden_within(kind) for kind in kinds if kind))
        self._secrets: set[str] = set()

    def value(self, value: Any, secret: bool = False) -> Any:
        if isinstance(value, Secret | SecretStr | SecretBytes):
            value, secret = value.get_secret_value(), True
        plain: Any
        if (members := _members(value)) is not None:
            hidden = self._hidden if isinstance(value, Mapping) else hidden_fields(type(value))
            plain = {
                name: self.value(each, secret or name in hidden or _named_secret(name, each))
                for name, each in members
            }
        elif isinstance(value, list | tuple | set | frozenset):
            plain = [self.value(each, secret) for each in value]
        elif isinstance(value, str):
            plain = storable(value if secret else _by_shape(value))
        else:
            plain = to_jsonable_python(value, bytes_mode="base64", fallback=_type_name)
            if isinstance(plain, float) and plain - plain != 0:  # JSON has no NaN or infinity.
                plain = str(plain)
        if not secret or value is None:
            return plain
        if isinstance(plain, str | int):
            spellings = str(plain), repr(value).removeprefix("b").strip("'\"")
            self._secrets.update(each for each in spellings if len(each) >= _SHORTEST_SCRUBBED)
        return MASK

    def body(self, body: bytes | None, decoded: Any = None) -> Any:
        """A stored value: from its object if this host could decode it, else from its bytes."""
        if decoded is not None or not body:
            return self.value(decoded)
        try:
            return self.value(from_json(body))
        except ValueError:
            text = body.decode(errors="backslashreplace")
            if _SECRET_NAME.search(text) or any(name in text for name in self._hidden):
                return f"<{len(body):,} bytes that are not JSON and may hold a secret>"
            return storable(self.text(text)[:_MOST_TEXT])

    def text(self, text: str) -> str:
        """Text without the values that were masked so far."""
        # Longest first, so that masking one does not break up another.
        for secret in sorted((each for each in self._secrets if each in text), key=len)[::-1]:
            text = text.replace(secret, MASK)
        return _by_shape(text)


def _by_shape(text: str) -> str:
    return _SECRET_TEXT.sub(rf"\1{MASK}", text)


def _named_secret(name: str, value: Any) -> bool:
    is_count = "tokens" in name.lower() and isinstance(value, int | float)
    return not is_count and bool(_SECRET_NAME.search(name))


def _members(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, BaseModel):
        return [*value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return [(storable(str(name)), each) for name, each in value.items()]
    return None


def _type_name(value: object) -> str:
    # Not its repr, which could show anything.
    return f"<{type(value).__name__}>"
