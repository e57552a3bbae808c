"""Making this host's durable handlers consumers of their stored deliveries."""

from collections.abc import Awaitable, Callable

from ferrite.contracts.errors import EncodingError
from ferrite.contracts.messages import wire_names
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.outcomes import Dead, Outcome
from ferrite.durability.jobs import Consumer
from ferrite.durability.parcels import Packer
from ferrite.durability.subscriptions import Subscriptions, declared_by
from ferrite.durability.worker import Worker


class Handlers:
    def __init__(
        self, dispatcher: Dispatcher, packer: Packer, subscriptions: Subscriptions, worker: Worker
    ) -> None:
        self._dispatcher = dispatcher
        self._packer = packer
        self._subscriptions = subscriptions
        self._worker = worker
        #: The class of each wire name and alias that this host knows.
        self.types: dict[str, type] = {}
        #: Features may change how an endpoint is consumed, or give None to leave it to others.
        self.adapters: list[Callable[[Endpoint, Consumer], Consumer | None]] = []
        self._learned: set[type] = set()

    def learn(self, kind: type) -> None:
        """Subscribe to a named message type, for each durable handler that takes it."""
        if kind in self._learned:
            return
        self._learned.add(kind)
        for name in wire_names(kind):
            self.types.setdefault(name, kind)
        for endpoint in self._dispatcher.registry[kind]:
            if endpoint.lane.queue.durable:
                self._subscriptions.declare(endpoint)
                if consumer := self._consumer(endpoint):
                    self._worker.add(consumer)

    def _consumer(self, endpoint: Endpoint) -> Consumer | None:
        addresses = tuple(each.address for each in declared_by(endpoint))
        consumer: Consumer | None = Consumer(
            addresses, endpoint.name, endpoint.lane, endpoint.transactional, self._attempt(endpoint)
        )
        for adapt in self.adapters:
            consumer = consumer and adapt(endpoint, consumer)
        return consumer

    def _attempt(self, endpoint: Endpoint) -> Callable[[Claim, Settlement], Awaitable[Outcome]]:
        unpack, run, kind = self._packer.unpack, self._dispatcher.attempt, endpoint.message_type

        async def attempt(claim: Claim, completion: Settlement) -> Outcome:
            try:
                envelope = unpack(claim, kind)
            except EncodingError as error:
                return Dead(error)
            return await run(endpoint, envelope, claim.attempts, claim.failures, completion)

        return attempt
