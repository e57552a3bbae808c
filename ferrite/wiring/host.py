"""The host: a built application, and its lifetime."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Self, cast

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.errors import HostStateError, WiringError
from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.dispatch.bus import Bus
from ferrite.dispatch.dead_letters import DeadLetters
from ferrite.dispatch.dispatcher import Dispatcher, inside_invoke, stopped
from ferrite.dispatch.lanes import PATIENCE, in_background, spawn
from ferrite.dispatch.outcomes import log
from ferrite.dispatch.shield import uninterrupted
from ferrite.durability.runtime import Durability
from ferrite.durability.scheduled import Scheduled
from ferrite.durability.subscriptions import Subscriptions
from ferrite.features.flow_control.queues import Queues
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.flow_control import FlowControl
from ferrite.wiring.lifespans import Lifespan

if TYPE_CHECKING:
    from ferrite.features.workflows.workflows import Workflows


class Host:
    """Start and stop it from any tasks. With no store or transport it also works unstarted."""

    #: What `build()` made it from, for the tools that describe it.
    _assembly: Assembly

    def __init__(
        self,
        dispatcher: Dispatcher,
        parts: Sequence[Part],
        durability: Durability | None,
        flow_control: FlowControl | None,
    ) -> None:
        self.bus = Bus(dispatcher)
        self.dead_letters = DeadLetters(dispatcher, durability.dead_letters if durability else None)
        self._durability = durability
        self._flow_control = flow_control
        self._dispatcher = dispatcher
        self._parts = parts
        self._started = False
        # The start or stop that is under way.
        self._change: asyncio.Future[None] | None = None
        if parts:
            dispatcher.state = "unstarted"

    @property
    def scheduled(self) -> Scheduled:
        """The stored messages that are not due yet."""
        return self._durable("host.scheduled").scheduled

    @property
    def subscriptions(self) -> Subscriptions:
        """The subscriptions that this application's hosts have recorded."""
        return self._durable("host.subscriptions").subscriptions

    @property
    def queues(self) -> Queues:
        """Pauses and resumes queues, on every host."""
        self._durable("host.queues")
        assert self._flow_control is not None
        return self._flow_control.queues

    @property
    def workflows(self) -> "Workflows":
        """Lists the runs of workflows, and redeems approval tokens."""
        self._durable("host.workflows")
        return cast("Workflows", self._dispatcher.runs)

    def _durable(self, what: str) -> Durability:
        if self._durability is None:
            raise WiringError(f"{what} needs a store. Add .message_store(...) to the builder.")
        return self._durability

    async def start(
        self,
        *,
        consume: bool = True,
        queues: Iterable[str] | None = None,
        capabilities: Iterable[str] = (),
    ) -> None:
        """Connect and begin work. With `consume=False`, stored work is left to other hosts.

        So is the work outside `queues`, and that of handlers that require other `capabilities`.
        """
        await self._no_change()
        if self._started:
            return
        if self._flow_control is not None:
            self._flow_control.placement.choose(queues, capabilities)
        elif queues is not None:
            self._durable("start(queues=...)")
        starting = self._change = asyncio.get_running_loop().create_future()
        before = self._dispatcher.state
        try:
            async with AsyncExitStack() as undo:
                for part in self._parts:
                    undo.push_async_callback(part.close)
                    await part.start(consume)
                    # After the lifespans comes the store, which the others may need at once.
                    if not isinstance(part, Lifespan):
                        self._dispatcher.state = "running"
                undo.pop_all()
            self._dispatcher.state, self._started = "running", True
        except BaseException:
            self._dispatcher.state = before
            raise
        finally:
            starting.set_result(None)

    async def stop(self, timeout: Duration | None = 30) -> None:
        """Finish running attempts and in-memory work, for up to `timeout`, and disconnect."""
        limit = None if timeout is None else seconds(timeout, "timeout")
        if in_background.get() or inside_invoke():
            await asyncio.sleep(0)  # A job is listed only once it has suspended.
            task, jobs = asyncio.current_task(), self._dispatcher.local.scheduler.tasks
            if task in jobs.values() or any(p.runs(task) for p in self._parts) or inside_invoke():
                raise HostStateError(
                    "host.stop() inside a handler would wait for that handler. "
                    "Start it in a task of its own: asyncio.create_task(host.stop())."
                )
        # Nothing is awaited first, so that a caller who is already cancelled still stops the host.
        hurry = asyncio.Event()
        stopping = self._change = spawn(self._stop(self._change, limit, hurry))
        try:
            await asyncio.shield(stopping)
        except asyncio.CancelledError:
            # A cancelled caller gives up the grace period, but nothing may be left behind.
            hurry.set()
            await uninterrupted(self._no_change())
            raise

    async def _no_change(self) -> None:
        await asyncio.sleep(0)
        while self._change is not None and not self._change.done():
            await asyncio.wait([self._change])

    async def _stop(
        self, earlier: asyncio.Future[None] | None, limit: float | None, hurry: asyncio.Event
    ) -> None:
        if earlier is not None and not earlier.done():
            await asyncio.wait([earlier])
        if self._dispatcher.state in ("stopped", "unstarted"):
            self._dispatcher.state = "stopped"
            return
        self._dispatcher.state = "stopping"
        self.bus._shortcuts.clear()
        local = self._dispatcher.local
        local.scheduler.start_ready()
        waits = [spawn(self._drain()), asyncio.ensure_future(hurry.wait())]
        try:
            await asyncio.wait(waits, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
            await asyncio.wait(waits)
            self._dispatcher.state, self._started = "stopped", False
            local.abandon_waiting(stopped())
            for job in await local.scheduler.cancel_running(PATIENCE):
                log.error("The host stopped while %s ignored its cancellation", job)
            local.abandon_waiting(stopped())  # What the cancelled jobs left.
            async with AsyncExitStack() as closing:
                for part in self._parts:
                    closing.push_async_callback(part.close)

    async def _drain(self) -> None:
        local = self._dispatcher.local
        await asyncio.gather(*(part.drain() for part in self._parts))
        while self.bus._busy or local.active:
            await local.wait_until_idle()
            # `invoke` is polled, since it has no time to signal. The bare turn lets in the
            # publishers that were waiting for room.
            await asyncio.sleep(0.005 if self.bus._busy else 0)

    async def health(self) -> Health:
        """The state of the host and its parts. Never raises, and answers within seconds."""
        state = self._dispatcher.state
        health = Health({"host": Check(state == "running", state)}, self._dispatcher.local.active)
        if state == "running":
            await asyncio.gather(*(part.report(health) for part in self._parts))
        return health

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """For `FastAPI(lifespan=host.lifespan)` and Starlette."""
        async with self:
            yield

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.stop()
