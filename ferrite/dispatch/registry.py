"""Which handlers a message type reaches."""

from collections import defaultdict
from collections.abc import Sequence

from ferrite.contracts.errors import NoHandlerError
from ferrite.contracts.messages import Event
from ferrite.dispatch.chain import Endpoint, Handler, Middleware


class Registry(dict[type, tuple[Endpoint, ...]]):
    """Endpoints by exact message type. An event's subclass is added when first looked up."""

    def fill(self, handlers: Sequence[Handler], middleware: Sequence[Middleware]) -> None:
        self.handlers = handlers
        self._middleware = middleware
        self._positions: dict[type, list[int]] = defaultdict(list)
        for position, handler in enumerate(handlers):
            for message_type in handler.takes:
                self._positions[message_type].append(position)
        for message_type in list(self._positions):
            self.__missing__(message_type)

    def __missing__(self, message_type: type) -> tuple[Endpoint, ...]:
        matching = message_type.__mro__ if issubclass(message_type, Event) else (message_type,)
        positions = sorted({p for base in matching for p in self._positions.get(base, ())})
        endpoints = self[message_type] = tuple(
            Endpoint(self.handlers[position], message_type, self._middleware)
            for position in positions
        )
        return endpoints

    def only(self, message_type: type) -> Endpoint:
        """The one handler of a command or query."""
        endpoints = self[message_type]
        if not endpoints:
            raise self.no_handler(message_type)
        return endpoints[0]

    def no_handler(self, message_type: type) -> NoHandlerError:
        name = message_type.__name__
        text = (
            f"No handler takes {name}. Add .handler(fn), where the first parameter of fn is "
            f"annotated {name}, where you build the host."
        )
        for base in message_type.__mro__[1:]:
            if base in self._positions:
                text += f" The handler of {base.__name__} takes that exact class only."
        return NoHandlerError(text)
