"""The builder: the one place where an application is wired."""

import importlib
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from types import ModuleType
from typing import Any, Self, get_args
from uuid import UUID

from ferrite.contracts.clock import Clock, Duration, seconds
from ferrite.contracts.codec import Codec
from ferrite.contracts.messages import Command, Event, Message
from ferrite.contracts.options import at_least_one, checked_key, identifier, identifiers
from ferrite.contracts.store import MessageStore
from ferrite.contracts.transport import Transport
from ferrite.dispatch.retry import Retry
from ferrite.features.flow_control.settings import Batch, CircuitBreaker, Limit
from ferrite.features.sagas.saga import Definition as SagaDefinition
from ferrite.features.schedules.rules import Missed
from ferrite.wiring import lifespans
from ferrite.wiring.arguments import (
    address,
    function,
    instance,
    message_class,
    message_classes,
    one_or_more,
    retry_rules,
)
from ferrite.wiring.build import build
from ferrite.wiring.discovery import discover
from ferrite.wiring.host import Host
from ferrite.wiring.route_specs import ListenerSpec, RouteBuilder, RouteSpec
from ferrite.wiring.signatures import call_site
from ferrite.wiring.spec import (
    AgentSpec,
    EmissionSpec,
    HandlerSpec,
    MiddlewareSpec,
    QueueSpec,
    ScheduleSpec,
    ServiceSpec,
    Spec,
    TelemetrySpec,
    WakerSpec,
)


class Ferrite:
    """Where an application starts: `Ferrite.builder()`."""

    @staticmethod
    def builder() -> "Builder":
        return Builder()


