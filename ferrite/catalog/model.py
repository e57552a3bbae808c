"""The manifest: an application's contracts as plain data, the same for the same wiring."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ferrite.contracts.errors import FerriteError

Schema = dict[str, Any]
MessageKind = Literal["command", "query", "stream", "event"]
HandlerKind = Literal["handler", "saga", "workflow"]


class ManifestError(FerriteError, ValueError):
    """Some text is not a manifest."""


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class MessageEntry(_Entry):
    #: The wire name, or the class name of a message that has none.
    name: str
    #: The class name.
    title: str
    kind: MessageKind
    #: Without a wire name it stays in memory, and so is no contract with anyone.
    named: bool
    aliases: tuple[str, ...] = ()
    description: str = ""
    #: The JSON Schema of the body; None where it has no JSON form.
    payload: Schema | None = None
    reply: Schema | None = None
    #: The URIs that it is sent to.
    routes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


class HandlerEntry(_Entry):
    name: str
    kind: HandlerKind = "handler"
    aliases: tuple[str, ...] = ()
    takes: tuple[str, ...]
    emits: tuple[str, ...] = ()
    queue: str
    durable: bool


class SenderEntry(_Entry):
    """A source of messages that is not a handler."""

    name: str
    kind: Literal["sender", "schedule"] = "sender"
    emits: tuple[str, ...]


class ListenerEntry(_Entry):
    uri: str
    #: The URIs whose messages arrive here, besides its own.
    bound_to: tuple[str, ...] = ()
    takes: tuple[str, ...]


class SagaEntry(_Entry):
    name: str
    state: Schema | None = None


class Manifest(_Entry):
    ferrite_manifest: Literal[1]
    application: str
    content_type: str = "application/json"
    messages: tuple[MessageEntry, ...]
    handlers: tuple[HandlerEntry, ...]
    senders: tuple[SenderEntry, ...] = ()
    listeners: tuple[ListenerEntry, ...] = ()
    sagas: tuple[SagaEntry, ...] = ()

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=2, sort_keys=True) + "\n"

    @staticmethod
    def from_json(text: str | bytes, source: str = "The text") -> "Manifest":
        try:
            manifest = Manifest.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        else:
            unknown = manifest._mentioned() - {each.name for each in manifest.messages}
            if not unknown:
                return manifest
            cause = f"it mentions {min(unknown)!r}, which is not among its messages"
        raise ManifestError(
            f"{source} is not a manifest ({cause}). Write one with `ferrite manifest`."
        )

    def _mentioned(self) -> set[str]:
        lists = [(*each.takes, *each.emits) for each in self.handlers]
        lists += [each.emits for each in self.senders] + [each.takes for each in self.listeners]
        return {name for names in lists for name in names}

    def message(self, name: str) -> MessageEntry | None:
        """The message that reads bodies sent under this wire name."""
        return next((each for each in self.messages if each.named and name in each.names), None)

    def sends(self, message: MessageEntry) -> bool:
        """Whether this application is known to be a source of the message."""
        emitted = [each.emits for each in self.handlers] + [each.emits for each in self.senders]
        return bool(message.routes) or any(message.name in each for each in emitted)

    def listeners_of(self, name: str) -> list[str]:
        return [each.uri for each in self.listeners if name in each.takes]

    def handlers_of(self, name: str) -> list[HandlerEntry]:
        return [each for each in self.handlers if name in each.takes]
