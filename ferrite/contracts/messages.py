"""The kinds of message, and what a message class declares about itself."""

import re
from collections.abc import Iterable
from typing import Any, Generic, get_args, get_origin

from typing_extensions import TypeVar

Reply_co = TypeVar("Reply_co", covariant=True, default=None)
Result_co = TypeVar("Result_co", covariant=True, default=Any)

# A wire name is also an AMQP routing key, where * and # are wildcards and 255 bytes the limit.
_WIRE_NAME = re.compile(r"[^\s*#\x00]+")


class Message:
    """The base of commands, queries and events. Derive from one of those."""

    __slots__ = ()

    def __init_subclass__(
        cls, *, name: str | None = None, aliases: Iterable[str] = (), **kwargs: Any
    ) -> None:
        super().__init_subclass__(**kwargs)
        former = (aliases,) if isinstance(aliases, str) else tuple(aliases)
        if name is None:
            # dataclass(slots=True) makes the class again without its keywords, but copies its
            # attributes, so an absent name must leave them alone.
            if former:
                raise TypeError(f"{cls.__name__} has aliases= but no name=. Add its current name.")
            return
        for each in (name, *former):
            valid = isinstance(each, str) and _WIRE_NAME.fullmatch(each)
            if not valid or len(each.encode()) > 255:
                raise ValueError(
                    f"{each!r} cannot be a wire name of {cls.__name__}. Use 1 to 255 bytes of "
                    "text with no spaces, * or #, such as 'todo.added.v1'."
                )
        cls.__wire_names__ = tuple(dict.fromkeys((name, *former)))  # type: ignore[attr-defined]


class Command(Message, Generic[Reply_co]):
    """Asks one handler to change something. A bare `Command` replies `None`."""

    __slots__ = ()


class Query(Message, Generic[Result_co]):
    """Asks one handler for an answer."""

    __slots__ = ()


class StreamQuery(Message, Generic[Result_co]):
    """Asks one handler, an async generator, for a series of answers."""

    __slots__ = ()


class Event(Message):
    """Tells any number of subscribers that something happened."""

    __slots__ = ()


def wire_names(message_type: type) -> tuple[str, ...]:
    """The class's own wire name followed by its aliases; empty if it has none."""
    names: tuple[str, ...] = vars(message_type).get("__wire_names__", ())
    return names


def shown_name(message_type: type) -> str:
    """What logs, spans and manifests call the class: its wire name, if it has one."""
    return (*wire_names(message_type), message_type.__name__)[0]


def reply_type(message_type: type) -> Any:
    """The `R` that a class gave to `Command`, `Query` or `StreamQuery`; NoneType if none is due."""
    if message_type in (Command, Query, StreamQuery):
        return vars(message_type)["__parameters__"][0]
    for base in vars(message_type).get("__orig_bases__", message_type.__bases__):
        origin = get_origin(base) or base
        if isinstance(origin, type) and issubclass(origin, Command | Query | StreamQuery):
            if base is Command:
                break
            declared = reply_type(origin)
            given = dict(zip(getattr(origin, "__parameters__", ()), get_args(base), strict=False))
            if isinstance(declared, TypeVar):
                return given.get(declared, Any) or type(None)
            return declared
    return type(None)


def require_kind(message: object, call: str, *kinds: type[Message]) -> None:
    """Raise a `TypeError` that names the right call, unless `message` is one of `kinds`."""
    if isinstance(message, kinds):
        return
    if isinstance(message, type):
        name = message.__name__
        raise TypeError(f"{call} got the class {name}. Pass an instance: {name}(...).")
    name = type(message).__name__
    for kind, advice in (
        (Event, "an event. Use bus.publish(event), or return Publish(event) from a handler"),
        (Command, "a command. Use bus.invoke(command), bus.send(command) or Send(command)"),
        (Query, "a query. Use bus.invoke(query)"),
        (StreamQuery, "a stream query. Use `async for item in bus.stream(query)`"),
    ):
        if isinstance(message, kind):
            raise TypeError(f"{call} got {name}, which is {advice}.")
    if isinstance(message, list | tuple | set):
        raise TypeError(f"{call} got a {name}. Pass each message as an argument of its own.")
    bases = " or ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"{call} got a {name}, which is not a message. Derive its class from {bases}.")