class Builder:
    """Collects an application's parts. Each method changes this builder and returns it."""

    def __init__(self) -> None:
        self._spec = Spec()

    def handler(
        self,
        fn: Callable[..., Any],
        *,
        name: str | None = None,
        aliases: Iterable[str] = (),
        retry: Retry | Iterable[Retry] = (),
        queue: str = "default",
        timeout: Duration | None = None,
        requires: Iterable[str] = (),
        limit: Limit | Iterable[Limit] = (),
        batch: Batch | None = None,
    ) -> Self:
        """Add a handler: its first parameter is the message, and the rest are injected by type."""
        if isinstance(fn, type):
            raise TypeError(f"handler() got the class {fn.__name__}. Pass an instance or a method.")
        self._spec.handlers.append(
            HandlerSpec(
                function(fn, "handler"),
                name=None if name is None else identifier(name, "name"),
                aliases=identifiers(aliases, "An alias"),
                retry=retry_rules(retry),
                queue=queue,
                timeout=None if timeout is None else seconds(timeout, "timeout", positive=True),
                requires=frozenset(identifiers(requires, "A capability")),
                limits=tuple(instance(each, Limit, "limit") for each in one_or_more(limit)),
                batch=None if batch is None else instance(batch, Batch, "batch"),
            )
        )
        return self

    def handlers_from(self, module: ModuleType | str) -> Self:
        """Add the public functions defined in a module or package that take a message first."""
        if isinstance(module, str):
            module = importlib.import_module(module)
        if not isinstance(module, ModuleType):
            raise TypeError(f"handlers_from() takes a module or its name, not {module!r}.")
        self._spec.handlers += (HandlerSpec(fn, discovered=True) for fn in discover(module))
        return self

    def service(self, obj: object, *, as_type: Any = None) -> Self:
        """Add a singleton, which parameters of its type (or of `as_type`) receive."""
        if isinstance(obj, type) and as_type is None:
            name = obj.__name__
            raise TypeError(
                f"service() got the class {name}. Pass an instance, .service({name}(...)), or "
                f"have one made for each attempt with .provider({name})."
            )
        key = type(obj) if as_type is None else as_type
        self._spec.services.append(ServiceSpec(key, obj, call_site()))
        return self

    def provider(self, fn: Callable[..., Any]) -> Self:
        """Add a function or class that makes its return type once per attempt."""
        self._spec.providers.append(function(fn, "provider"))
        return self

    def override(self, as_type: Any, obj: object) -> Self:
        """For tests: supply `obj` in place of the service or provider of a type."""
        self._spec.overrides.append(ServiceSpec(as_type, obj, call_site()))
        return self

    def middleware(self, fn: Callable[..., Any], *, only: Any = Message) -> Self:
        """Wrap handlers, the first added outermost. `only` is a message type, union or tuple."""
        given = only if isinstance(only, tuple | list | set) else (only or Message,)
        kinds = message_classes(given, "only=")
        self._spec.middleware.append(MiddlewareSpec(function(fn, "middleware"), kinds))
        return self

    def require(self, *types: type[Message]) -> Self:
        """Fail the build unless each of these has a handler or a route."""
        self._spec.required |= {message_class(each, "require()"): call_site() for each in types}
        return self

    def emits(self, *types: type[Message], by: Callable[..., Any] | str) -> Self:
        """For the contracts: declare messages that `by` sends and no return annotation shows."""
        kinds = tuple(message_class(each, "emits()") for each in types)
        sender = identifier(by, "by") if isinstance(by, str) else function(by, "emits")
        self._spec.emissions.append(EmissionSpec(kinds, sender))
        self._spec.required |= {each: call_site() for each in kinds if not issubclass(each, Event)}
        return self

    def retry(self, *rules: Retry) -> Self:
        """Add rules for every handler. The first that matches wins, after a handler's own."""
        self._spec.retry += retry_rules(rules)
        return self

    def queue(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        capacity: int | None = None,
        durable: bool | None = None,
        dead_letters_hold_keys: bool | None = None,
        breaker: CircuitBreaker | None = None,
    ) -> Self:
        """Declare a queue, or change one. "default" counts its limits per handler."""
        earlier = self._spec.queues.get(identifier(name, "A queue's name"))
        settings = {
            "concurrency": None
            if concurrency is None
            else at_least_one(concurrency, "concurrency"),
            "capacity": None if capacity is None else at_least_one(capacity, "capacity"),
            "durable": durable,
            "dead_letters_hold_keys": dead_letters_hold_keys,
        }
        if breaker is not None:
            self._spec.breakers[name] = instance(breaker, CircuitBreaker, "breaker")
        given = {key: value for key, value in settings.items() if value is not None}
        self._spec.queues[name] = QueueSpec(
            call_site(), earlier.settings | given if earlier else given
        )
        return self

    def message_store(self, store: MessageStore) -> Self:
        """Make background work durable, and offer handlers the store's transactions."""
        if isinstance(store, type) or not isinstance(store, MessageStore):
            raise TypeError(
                f"message_store() got a {type(store).__name__}. Pass SqliteMessageStore(path) "
                "or PostgresMessageStore(url)."
            )
        self._spec.store = store
        return self

    def transport(self, transport: Transport) -> Self:
        """Serve a scheme's routes and listeners with this transport, in place of any other."""
        if isinstance(transport, type) or not isinstance(transport, Transport):
            kind = type(transport).__name__
            raise TypeError(f"transport() got a {kind}. Pass AmqpTransport(url).")
        self._spec.transports[transport.scheme] = transport
        return self

    def publish(self, first: type[Message], /, *more: type[Message]) -> RouteBuilder[Self]:
        """Begin a route for these types: go on with `.durably_to(uri)` or `.to(uri)`."""
        kinds = tuple(message_class(each, "publish()") for each in (first, *more))
        return RouteBuilder(self, self._spec.routes, RouteSpec(kinds, call_site()))

    def listen(
        self,
        uri: str,
        *,
        bind: str | Iterable[str] | None = None,
        routing_keys: str | Iterable[str] = (),
        default_type: type[Message] | None = None,
        prefetch: int = 256,
        max_backlog: int = 10_000,
        breaker: CircuitBreaker | None = None,
    ) -> Self:
        """Take messages from a queue, bound to the exchanges in `bind` for the types handled."""
        if at_least_one(prefetch, "prefetch") > 65_535:
            raise ValueError(f"prefetch must be at most 65,535, not {prefetch:,}.")
        listener = ListenerSpec(
            address(uri),
            call_site(),
            None if bind is None else identifiers(bind, "An exchange's name"),
            identifiers(routing_keys, "A routing key"),
            default_type and message_class(default_type, "default_type="),
            prefetch,
            at_least_one(max_backlog, "max_backlog"),
            None if breaker is None else instance(breaker, CircuitBreaker, "breaker"),
        )
        self._spec.listeners.append(listener)
        return self

    def codec(self, codec: Codec, *, write: bool = True) -> Self:
        """Read bodies of the codec's content type and, with `write`, encode messages with it."""
        self._spec.codecs.append(codec)
        if write:
            self._spec.writing_codec = codec
        return self

    def message_size_limit(self, size: int) -> Self:
        """Refuse to store or route a message of more than `size` bytes. By default 8 MiB."""
        self._spec.size_limit = at_least_one(size, "size")
        return self

    def lifespan(self, fn: lifespans.LifespanFunction) -> Self:
        """Set something up before the host starts, and tear it down once its work has ended."""
        self._spec.lifespans.append(lifespans.checked(fn))
        return self

    def agent(self, fn: Callable[..., Any], *, name: str | None = None) -> Self:
        """Run a long-lived async function on one host at a time."""
        name = None if name is None else identifier(name, "name")
        self._spec.agents.append(AgentSpec(function(fn, "agent"), name))
        return self

    def saga(
        self,
        state: type,
        *,
        name: str,
        key: str | Callable[[Any], str | int | UUID],
        started_by: type[Message] | Iterable[type[Message]],
        retention: Duration = timedelta(days=30),
    ) -> Self:
        """Keep a `state` for each `key` of a message, for handlers that ask for `Saga[state]`."""
        if not isinstance(state, type):
            raise TypeError(f"saga() takes the state's class, not a {type(state).__name__}.")
        checked_key(key)
        starters = message_classes(one_or_more(started_by), "started_by=")
        if not starters:
            raise ValueError("started_by must name at least one message class.")
        kept = seconds(retention, "retention", positive=True)
        self._spec.sagas.append(
            SagaDefinition(state, identifier(name, "name"), key, starters, kept, call_site())
        )
        return self

    def schedule(
        self,
        when: str | Duration,
        make: Callable[[datetime], Command[Any] | Event],
        *,
        name: str,
        zone: str = "UTC",
        missed: Missed = "latest",
    ) -> Self:
        """Send `make(due)` at each time of a cron expression or an interval, from one host."""
        if missed not in get_args(Missed):
            raise ValueError(f'missed must be "latest", "skip" or "all", not {missed!r}.')
        if len(identifier(name, "name").encode()) > 200:
            raise ValueError("name must be at most 200 bytes, since message ids are made of it.")
        rule = when if isinstance(when, str) else seconds(when, "An interval", positive=True)
        self._spec.schedules.append(
            ScheduleSpec(rule, function(make, "schedule"), str(name), zone, missed, call_site())
        )
        return self

    def opentelemetry(
        self, *, tracer_provider: object = None, meter_provider: object = None
    ) -> Self:
        """Report spans and metrics, by default to OpenTelemetry's global providers."""
        self._spec.telemetry = TelemetrySpec(tracer_provider, meter_provider, call_site())
        return self

    def workflows(
        self, *, secrets: Iterable[str | bytes] | None = None, retention: Duration | None = None
    ) -> Self:
        """Set the secrets of approval tokens, newest first, and how long ended runs are kept."""
        if secrets is not None:
            given = (secrets,) if isinstance(secrets, str | bytes) else secrets
            keys = tuple(each.encode() if isinstance(each, str) else each for each in given)
            if not all(isinstance(each, bytes) and len(each) >= 32 for each in keys):
                raise ValueError("A secret needs 32 bytes or more, as secrets.token_hex() gives.")
            self._spec.approval_secrets = keys
        if retention is not None:
            self._spec.run_retention = seconds(retention, "retention", positive=True)
        return self

    def wake_on(self, event: type[Event], *, key: str | Callable[[Any], object]) -> Self:
        """Give this event to the runs that `wait_for` its `key`: a field's name, or a function."""
        if not issubclass(message_class(event, "wake_on()"), Event):
            raise TypeError(f"wake_on() takes an Event, which {event.__name__} is not.")
        self._spec.wakers[event] = WakerSpec(checked_key(key), call_site())
        return self

    def clock(self, clock: Clock) -> Self:
        """For tests: have delays, retries and expiry follow a `ferrite.testing.ManualClock`."""
        if not isinstance(clock, Clock):
            raise TypeError(f"clock() takes an instance, such as ManualClock(), not {clock!r}.")
        self._spec.clock = clock
        return self

    def build(self) -> Host:
        """Check the wiring, with no I/O. Raises one `WiringError` that lists every problem."""
        return build(self._spec)
