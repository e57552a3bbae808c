"""What a builder has been told. Nothing is checked against anything else until `build()`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ferrite.contracts.clock import Clock
from ferrite.contracts.codec import Codec
from ferrite.contracts.store import MessageStore
from ferrite.contracts.transport import Transport
from ferrite.dispatch.retry import Retry
from ferrite.durability.parcels import SIZE_LIMIT
from ferrite.features.flow_control.settings import Batch, CircuitBreaker, Limit
from ferrite.features.sagas.saga import Definition as SagaDefinition
from ferrite.features.schedules.rules import Missed
from ferrite.wiring.route_specs import ListenerSpec, RouteSpec


@dataclass(frozen=True)
class HandlerSpec:
    fn: Callable[..., Any]
    name: str | None = None
    aliases: tuple[str, ...] = ()
    retry: tuple[Retry, ...] = ()
    queue: str = "default"
    timeout: float | None = None
    requires: frozenset[str] = frozenset()
    limits: tuple[Limit, ...] = ()
    batch: Batch | None = None
    #: Found by `handlers_from`, and so giving way to an explicit registration.
    discovered: bool = False


@dataclass(frozen=True)
class QueueSpec:
    where: str
    #: The `Queue` fields that the application set.
    settings: dict[str, Any]


@dataclass(frozen=True)
class ServiceSpec:
    key: Any
    value: object
    where: str


@dataclass(frozen=True)
class MiddlewareSpec:
    fn: Callable[..., Any]
    only: tuple[type, ...]


@dataclass(frozen=True)
class AgentSpec:
    fn: Callable[..., Any]
    name: str | None


@dataclass(frozen=True)
class EmissionSpec:
    types: tuple[type, ...]
    #: A handler, another function, or the name of either.
    by: Callable[..., Any] | str


@dataclass(frozen=True)
class ScheduleSpec:
    #: A cron expression, or seconds.
    when: str | float
    make: Callable[..., Any]
    name: str
    zone: str
    missed: Missed
    where: str


@dataclass(frozen=True)
class TelemetrySpec:
    tracer_provider: Any
    meter_provider: Any
    where: str


@dataclass(frozen=True)
class WakerSpec:
    key: str | Callable[[Any], Any]
    where: str


@dataclass
class Spec:
    handlers: list[HandlerSpec] = field(default_factory=list)
    services: list[ServiceSpec] = field(default_factory=list)
    providers: list[Callable[..., Any]] = field(default_factory=list)
    overrides: list[ServiceSpec] = field(default_factory=list)
    middleware: list[MiddlewareSpec] = field(default_factory=list)
    #: Each required type, with where it was required.
    required: dict[type, str] = field(default_factory=dict)
    emissions: list[EmissionSpec] = field(default_factory=list)
    telemetry: TelemetrySpec | None = None
    retry: list[Retry] = field(default_factory=list)
    queues: dict[str, QueueSpec] = field(default_factory=dict)
    #: By the name of their queue.
    breakers: dict[str, CircuitBreaker] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)
    store: MessageStore | None = None
    codecs: list[Codec] = field(default_factory=list)
    writing_codec: Codec | None = None
    size_limit: int = SIZE_LIMIT
    #: By scheme.
    transports: dict[str, Transport] = field(default_factory=dict)
    routes: list[RouteSpec] = field(default_factory=list)
    listeners: list[ListenerSpec] = field(default_factory=list)
    run_retention: float = 30 * 86400
    approval_secrets: tuple[bytes, ...] = field(default=(), repr=False)
    #: By event type.
    wakers: dict[type, WakerSpec] = field(default_factory=dict)
    lifespans: list[Callable[[], Any]] = field(default_factory=list)
    agents: list[AgentSpec] = field(default_factory=list)
    sagas: list[SagaDefinition] = field(default_factory=list)
    schedules: list[ScheduleSpec] = field(default_factory=list)
