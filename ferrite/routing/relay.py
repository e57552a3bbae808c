"""The relay: the consumer of the stored deliveries whose destination is a route."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tenacity import wait_exponential

from ferrite.contracts.lifetime import Part
from ferrite.contracts.messages import wire_names
from ferrite.contracts.store import Claim
from ferrite.contracts.transport import UnroutableError
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.lanes import Lane, Queue
from ferrite.dispatch.outcomes import DONE, Ended, Outcome, PutOff, after_failure
from ferrite.dispatch.retry import Retry
from ferrite.durability.jobs import Consumer
from ferrite.durability.outbox import StoreOutbox
from ferrite.durability.subscriptions import Subscription
from ferrite.routing.routes import Route, Routes, Transports
from ferrite.routing.wire import to_packet

#: How many publishes to one route may await their confirms.
IN_FLIGHT = 256
# Seconds until an unconfirmed delivery is handed back, for a host that can reach the broker.
_PATIENCE = 10.0
_PATIENCE_WHEN_STOPPING = 2.0
#: A listener may be deployed after its sender, so a message waits about a day for a queue. Each
#: pause is a quarter of the wait so far, up to five minutes, which keeps a large backlog cheap.
AWAIT_A_QUEUE = Retry(
    attempts=315, wait=wait_exponential(multiplier=0.5, exp_base=1.25, max=300), on=UnroutableError
)


def route_rules(own: Sequence[Retry], hosts: Sequence[Retry]) -> tuple[Retry, ...]:
    """A host's rule replaces the wait for a queue only if it names that error."""
    named = (r for r in hosts if UnroutableError in (r.on if isinstance(r.on, tuple) else (r.on,)))
    return (*own, *(replace(rule, on=UnroutableError) for rule in named), AWAIT_A_QUEUE, *hosts)


class Relay(Part):
    def __init__(
        self,
        outbox: StoreOutbox,
        routes: Routes,
        transports: Transports,
        queues: Mapping[str, Queue],
    ) -> None:
        self._routes = routes
        self._transports = transports
        self._types = outbox.handlers.types
        self._deadlines: set[asyncio.Timeout] = set()
        self._stopping = False
        self._by_name = {(r.uri, n): r for r in routes.declared for n in wire_names(r.kind)}
        self._by_uri = {route.uri: route for route in reversed(routes.declared)}
        outbox.routes = self._subscriptions
        outbox.check_routed = to_packet
        for uri in self._by_uri:
            # A queue of its own, so that each key has one unconfirmed publish among all hosts.
            lane = Lane(queues.get(uri) or Queue(uri, IN_FLIGHT, durable=True))
            outbox.worker.add(Consumer((uri,), uri, lane, False, self._attempt))

    def _subscriptions(self, kind: type) -> Sequence[Subscription]:
        name = (*wire_names(kind), "")[0]
        # The oldest name, so that the inbox knows a repeated id across a rename.
        first = ("", *wire_names(kind))[-1]
        uris = (route.uri for route in self._routes[kind])
        return [Subscription(uri, name, uri, uri, f"{first} {uri}") for uri in uris]

    def _route(self, claim: Claim) -> Route:
        route = self._by_name.get((claim.address, claim.type))
        if route is None and (kind := self._types.get(claim.type)):
            route = next((r for r in self._routes[kind] if r.uri == claim.address), None)
        return route or self._by_uri[claim.address]

    async def _attempt(self, claim: Claim, completion: Settlement) -> Outcome:
        route = self._route(claim)
        deadline = asyncio.timeout(_PATIENCE_WHEN_STOPPING if self._stopping else _PATIENCE)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                await self._transports.opened.wait()
                # The row is deleted only after the confirm. A crash between the two causes a
                # duplicate, which the inbox drops; in the other order it would lose the message.
                await route.send(to_packet(claim))
        except asyncio.CancelledError:
            return Ended.ABANDONED
        except Exception as error:
            if deadline.expired():  # The broker's failure, not the message's.
                return PutOff(0 if self._stopping else 0.25)
            return after_failure(route.retry, error, claim.failures + 1)
        finally:
            self._deadlines.discard(deadline)
        return DONE

    async def drain(self) -> None:
        self._stopping = True
        soon = asyncio.get_running_loop().time() + _PATIENCE_WHEN_STOPPING
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(soon)

    async def close(self) -> None:
        self._stopping = False
