"""A saga's state as JSON, with the fields that only other versions of the code know."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from ferrite.contracts.errors import EncodingError
from ferrite.durability.parcels import Packer


@dataclass
class _Place:
    """One value of a state as it was read."""

    # Also keeps the value alive, so that its id() is not given to another.
    value: Any
    unknown: dict[str, Any]
    inner: dict[str, "_Place"]


class StoredState:
    """Reads one state and writes it back.

    Unknown fields belong to the object that they were read with, wherever the handler moves it.
    An object of the same class that replaces it in a field or under a key takes them over. One
    in a list does not, since nothing says which item it replaces.
    """

    def __init__(self, packer: Packer, kind: type) -> None:
        self._packer = packer
        self._kind = kind
        self._root: _Place | None = None
        self._places: dict[int, _Place] = {}
        self._has_unknown = False

    def read(self, body: bytes) -> Any:
        try:
            state = self._packer.decode(body, self._kind)
        except EncodingError as error:
            try:  # The class may forbid the very fields that have to be kept.
                adapter = self._packer.json.adapter(self._kind)
                state = adapter.validate_json(body, extra="ignore", by_alias=False, by_name=True)
            except ValueError:
                raise error from None
        self._root = self._note(state, from_json(body))
        return state

    def write(self, state: Any) -> bytes:
        if type(state) is not self._kind:
            raise EncodingError(
                f"saga.state must be a {self._kind.__name__}, not a {type(state).__name__}. "
                "To end the saga, call saga.complete()."
            )
        body = self._packer.encode(state, self._kind, self._packer.json)
        if not self._has_unknown:
            return body
        data = from_json(body)
        self._put_back(state, data, self._root)
        return to_json(data)

    def _note(self, value: Any, data: Any) -> _Place:
        place = _Place(value, {}, {})
        if isinstance(data, dict) and (names := field_names(value)) is not None:
            place.unknown = {name: data[name] for name in data if name not in names}
            self._has_unknown |= bool(place.unknown)
            self._places[id(value)] = place
        for name, item, item_data in _parts(value, data):
            inner = self._note(item, item_data)
            if name is not None:
                place.inner[name] = inner
        return place

    def _put_back(self, value: Any, data: Any, replaced: _Place | None) -> None:
        place = self._places.get(id(value), replaced)
        if place is not None and type(place.value) is not type(value):
            place = None
        for name, item, item_data in _parts(value, data):
            self._put_back(item, item_data, place.inner.get(name) if place and name else None)
        if place is not None:
            for name, unknown in place.unknown.items():
                data.setdefault(name, unknown)


def field_names(value: Any) -> Collection[str] | None:
    """The fields of a dataclass or a model; None for any other value."""
    if isinstance(value, BaseModel):
        return [*type(value).model_fields, *(value.model_extra or ())]
    return [each.name for each in fields(value)] if is_dataclass(value) else None


def _parts(value: Any, data: Any) -> Iterator[tuple[str | None, Any, Any]]:
    """The values inside that may hold fields: each with its name, if it has one, and its JSON."""
    found: Iterator[tuple[str | None, Any, Any]] = iter(())
    if isinstance(data, list):
        if isinstance(value, Collection) and not isinstance(value, set | frozenset):
            found = ((None, *pair) for pair in zip(value, data, strict=False))
    elif isinstance(value, Mapping) and isinstance(data, dict):
        pairs = zip(data, value.values(), strict=False)
        found = ((key, item, data[key]) for key, item in pairs)
    elif isinstance(data, dict):
        found = ((n, getattr(value, n), data[n]) for n in field_names(value) or () if n in data)
    return (each for each in found if isinstance(each[2], dict | list))
