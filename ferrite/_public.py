"""The names that `ferrite` offers."""

from typing import TYPE_CHECKING

from ferrite.contracts.cascades import Publish, Send
from ferrite.contracts.codec import Codec
from ferrite.contracts.dead_letters import DeadLetter
from ferrite.contracts.envelope import Attempt, Correlation, Envelope, Headers, Next
from ferrite.contracts.errors import (
    EncodingError,
    FerriteError,
    HandlerTimeoutError,
    HostStateError,
    MessageExpiredError,
    NoHandlerError,
    NotFoundError,
    StoreError,
    WiringError,
)
from ferrite.contracts.lifetime import Health
from ferrite.contracts.messages import Command, Event, Message, Query, StreamQuery
from ferrite.contracts.transport import (
    RemoteError,
    RemoteTimeoutError,
    TransportError,
    UnroutableError,
)
from ferrite.dispatch.bus import Bus
from ferrite.dispatch.outcomes import PutOff
from ferrite.dispatch.retry import Retry
from ferrite.durability.agents import FencingToken
from ferrite.features.flow_control.settings import (
    Batch,
    CircuitBreaker,
    ConcurrencyLimit,
    RateLimit,
)
from ferrite.features.sagas.saga import Saga, SagaCompletedError, SagaNotStartedError
from ferrite.wiring.builder import Builder, Ferrite
from ferrite.wiring.host import Host

if TYPE_CHECKING:
    from ferrite.features.workflows.flow import Flow
else:

    def __getattr__(name: str) -> object:
        # On first use, so that an application with no workflows never loads them.
        if name != "Flow":
            raise AttributeError(f"module 'ferrite' has no attribute {name!r}")
        from ferrite.features.workflows.flow import Flow

        return Flow


__all__ = [
    "Attempt",
    "Batch",
    "Builder",
    "Bus",
    "CircuitBreaker",
    "Codec",
    "Command",
    "ConcurrencyLimit",
    "Correlation",
    "DeadLetter",
    "EncodingError",
    "Envelope",
    "Event",
    "FencingToken",
    "Ferrite",
    "FerriteError",
    "Flow",
    "HandlerTimeoutError",
    "Headers",
    "Health",
    "Host",
    "HostStateError",
    "Message",
    "MessageExpiredError",
    "Next",
    "NoHandlerError",
    "NotFoundError",
    "Publish",
    "PutOff",
    "Query",
    "RateLimit",
    "RemoteError",
    "RemoteTimeoutError",
    "Retry",
    "Saga",
    "SagaCompletedError",
    "SagaNotStartedError",
    "Send",
    "StoreError",
    "StreamQuery",
    "TransportError",
    "UnroutableError",
    "WiringError",
]
