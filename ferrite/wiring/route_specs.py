"""What a builder has been told about routes and listeners."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic, TypedDict, TypeVar, Unpack

from ferrite.contracts.clock import Duration, seconds
from ferrite.dispatch.retry import Retry
from ferrite.features.flow_control.settings import CircuitBreaker
from ferrite.wiring.arguments import address, retry_rules

B = TypeVar("B")


@dataclass(frozen=True)
class RouteSpec:
    types: tuple[type, ...]
    where: str
    #: None until `to` or `durably_to` is called.
    uri: str | None = None
    durable: bool = False
    mandatory: bool = True
    retry: tuple[Retry, ...] = ()
    timeout: float = 30.0


@dataclass(frozen=True)
class ListenerSpec:
    uri: str
    where: str
    bind: tuple[str, ...] | None
    routing_keys: tuple[str, ...]
    default_type: type | None
    prefetch: int
    max_backlog: int
    breaker: CircuitBreaker | None


class RouteOptions(TypedDict, total=False):
    #: With False, a message that no queue takes is dropped.
    mandatory: bool
    #: For a message that the broker refuses.
    retry: Retry | Iterable[Retry]
    #: How long a caller waits for a reply or, with no store, a confirm.
    timeout: Duration


class RouteBuilder(Generic[B]):
    """What `.publish(...)` returns. Either method gives the builder back."""

    def __init__(self, builder: B, routes: list[RouteSpec], unfinished: RouteSpec) -> None:
        self._builder = builder
        self._routes = routes
        self._unfinished = unfinished
        routes.append(unfinished)

    def durably_to(self, uri: str, **options: Unpack[RouteOptions]) -> B:
        """Send through the outbox. The build fails if there is no message store."""
        return self._route(uri, True, **options)

    def to(self, uri: str, **options: Unpack[RouteOptions]) -> B:
        """Send through the outbox if there is a store, and otherwise wait for the confirm."""
        return self._route(uri, False, **options)

    def _route(
        self,
        uri: str,
        durable: bool,
        mandatory: bool = RouteSpec.mandatory,
        retry: Retry | Iterable[Retry] = RouteSpec.retry,
        timeout: Duration = RouteSpec.timeout,
    ) -> B:
        route = replace(
            self._unfinished,
            uri=address(uri),
            durable=durable,
            mandatory=mandatory,
            retry=retry_rules(retry),
            timeout=seconds(timeout, "timeout", positive=True),
        )
        self._routes[:] = [each for each in self._routes if each is not self._unfinished]
        self._routes.append(route)
        return self._builder
