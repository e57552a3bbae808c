"""Whether every body that one JSON Schema allows can be read under another.

This knows the keywords that pydantic writes. Where it cannot tell, it says no.
"""

from collections.abc import Iterator
from typing import Any

from ferrite.catalog.model import Schema

_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_EXACT = ("format", "pattern", "multipleOf", "uniqueItems", "contentEncoding", "allOf", "not")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def unreadable(written: Schema, read: Schema) -> list[str]:
    """Why a reader of `read` could refuse what was written to `written`, field by field."""
    return list(dict.fromkeys(_Comparison(written, read).check(written, read, "")))


class _Comparison:
    def __init__(self, written: Schema, read: Schema) -> None:
        self._roots = written, read
        # The pairs being compared. One that comes round again is a recursive type.
        self._open: set[tuple[int, int]] = set()

    def check(self, written: Any, read: Any, path: str) -> list[str]:
        if written is False:
            return []
        if read is False:
            return [f"{_place(path)} is not allowed"]
        written, read = _resolved(written, self._roots[0]), _resolved(read, self._roots[1])
        pair = id(written), id(read)
        if pair in self._open:
            return []
        self._open.add(pair)
        try:
            return list(self._check(written, read, path))
        finally:
            self._open.remove(pair)

    def _check(self, written: Schema, read: Schema, path: str) -> Iterator[str]:
        if options := _options(written):
            for option in options:
                yield from self.check(option, read, path)
        elif options := _options(read):
            # A reader's option of the same type gives the most telling reason.
            resolved = [_resolved(each, self._roots[1]) for each in options]
            alike = [each for each in resolved if _options(each) or _type_fits(written, each)]
            reasons = [self.check(written, each, path) for each in alike]
            wanted = " or ".join(dict.fromkeys(map(_type, resolved)))
            yield from min(reasons, key=len, default=[_mismatch(written, wanted, path)])
        elif not _type_fits(written, read):
            yield _mismatch(written, _type(read), path)
        else:
            yield from _limits(written, read, path)
            if read.get("type") == "object":
                yield from self._fields(written, read, path)
            elif read.get("type") == "array":
                yield from self._items(written, read, path)

    def _fields(self, written: Schema, read: Schema, path: str) -> Iterator[str]:
        given, wanted = written.get("properties", {}), read.get("properties", {})
        others = read.get("additionalProperties", True)
        prefix = f"{path}." if path else ""
        # Every field is written, even one that has its default value.
        for name in read.get("required", ()):
            if name not in given:
                yield f"{_place(prefix + name)} is required, but absent"
        for name, schema in given.items():
            yield from self.check(schema, wanted.get(name, others), prefix + name)
        if "additionalProperties" in written or "properties" not in written:
            yield from self.check(written.get("additionalProperties", True), others, f"{path}[*]")
        for pattern, schema in written.get("patternProperties", {}).items():
            wanted = read.get("patternProperties", {}).get(pattern, others)
            yield from self.check(schema, wanted, f"{path}[*]")
        if "propertyNames" in read:
            keys = written.get("propertyNames", {"type": "string"})
            yield from self.check(keys, read["propertyNames"], f"{path}[key]")

    def _items(self, written: Schema, read: Schema, path: str) -> Iterator[str]:
        given, wanted = written.get("prefixItems", []), read.get("prefixItems", [])
        rest = written.get("items", not given), read.get("items", True)
        for n in range(max(len(given), len(wanted))):
            yield from self.check(
                [*given[n:], rest[0]][0], [*wanted[n:], rest[1]][0], f"{path}[{n}]"
            )
        yield from self.check(*rest, f"{path}[]")


def _resolved(schema: Any, root: Schema) -> Schema:
    if schema is True:
        return {}
    if "$ref" in schema:
        target = _resolved(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
        limits = {key: schema[key] for key in (*_LOWER, *_UPPER, *_EXACT) if key in schema}
        return target | limits if limits else target
    found: Schema = schema
    return found


def _values(schema: Schema) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _options(schema: Schema) -> list[Any]:
    if len(schema.get("enum", ())) > 1:
        return [{"const": value} for value in schema["enum"]]
    return schema.get("anyOf") or schema.get("oneOf") or []


def _type(schema: Schema) -> str:
    if "type" not in schema and (values := _values(schema)):
        return _TYPES.get(type(values[0]), "anything")
    return str(schema.get("type", "anything"))


def _type_fits(written: Schema, read: Schema) -> bool:
    given, wanted = _type(written), _type(read)
    return wanted in (given, "anything") or (given, wanted) == ("integer", "number")


def _mismatch(written: Schema, wanted: str, path: str) -> str:
    return f"{_place(path)} may be {_type(written)}, but is read as {wanted}"


def _limits(written: Schema, read: Schema, path: str) -> Iterator[str]:
    place, values, allowed = _place(path), _values(written), _values(read)
    if allowed is not None and values is None:
        yield f"{place} may be any {_type(written)}, but only listed values are read"
    elif allowed is not None and values is not None and values[0] not in allowed:
        yield f"{place} may be {values[0]!r}, which is not read"
    for key in (*_LOWER, *_UPPER, *_EXACT):
        if key not in read:
            continue
        if key in _EXACT or key not in written:
            met = written.get(key) == read[key]
        else:
            met = written[key] >= read[key] if key in _LOWER else written[key] <= read[key]
        if not met:
            yield f"{place} may not meet {key}={read[key]!r}"


def _place(path: str) -> str:
    return f"`{path}`" if path else "the body"
