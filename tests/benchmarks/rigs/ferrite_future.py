"""Ferrite's queue, with delayed messages."""

from dataclasses import dataclass

from ferrite import Command, Publish

from ..shop import order
from .ferrite_queue import OrderPlaced, Queue


@dataclass(frozen=True)
class FillLater(Command):
    ids: range
    delay: float


async def fill_later(command: FillLater) -> Publish[OrderPlaced]:
    return Publish(*(OrderPlaced(**order(n)) for n in command.ids), delay=command.delay)


class Timers(Queue):
    async def fill_later(self, ids, delay):
        host = self._builder().handler(fill_later).handler(self._consumer(None, False)).build()
        await host.start(consume=False)
        try:
            for start in range(0, len(ids), 1000):
                await host.bus.invoke(FillLater(ids[start : start + 1000], delay))
        finally:
            await host.stop()
