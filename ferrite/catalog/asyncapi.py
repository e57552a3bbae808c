"""A manifest as an AsyncAPI 3.0 document."""

import re
from collections import defaultdict
from typing import Any

from ferrite.catalog.model import Manifest, MessageEntry, Schema

_MAPS_OF_SCHEMAS = ("properties", "patternProperties")
_DATA = ("const", "default", "enum", "examples")


def asyncapi(manifest: Manifest, version: str = "1") -> dict[str, Any]:
    """A channel for each route and listener, and for each queue that takes other messages."""
    named = [each for each in manifest.messages if each.named]
    flows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for message in named:
        heard = manifest.listeners_of(message.name)
        background = message.kind in ("command", "event") and not heard
        queues = {f"local:{h.queue}" for h in manifest.handlers_of(message.name) if background}
        for uri in message.routes:
            flows["send", uri].append(message.name)
        for uri in *heard, *sorted(queues):
            flows["receive", uri].append(message.name)

    channels: dict[str, Any] = {}
    operations = {}
    for (action, uri), names in sorted(flows.items()):
        key = _key(re.sub(":(//)?|/", ".", uri))
        key += "_" * (key in channels and channels[key]["title"] != uri)
        channel = channels.setdefault(key, _channel(uri))
        channel["messages"] |= {_key(n): _ref("components/messages", _key(n)) for n in names}
        operations[f"{action}.{key}"] = {
            "action": action,
            "channel": _ref("channels", key),
            "messages": [_ref(f"channels/{key}/messages", _key(name)) for name in names],
        }
    schemas: dict[str, Any] = {}
    messages = {_key(each.name): _message(each, schemas) for each in named}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": manifest.application, "version": version},
        "defaultContentType": manifest.content_type,
        "channels": channels,
        "operations": operations,
        "components": {"messages": messages, "schemas": schemas},
    }


def _channel(uri: str) -> dict[str, Any]:
    channel: dict[str, Any] = {"title": uri, "address": uri, "messages": {}}
    if uri.startswith("local:"):
        channel |= {"address": None, "description": "A queue inside the application."}
    elif found := re.fullmatch("amqp://(exchange|queue)/([^?]+).*", uri):
        kind, name = found.groups()
        binding = {"is": "queue" if kind == "queue" else "routingKey", kind: {"name": name}}
        channel |= {"address": name, "bindings": {"amqp": binding}}
    return channel


def _message(message: MessageEntry, schemas: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": message.name, "title": message.title}
    entry["tags"] = [{"name": message.kind}]
    if message.description:
        entry["description"] = message.description
    if message.aliases:
        entry["x-aliases"] = list(message.aliases)
    key = _key(message.name)
    for field, prefix, schema in (
        ("payload", key, message.payload),
        ("x-reply", f"{key}.reply", message.reply),
    ):
        if schema is not None:
            # Each message keeps its own definitions: two modules may both have an `Item`.
            for name, definition in schema.get("$defs", {}).items():
                schemas[f"{prefix}.{_key(name)}"] = _draft_07(definition, prefix)
            entry[field] = _draft_07(schema, prefix)
    return entry


def _draft_07(schema: Any, prefix: str) -> Any:
    """pydantic writes JSON Schema 2020-12, and AsyncAPI's dialect builds on draft 7."""
    if isinstance(schema, list):
        return [_draft_07(each, prefix) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result: Schema = {}
    for key, value in schema.items():
        if key == "$ref":
            result |= _ref("components/schemas", f"{prefix}.{_key(value.rpartition('/')[2])}")
        elif key in _MAPS_OF_SCHEMAS:
            result[key] = {name: _draft_07(each, prefix) for name, each in value.items()}
        elif key not in ("$defs", "discriminator"):
            result[key] = value if key in _DATA else _draft_07(value, prefix)
    if "prefixItems" in result:
        if "items" in result:
            result["additionalItems"] = result["items"]
        result["items"] = result.pop("prefixItems")
    return result


def _key(name: str) -> str:
    """A name in the characters that AsyncAPI allows in keys."""
    return re.sub(r"[^A-Za-z0-9._-]", lambda found: f"_{ord(found[0]):x}_", name)


def _ref(section: str, key: str) -> dict[str, str]:
    return {"$ref": f"#/{section}/{key}"}
