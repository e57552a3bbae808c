"""What a handler returns to make other messages follow."""

from dataclasses import fields
from typing import Any, Generic, Unpack

from typing_extensions import TypeVar

from ferrite.contracts.messages import Command, Event, Message, require_kind
from ferrite.contracts.options import NO_OPTIONS, Options, SendOptions

Event_co = TypeVar("Event_co", bound=Event, covariant=True, default=Event)
Command_co = TypeVar("Command_co", bound=Command[Any], covariant=True, default=Command[Any])


class Cascade:
    """Messages that leave once the handler's attempt has succeeded. Compared by value."""

    __slots__ = ("messages", "options")
    messages: tuple[Message, ...]
    options: Options

    def _parse(self, given: SendOptions) -> Options:
        options = Options.parse(given)
        if options.id is not None and len(self.messages) > 1:
            kind = type(self).__name__
            raise ValueError(f"id= names one message. Return one {kind}(...) for each.")
        return options

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cascade) or type(other) is not type(self):
            return NotImplemented
        return self.messages == other.messages and self.options == other.options

    def __hash__(self) -> int:
        return hash(self.messages)

    def __repr__(self) -> str:
        given = (
            f"{field.name}={value!r}"
            for field in fields(Options)
            if (value := getattr(self.options, field.name)) != field.default
        )
        return f"{type(self).__name__}({', '.join([*map(repr, self.messages), *given])})"


class Publish(Cascade, Generic[Event_co]):
    """Events for their subscribers."""

    __slots__ = ()
    messages: tuple[Event_co, ...]

    def __init__(self, *events: Event_co, **options: Unpack[SendOptions]) -> None:
        for event in events:
            if not isinstance(event, Event):
                require_kind(event, "Publish()", Event)
        self.messages = events
        self.options = self._parse(options) if options else NO_OPTIONS


class Send(Cascade, Generic[Command_co]):
    """Commands for their handlers, to run in the background."""

    __slots__ = ()
    messages: tuple[Command_co, ...]

    def __init__(self, *commands: Command_co, **options: Unpack[SendOptions]) -> None:
        for command in commands:
            require_kind(command, "Send()", Command)
        self.messages = commands
        self.options = self._parse(options) if options else NO_OPTIONS
