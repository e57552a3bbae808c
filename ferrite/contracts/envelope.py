"""A message together with what travels beside it."""

from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import Any, NewType

from ferrite.contracts.ids import new_id
from ferrite.contracts.options import NO_OPTIONS, Options, checked_headers

Correlation = NewType("Correlation", str)
Headers = NewType("Headers", Mapping[str, str])
Attempt = NewType("Attempt", int)

#: `Envelope.origin` of a message that this application sent. A listener's messages have its URI.
LOCAL = "local"


class Envelope:
    """A message with its identity, lineage and headers.

    Every default lives on the class and ids are made on first use, so that an envelope that
    nobody reads costs one allocation. The constructor is for calling a handler in a test.
    """

    message: Any
    causation_id: str | None = None
    headers: Mapping[str, str] = MappingProxyType({})
    attempt: int = 1
    origin: str = LOCAL
    options: Options = NO_OPTIONS

    _id: str | None = None
    _correlation_id: str | None = None
    # The attempt that this envelope is part of, kept by `ferrite.dispatch.scope`.
    _scope: Any = None
    # The write that completes the stored delivery being attempted, if there is one.
    _completion: Any = None
    # Whether a caller waits for the reply, which none does in a background attempt.
    _awaited = True
    # The envelope that the bus put into the chain, where this one is a replacement.
    _original: "Envelope | None" = None
    _handmade = False

    def __init__(
        self,
        message: Any,
        *,
        id: str | None = None,
        correlation_id: str | None = None,
        causation_id: str | None = None,
        headers: Mapping[str, str] | None = None,
        attempt: int = 1,
        origin: str = LOCAL,
    ) -> None:
        self.message = message
        self._id = id
        self._correlation_id = correlation_id
        self.causation_id = causation_id
        self.headers = MappingProxyType(checked_headers(headers or {}))
        self.attempt = attempt
        self.origin = origin
        self._handmade = True

    @property
    def id(self) -> str:
        if self._id is None:
            self._id = new_id()
        return self._id

    @property
    def correlation_id(self) -> str:
        """Shared by all that follows from one message; by default that message's id."""
        return self._correlation_id or self.id

    @property
    def key(self) -> str | None:
        return self.options.key

    def replace(
        self, *, message: Any = None, headers: Mapping[str, str] | None = None
    ) -> "Envelope":
        """A copy for middleware to pass to `call_next`, with another message or other headers."""
        copy = for_attempt(self, self.attempt)
        copy._original = self._original or self
        copy._completion, copy._awaited = self._completion, self._awaited
        if message is not None:
            copy.message = message
        if headers is not None:
            copy.headers = MappingProxyType(checked_headers(headers))
        return copy

    __copy__ = replace

    def __repr__(self) -> str:
        # No payload or headers: envelopes end up in logs.
        return f"<Envelope {type(self.message).__name__} id={self.id!r} attempt={self.attempt}>"


Next = Callable[[Envelope], Awaitable[Any]]

blank = object.__new__


def enclose(message: Any, options: Options, cause: Envelope | None = None) -> Envelope:
    """The envelope for a new message, inheriting from the one being handled, if any."""
    envelope = blank(Envelope)
    envelope.message = message
    if cause is not None:
        envelope.causation_id = cause_id = cause.id
        envelope._correlation_id = cause._correlation_id or cause_id
        envelope.headers = cause.headers
    if options is not NO_OPTIONS:
        envelope.options = options
        envelope._id = options.id
        if options.correlation_id:
            envelope._correlation_id = options.correlation_id
        if options.headers:
            envelope.headers = MappingProxyType({**envelope.headers, **options.headers})
    return envelope


def for_attempt(envelope: Envelope, attempt: int) -> Envelope:
    """A copy that one attempt has to itself, since subscribers and retries share the original."""
    copy = blank(Envelope)
    copy.message = envelope.message
    copy._id = envelope.id
    copy._correlation_id = envelope._correlation_id
    copy.causation_id = envelope.causation_id
    copy.headers = envelope.headers
    copy.origin = envelope.origin
    copy.options = envelope.options
    copy.attempt = attempt
    return copy
