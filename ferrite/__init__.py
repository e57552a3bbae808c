"""Ferrite: a typed mediator and message bus."""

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
