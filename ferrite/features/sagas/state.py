"""A saga's state as JSON, with the fields that only other versions of the code know."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from ferrite.contracts.errors import EncodingError
from ferrite.durability.equality import difference
from ferrite.durability.parcels import Packer


@dataclass
class _Place:
    """One value of a state as it was read."""

    # Also keeps the value alive, so that its id() is not given to another.
    value: Any
    unknown: dict[str, Any] = field(default_factory=dict)
    #: By name or, in a list or a set, by position.
    inner: dict[str | int, "_Place"] = field(default_factory=dict)

    def losses(self, kept: Collection[int]) -> list[str]:
        """The unknown fields that go with it, if only the values with these ids stay."""
        if id(self.value) in kept:
            return []
        return [*self.unknown, *(name for p in self.inner.values() for name in p.losses(kept))]


class StoredState:
    """Reads one state and writes it back.

    Unknown fields belong to the object that they were read with, wherever the handler moves it.
    An object of the same class that replaces it in a field or under a key takes them over. In a
    list or a set only an equal one does, since a changed copy looks just like a new item.
    """

    def __init__(self, packer: Packer, kind: type) -> None:
        self._packer = packer
        self._kind = kind
        self._root: _Place | None = None
        self._places: dict[int, _Place] = {}
        self._has_unknown = False

    def read(self, body: bytes) -> Any:
        state = self._decode(body, self._kind)
        self._root = self._note(state, from_json(body))
        return state

    def _decode(self, body: bytes, kind: type) -> Any:
        # The class may forbid the very fields that have to be kept, or have one as an alias.
        adapter = self._packer.json.adapter(kind)
        for extra in (None, "ignore"):
            with suppress(Exception):
                return adapter.validate_json(body, extra=extra, by_alias=False, by_name=True)
        return self._packer.decode(body, kind)  # It words the error.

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
        self._put_back(state, data, self._root, set(_ids(state, data)))
        return to_json(data)

    def _note(self, value: Any, data: Any) -> _Place:
        place = self._places[id(value)] = _Place(value)
        if isinstance(data, dict) and (names := field_names(value)) is not None:
            place.unknown = {name: data[name] for name in data if name not in names}
            self._has_unknown |= bool(place.unknown)
        elif isinstance(data, list) and isinstance(value, set | frozenset):
            data = self._in_order(value, data)
        place.inner = {name: self._note(*part) for name, *part in _parts(value, data)}
        return place

    def _in_order(self, items: Collection[Any], data: list[Any]) -> list[Any]:
        """Each item's JSON. A set has forgotten the stored order, so each is read once more."""
        found = {}
        for kind in {type(item) for item in items if field_names(item) is not None}:
            for each in data:
                with suppress(EncodingError, TypeError):  # Of another class, or not hashable.
                    found[self._decode(to_json(each), kind)] = each
        return [found.get(item) for item in items]

    def _put_back(self, value: Any, data: Any, replaced: _Place | None, kept: set[int]) -> None:
        place = self._places.get(id(value), replaced)
        if place is None or type(place.value) is not type(value):
            place = _Place(value)
        parts, inner = list(_parts(value, data)), place.inner
        if isinstance(data, list):
            inner = _copied(place, {n: v for n, v, _ in parts if id(v) not in self._places}, kept)
        for name, item, item_data in parts:
            self._put_back(item, item_data, inner.get(name), kept)
        for name, unknown in place.unknown.items():
            data.setdefault(name, unknown)


def _copied(old: _Place, new: dict[str | int, Any], kept: set[int]) -> dict[str | int, _Place]:
    """Which of a list's former items each of its new ones is a copy of."""
    gone, found = {n: p for n, p in old.inner.items() if id(p.value) not in kept}, {}
    for position, item in new.items():
        equal = (n for n, p in gone.items() if difference(p.value, item) is None)
        if (former := next(equal, None)) is not None:
            found[position] = gone.pop(former)
    strangers = {type(item) for position, item in new.items() if position not in found}
    for place in gone.values():
        if type(place.value) in strangers and (lost := place.losses(kept)):
            raise EncodingError(
                f"A {type(place.value).__name__} in a list or set of the saga's state was "
                f"replaced, which would lose its stored field {lost[0]!r}. Replay this on code "
                "that has the field, or change the item in place. If the field was removed for "
                "good, declare it again, with a default, until the sagas that have it are complete."
            )
    return found


def _ids(value: Any, data: Any) -> Iterator[int]:
    yield id(value)
    for _, item, item_data in _parts(value, data):
        yield from _ids(item, item_data)


def field_names(value: Any) -> Collection[str] | None:
    """The fields of a dataclass or a model; None for any other value."""
    if isinstance(value, BaseModel):
        return [*type(value).model_fields, *(value.model_extra or ())]
    return [each.name for each in fields(value)] if is_dataclass(value) else None


def _parts(value: Any, data: Any) -> Iterator[tuple[str | int, Any, Any]]:
    """The values inside that may hold fields: each with its name or position, and its JSON."""
    found: Iterator[tuple[str | int, Any, Any]] = iter(())
    if isinstance(data, list):
        if isinstance(value, Collection):
            found = zip(range(len(data)), value, data, strict=False)
    elif isinstance(value, Mapping) and isinstance(data, dict):
        pairs = zip(data, value.values(), strict=False)
        found = ((key, item, data[key]) for key, item in pairs)
    elif isinstance(data, dict):
        found = ((n, getattr(value, n), data[n]) for n in field_names(value) or () if n in data)
    return (each for each in found if isinstance(each[2], dict | list))
