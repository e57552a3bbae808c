"""Telling running workflows what others did to their runs, such as cancel them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ferrite.contracts.errors import LeaseLostError, NoHandlerError, NotFoundError, StoreError
from ferrite.contracts.lifetime import Part
from ferrite.contracts.store import Claim
from ferrite.dispatch.lanes import cancel, spawn_into
from ferrite.durability.jobs import Consumer, StoredJob
from ferrite.features.workflows import transitions
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.storage import Storage


class Watch(Part):
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        #: For each workflow's consumer, the id of a claim's run.
        self.run_ids: dict[Consumer, Callable[[Claim], str]] = {}
        self._executions: dict[str, Execution] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        storage.on_update = self._refresh_soon
        storage.worker.on_dead = self._on_dead
        storage.outbox.subscriptions.on_buried.append(self._on_retired)

    def add(self, execution: Execution) -> None:
        self._executions[execution.id] = execution

    def discard(self, execution: Execution) -> None:
        if self._executions.get(execution.id) is execution:
            del self._executions[execution.id]

    async def start(self, consume: bool) -> None:
        if consume and self.run_ids:
            spawn_into(self._tasks, self._poll())

    async def close(self) -> None:
        await cancel(list(self._tasks))
        await self.storage.flush()

    async def _poll(self) -> None:
        """Other hosts' changes would otherwise show only at the run's next checkpoint."""
        while True:
            earlier = set(self._executions.values())
            await asyncio.sleep(self.storage.store.poll_interval)
            await asyncio.gather(*map(_refresh, earlier.intersection(self._executions.values())))

    def _refresh_soon(self, id: str) -> None:
        if id in self._executions:
            spawn_into(self._tasks, _refresh(self._executions[id]))

    def _on_dead(self, job: StoredJob, error: BaseException) -> None:
        """The worker gave a delivery up without running it: it expired, or kept killing hosts."""
        self.storage.on_dead(job, error)
        if job.consumer in self.run_ids:
            spawn_into(
                self._tasks, self._halt(self.run_ids[job.consumer](job.claim), job.claim.seq, error)
            )

    async def _on_retired(self, address: str, letters: Sequence[Sequence[Any]]) -> None:
        """Its runs would otherwise seem to wait for ever. Any host may be the one to retire it."""
        handler = address.partition(" ")[2]
        error = NoHandlerError("Its handler's subscription was retired while it waited.")

        async def halt(seq: int, message_id: str, kind: str) -> None:
            with suppress(StoreError):
                run = await self.storage.find(f"{message_id}/{handler}" if handler else message_id)
                if run is not None and run.state().workflow == kind:
                    await self._halt(run.id, seq, error)

        await asyncio.gather(*(halt(*each) for each in letters))

    async def _halt(self, id: str, seq: int, error: BaseException) -> None:
        with suppress(NotFoundError, StoreError):  # The dead letter is there to be seen.
            await self.storage.update(id, partial(transitions.halt, seq=seq, error=error))


async def _refresh(execution: Execution) -> None:
    try:
        await execution.refresh()
    except LeaseLostError as error:
        execution.interrupt(error)
    except (StoreError, NotFoundError):
        pass  # Its next checkpoint meets the same trouble.
