"""A host's store, outbox and worker, started, kept tidy and stopped together."""

import asyncio
from datetime import timedelta

from ferrite.contracts.errors import StoreError
from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.durability.consumers import Handlers
from ferrite.durability.dead_letters import StoredDeadLetters
from ferrite.durability.outbox import BACKLOG, StoreOutbox
from ferrite.durability.parcels import Packer
from ferrite.durability.scheduled import Scheduled
from ferrite.durability.store_clock import StoreClock
from ferrite.durability.subscriptions import Subscriptions
from ferrite.durability.worker import Worker

_UPKEEP_INTERVAL = 30.0


class Durability(Part):
    def __init__(self, dispatcher: Dispatcher, store: MessageStore, packer: Packer) -> None:
        self.store = store
        self.packer = packer
        self.clock = StoreClock(dispatcher.clock)
        self.worker = Worker(store, self.clock)
        self.subscriptions = Subscriptions(store, self.clock)
        self.handlers = Handlers(dispatcher, packer, self.subscriptions, self.worker)
        self.outbox = StoreOutbox(
            dispatcher.registry, packer, self.subscriptions, self.handlers, self.worker
        )
        self.dead_letters = StoredDeadLetters(self.outbox, dispatcher.observers)
        self.scheduled = Scheduled(self.outbox)
        self.worker.on_dead = self.dead_letters.notify
        self._tasks: list[asyncio.Task[None]] = []
        self._opened = False

    async def start(self, consume: bool) -> None:
        await self.store.open(self.clock, self.worker.wake if consume else None)
        self._opened = True
        await self.clock.calibrate(self.store)
        await self.subscriptions.record(starting=True)
        self._tasks.append(spawn(self._keep_up(consume, self.clock.time())))
        if consume:
            self.worker.start()

    async def look(self) -> None:
        """Connect in place of `start`, leaving no trace in the store. End it with `close`."""
        migrate, self.store.migrate = self.store.migrate, False
        try:
            await self.store.open(self.clock, None)
        finally:
            self.store.migrate = migrate
        self._opened = True
        await self.clock.calibrate(self.store)
        await self.subscriptions.refresh()

    async def drain(self) -> None:
        await self.worker.drain()

    async def close(self) -> None:
        if self._opened:
            self._opened = False
            await cancel(self._tasks)
            await self.worker.close()
            await self.store.close()
            # With the store closed, whatever is still queued fails at once.
            await self.worker.committer.flush()

    def runs(self, task: "asyncio.Task[object] | None") -> bool:
        return self.worker.runs(task)

    async def _keep_up(self, consume: bool, watching_since: float) -> None:
        due = asyncio.Event()
        while True:
            due.clear()
            timer = self.clock.call_at(self.clock.time() + _UPKEEP_INTERVAL, due.set)
            try:
                if consume:
                    await self._prune()
                await due.wait()
                await self.clock.calibrate(self.store)
                await self.subscriptions.record()
                if consume:
                    await self.subscriptions.retire_undeclared(watching_since)
            except StoreError as error:
                self.worker.troubled(error)
                await due.wait()
                # The other hosts could not declare their subscriptions either.
                watching_since = self.clock.time()
            finally:
                timer.cancel()

    async def _prune(self) -> None:
        store, now = self.store, self.clock.time()
        try:
            async with asyncio.timeout(_UPKEEP_INTERVAL):
                await store.execute(BACKLOG.prune_renewals)
                while await store.execute(BACKLOG.prune_inbox, now - store.inbox_retention):
                    pass
                while await store.execute(BACKLOG.prune_records, now):
                    pass
        except TimeoutError:
            pass  # The next round goes on from here.
        except StoreError as error:
            # This host must still declare its subscriptions, or another would retire them.
            self.worker.troubled(error)

    async def report(self, health: Health) -> None:
        now = self.clock.time()
        try:
            async with asyncio.timeout(3):
                [(count, oldest)] = await self.store.fetch(BACKLOG.backlog, now)
        except (StoreError, TimeoutError) as error:
            health.checks["store"] = Check(False, str(error) or "No answer within 3 s.")
        else:
            # A store that is full or read-only still answers the query above.
            trouble = self.worker.trouble
            health.checks["store"] = Check(trouble is None, trouble or repr(self.store))
            health.backlog += count
            if oldest is not None:
                health.oldest_due_age = timedelta(seconds=max(0, now - oldest))
        health.checks |= self.store.checks()
