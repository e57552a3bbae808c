"""Which stored work is this host's to claim, given the queues and capabilities it starts with."""

from collections.abc import Iterable, Mapping

from ferrite.contracts.options import identifiers
from ferrite.dispatch.lanes import Queue
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.durability.jobs import Consumer
from ferrite.durability.worker import Worker


class Placement:
    def __init__(self, worker: Worker, declared: Mapping[str, Queue]) -> None:
        self._worker = worker
        self._declared = declared
        #: The capabilities that a host needs to claim from an address.
        self.required: dict[str, frozenset[str]] = {}
        self._queues: frozenset[str] | None = None
        self._capabilities: frozenset[str] = frozenset()

    def require(self, addresses: Iterable[str], capabilities: frozenset[str]) -> None:
        self.required |= dict.fromkeys(addresses, capabilities)
        self._worker.gates.add(self._gate)

    def choose(self, queues: Iterable[str] | None, capabilities: Iterable[str]) -> None:
        """Take the arguments of `host.start`."""
        self._capabilities = frozenset(identifiers(capabilities, "A capability"))
        self._queues = None if queues is None else frozenset(identifiers(queues, "A queue's name"))
        if self._queues is None:
            return
        known = {name for name, queue in self._declared.items() if queue.durable}
        known.update(each.lane.queue.name for each in self._worker.consumers.values())
        if unknown := sorted(self._queues - known):
            listed = ", ".join(map(repr, sorted(known))) or "none"
            raise ValueError(f"{unknown[0]!r} is not a durable queue. This host has {listed}.")
        self._worker.gates.add(self._gate)

    def serves(self, consumer: Consumer) -> bool:
        return self._gate(consumer) > 0

    def _gate(self, consumer: Consumer) -> int:
        queue = consumer.lane.queue.name
        # Routes have queues that nobody declared. Every host serves those, or perhaps none would.
        if self._queues is not None and queue in self._declared and queue not in self._queues:
            return 0
        required = self.required.get(consumer.addresses[0])
        return ANY_NUMBER if required is None or required <= self._capabilities else 0
