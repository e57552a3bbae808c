"""Exchanges, queues and bindings: declared, or only checked."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiormq import exceptions
from aiormq.abc import AbstractChannel, AbstractConnection

from ferrite.contracts.transport import TransportError
from ferrite.routing.amqp_names import dead_queue

_QUORUM = {"x-queue-type": "quorum"}


class _MissingError(TransportError):
    pass


class Topology:
    def __init__(self, broker: str, declares: bool, overrides: Mapping[str, Any]) -> None:
        self.declares = declares
        self._broker = broker
        self._overrides = dict(overrides)

    def _arguments(self, queue: str) -> dict[str, Any]:
        # These must never change: the broker refuses to declare a queue again with others.
        arguments = {
            **_QUORUM,
            # One consumer at a time sees the messages, and so sees them in order.
            "x-single-active-consumer": True,
            # From RabbitMQ 4, a message that is redelivered 20 times is otherwise dropped.
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": dead_queue(queue),
        }
        if self._overrides.get("x-queue-type", "quorum") == "quorum":
            arguments |= {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
        return {k: v for k, v in (arguments | self._overrides).items() if v is not None}

    async def exchange(self, client: AbstractConnection, name: str) -> None:
        async with self._channel(client, f"exchange {name!r}") as channel:
            # The broker's own exchanges exist already, and nobody may declare them.
            passive = not self.declares or name.startswith("amq.")
            await channel.exchange_declare(
                name, exchange_type="topic", durable=True, passive=passive
            )

    async def queue(self, client: AbstractConnection, name: str) -> None:
        if self.declares:
            await self.dead_letters(client, name)
        async with self._channel(client, f"queue {name!r}") as channel:
            await channel.queue_declare(
                name, durable=True, passive=not self.declares, arguments=self._arguments(name)
            )

    async def any_queue(self, client: AbstractConnection, name: str) -> None:
        """For a sender. A queue's settings are its listener's affair, so any will do."""
        if not await self._exists(client, name):
            await self.queue(client, name)

    async def dead_letters(self, client: AbstractConnection, queue: str) -> None:
        name = dead_queue(queue)
        if not await self._exists(client, name):
            arguments: dict[str, Any] = {"x-queue-type": self._arguments(queue).get("x-queue-type")}
            async with self._channel(client, f"queue {name!r}") as channel:
                await channel.queue_declare(
                    name, durable=True, arguments=arguments if all(arguments.values()) else {}
                )

    async def bind(
        self, client: AbstractConnection, queue: str, exchange: str, keys: Sequence[str]
    ) -> None:
        await self.exchange(client, exchange)
        if self.declares:  # AMQP has no way to check a binding.
            async with self._channel(client, f"bindings of {queue!r} to {exchange!r}") as channel:
                for key in keys:
                    await channel.queue_bind(queue, exchange, key)

    async def _exists(self, client: AbstractConnection, queue: str) -> bool:
        try:
            async with self._channel(client, f"queue {queue!r}") as channel:
                await channel.queue_declare(queue, passive=True)
        except _MissingError:
            if not self.declares:
                raise
            return False
        return True

    @asynccontextmanager
    async def _channel(
        self, client: AbstractConnection, what: str
    ) -> AsyncIterator[AbstractChannel]:
        """One for each step, since the broker closes the channel of a step that it refuses."""
        channel, broker = await client.channel(publisher_confirms=False), self._broker
        try:
            yield channel
        except exceptions.ChannelNotFoundEntity:
            fix = "Create it, or let AmqpTransport do so with declare=True."
            raise _MissingError(f"{broker} has no {what}. {fix}") from None
        except exceptions.ChannelPreconditionFailed as error:
            raise TransportError(
                f"{broker} has the {what} with other settings: {error.args[0]}. Delete it, match "
                "it with AmqpTransport(url, queue_arguments=...), or use it as it is with "
                "declare=False."
            ) from None
        except (exceptions.ChannelAccessRefused, exceptions.ChannelLockedResource) as error:
            raise TransportError(
                f"{broker} refused the {what}: {error.args[0]}. Grant the user the right, or have "
                "it created and use AmqpTransport(url, declare=False)."
            ) from None
        await channel.close()
