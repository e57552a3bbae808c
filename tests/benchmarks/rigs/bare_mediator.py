"""A cascade on asyncio alone: a task with a clean context for each subscriber, and nothing else."""

import asyncio
import sys
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass

EAGER = {"eager_start": True} if sys.version_info >= (3, 12) else {}


@dataclass(frozen=True)
class Message:
    amount: int


@asynccontextmanager
async def cascade(counter):
    loop, events = asyncio.get_running_loop(), []

    async def add(command):
        counter.commands += command.amount
        events.append(Message(command.amount))
        return counter.commands

    async def subscriber(event):
        counter.events += event.amount

    async def settle():
        tasks = [
            asyncio.Task(subscriber(event), loop=loop, context=Context(), **EAGER)
            for event in events
            for _ in range(3)
        ]
        events.clear()
        while not tasks[-1].done():
            await asyncio.sleep(0)

    yield add, Message(1), settle
