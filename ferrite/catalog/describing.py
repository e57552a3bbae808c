"""What happens to each message: its handlers, their middleware and retries, and its routes."""

from dataclasses import dataclass

from tenacity.wait import wait_base

from ferrite.catalog.model import MessageKind
from ferrite.catalog.reading import Wiring, kind_of
from ferrite.contracts.clock import seconds
from ferrite.contracts.messages import wire_names
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.retry import DEFAULT_RETRY, Retry
from ferrite.wiring.host import Host


@dataclass(frozen=True)
class HandlerDescription:
    name: str
    #: Its function, file and line.
    where: str
    #: None for what can only be invoked: a query, or a command that has no name to be stored by.
    queue: str | None
    durable: bool
    transactional: bool
    timeout: float | None
    #: The application's own, outermost first.
    middleware: tuple[str, ...]
    #: The rules in the order in which they are tried.
    retries: tuple[str, ...]
    emits: tuple[str, ...]


@dataclass(frozen=True)
class MessageDescription:
    name: str
    title: str
    kind: MessageKind
    handlers: tuple[HandlerDescription, ...]
    routes: tuple[str, ...]
    listeners: tuple[str, ...]


def describe(host: Host) -> list[MessageDescription]:
    """Every message that the wiring names. The host need not be started."""
    wiring = Wiring(host)
    listeners = list(wiring.listeners())
    return [
        MessageDescription(
            name,
            kind.__name__,
            kind_of(kind),
            tuple(_handler(wiring, each) for each in wiring.assembly.registry[kind]),
            wiring.routes_of(kind),
            tuple(each.uri for each in listeners if name in each.takes),
        )
        for kind, name in wiring.names.items()
    ]


def _handler(wiring: Wiring, endpoint: Endpoint) -> HandlerDescription:
    handler, queue = endpoint.handler, endpoint.lane.queue
    kind = kind_of(endpoint.message_type)
    can_be_sent = bool(wire_names(endpoint.message_type)) or not queue.durable
    background = kind == "event" or (kind == "command" and can_be_sent)
    retries = [_rule(rule) for rule in handler.retry]
    if background and not any(rule.on in (Exception, BaseException) for rule in handler.retry):
        retries.append(f"{_rule(DEFAULT_RETRY)}, in the background")
    built_in = wiring.assembly.outer_middleware + wiring.assembly.inner_middleware
    return HandlerDescription(
        name=handler.name,
        where=handler.where,
        queue=queue.name if background else None,
        durable=background and queue.durable,
        transactional=endpoint.transactional,
        timeout=handler.timeout,
        middleware=tuple(each.name for each in endpoint.middleware if each not in built_in),
        retries=tuple(retries),
        emits=wiring.emitted_by(handler),
    )


def _rule(rule: Retry) -> str:
    causes = rule.on if isinstance(rule.on, tuple) else (rule.on,)
    on = " or ".join(getattr(each, "__name__", type(each).__name__) for each in causes)
    on = "any error" if rule.on in (Exception, BaseException) else on
    if rule.attempts == 1:
        return f"none on {on}"
    if rule.wait is DEFAULT_RETRY.wait:
        wait = "with backoff"
    elif isinstance(rule.wait, wait_base):
        wait = f"with {type(rule.wait).__name__}"
    else:
        wait = f"{seconds(rule.wait, 'wait'):g} s apart"
    return f"{rule.attempts} attempts on {on}, {wait}"
