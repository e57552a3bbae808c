"""Agents: long-lived functions that run on the one host that holds their lease."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NewType

from ferrite.contracts.errors import StoreError
from ferrite.contracts.lifetime import Part
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.dispatch.outcomes import log
from ferrite.durability.queries import load_queries

#: Rises each time that an agent's lease changes hands, so others can refuse a former holder.
FencingToken = NewType("FencingToken", int)

_SQL = load_queries(__name__, "sql/agents.sql")


class Agent(Part):
    def __init__(
        self, name: str, fn: Callable[[FencingToken], Awaitable[object]], store: MessageStore
    ) -> None:
        self._name = name
        self._fn = fn
        self._store = store
        self._tasks: list[asyncio.Task[None]] = []
        self._work: list[asyncio.Task[None]] = []

    async def start(self, consume: bool) -> None:
        if consume:
            self._tasks.append(spawn(self._campaign()))

    async def drain(self) -> None:
        await cancel(self._tasks)

    close = drain

    def runs(self, task: "asyncio.Task[object] | None") -> bool:
        return task in self._work

    async def _campaign(self) -> None:
        store = self._store
        while True:
            asked = time.monotonic()
            with suppress(StoreError):
                if rows := await store.execute(_SQL.acquire, self._name, store.lease):
                    await self._lead(FencingToken(rows[0][0]), asked)
            await asyncio.sleep(min(store.lease / 4, 1))

    async def _lead(self, token: FencingToken, asked: float) -> None:
        store = self._store

        def safe_for(asked: float) -> float:
            # Counted from before the request, with a quarter of the lease left for cleaning up.
            return asked + store.lease * 0.75 - time.monotonic()

        work = self._work = [spawn(self._run(token))] if safe_for(asked) > 0 else []
        try:
            while work:
                async with asyncio.timeout(safe_for(asked)):
                    await asyncio.wait(work, timeout=store.lease / 6)
                    if work[0].done() and not self._returned:
                        return
                    if work[0].done():  # It has finished its job, which must not be done twice.
                        await asyncio.sleep(store.lease / 6)
                    again = time.monotonic()
                    with suppress(StoreError):
                        if not await store.execute(_SQL.extend, self._name, token, store.lease):
                            return
                        asked = again
        except TimeoutError:
            log.warning("Agent %r could not renew its lease, and is cancelled", self._name)
        finally:
            await cancel(work)
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(2):
                    await store.execute(_SQL.extend, self._name, token, 0.0)

    async def _run(self, token: FencingToken) -> None:
        self._returned = False
        try:
            await self._fn(token)
            self._returned = True
        except Exception:
            log.exception("Agent %r failed, and gives up its lease", self._name)
