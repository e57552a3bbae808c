"""What a transport does. It only carries packets: the policy around it is written once, above."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, runtime_checkable

from ferrite.contracts.errors import FerriteError
from ferrite.contracts.lifetime import Check

#: The header with a message's key. Packets that share one must be received in the order sent.
KEY = "ferrite-key"


class TransportError(FerriteError):
    """A broker is misconfigured, refused a message, or did not confirm it in time."""


class UnroutableError(TransportError):
    """No queue takes the message."""

    @staticmethod
    def of(packet: "Packet", uri: str) -> "UnroutableError":
        return UnroutableError(
            f"No queue takes {packet.type} from {uri}. Start the application that listens for it "
            "or, if having none is normal, give the route mandatory=False."
        )


class RemoteError(FerriteError):
    """The handler in another application raised."""

    def __init__(self, error_type: str, error: str) -> None:
        super().__init__(error_type, error)
        #: The name of the exception's class.
        self.error_type = error_type
        #: Its text.
        self.error = error

    def __str__(self) -> str:
        return f"{self.error_type}: {self.error}"


class RemoteTimeoutError(FerriteError, TimeoutError):
    """No reply came in time. The handler may have run all the same."""


class Packet(NamedTuple):
    """A message on the wire. Another system may leave out everything but the body."""

    body: bytes
    #: The wire name.
    type: str | None = None
    message_id: str | None = None
    correlation_id: str | None = None
    content_type: str | None = None
    headers: Mapping[str, str] = MappingProxyType({})
    reply_to: str | None = None


class Listening(NamedTuple):
    """What a listener asks of its transport."""

    uri: str
    #: The exchanges to take messages from; None for the transport's default.
    bind: Sequence[str] | None
    #: The wire names that it handles, and the further routing keys to bind.
    names: Sequence[str]
    routing_keys: Sequence[str]
    #: How many packets may be received and not yet acknowledged.
    prefetch: int
    #: Whether `Transport.bury` will be called.
    buries: bool


class Arrival(Protocol):
    """A received packet. Unless acknowledged, it comes again, ahead of those behind it."""

    packet: Packet

    @property
    def held(self) -> bool:
        """False once the transport has taken it back."""

    def acknowledge(self) -> None:
        """Never fails: at worst, the packet comes again."""


@runtime_checkable
class Transport(Protocol):
    """Sending outlasts an outage, so the caller sets the deadline. Cancelled means "maybe sent"."""

    #: It serves the URIs that begin with this.
    scheme: str
    #: The `reply_to` that brings a reply to `open`'s `on_reply`.
    reply_address: str

    def check_route(self, uri: str) -> None:
        """Raise `ValueError`, with the fix, unless packets can be sent there."""

    def check_listener(self, listening: Listening) -> None:
        """Raise `ValueError`, with the fix, unless packets can be received so."""

    async def open(self, routes: Sequence[str], on_reply: Callable[[Packet], None] | None) -> None:
        """Raise `TransportError` for a wrong setting, but not for an outage."""

    async def listen(self, listening: Listening, receive: Callable[[Arrival], None]) -> None:
        """Call `receive` for each packet, in order, from now until `close`. Raises as `open`."""

    async def send(self, uri: str, packet: Packet, *, mandatory: bool) -> None:
        """Return once the packet is safe. Raises `TransportError` if it is refused."""

    async def reply(self, reply_to: str, packet: Packet) -> None:
        """Answer a request. The reply is dropped if its caller has gone."""

    async def bury(self, uri: str, packet: Packet) -> None:
        """Keep a dead letter for the listener at `uri`, which has no store."""

    def checks(self) -> Mapping[str, Check]:
        """The state of each route, under its URI, and of each listener."""

    async def close(self) -> None:
        """Give back what was not acknowledged, and disconnect. May be opened again later."""
