"""Starting background jobs in tasks of their own, within each lane's concurrency."""

import asyncio
import heapq
import itertools
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

#: True in the tasks that run background work, and in those that they start.
in_background: ContextVar[bool] = ContextVar("ferrite.background", default=False)

#: Seconds that a stopping host waits for a cancelled job to clean up.
PATIENCE = 15.0

_CLEAN = Context()
_CLEAN.run(in_background.set, True)
_order = itertools.count()
_EAGER = sys.version_info >= (3, 12)
_Task: Callable[..., "asyncio.Task[None]"] = asyncio.Task


def spawn(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """Run `work` in a task that sees none of the caller's context variables."""
    return asyncio.get_running_loop().create_task(work, context=_CLEAN.copy())


def spawn_into(tasks: set["asyncio.Task[None]"], work: Coroutine[Any, Any, None]) -> None:
    """`spawn` it, and keep its task in `tasks` until it has ended."""
    tasks.add(task := spawn(work))
    task.add_done_callback(tasks.discard)


async def cancel(tasks: list["asyncio.Task[None]"]) -> None:
    """Cancel the tasks, wait for them, and empty the list."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
    tasks.clear()


@dataclass(frozen=True)
class Queue:
    name: str
    concurrency: int = 100
    #: How many deliveries may wait in memory before outside publishers do.
    capacity: int = 10_000
    #: Whether its work goes through the message store.
    durable: bool = False
    dead_letters_hold_keys: bool = True


class Job(Protocol):
    def run(self) -> Coroutine[Any, Any, None]:
        """Do the work, raise nothing, and call `Scheduler.finished` at the end."""


class Lane:
    """Jobs that share a queue's limits: all of a named queue, or one handler's in the default."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.durable = queue.durable
        self.concurrency = queue.concurrency
        self.capacity = queue.capacity
        self.running = 0
        #: Accepted and not running: ready, behind a key, or between attempts.
        self.waiting = 0
        self.publishers: deque[asyncio.Future[None]] = deque()
        # Most jobs have no priority, and a deque is several times quicker than a heap.
        self.ordinary: deque[Job] = deque()
        self.ranked: list[tuple[int, int, Job]] = []

    def drain(self) -> list[Job]:
        jobs = [*self.ordinary, *(job for _, _, job in self.ranked)]
        self.ordinary.clear()
        self.ranked.clear()
        return jobs

    def wake_publishers(self) -> None:
        room = self.capacity - self.waiting
        while room > 0 and self.publishers:
            publisher = self.publishers.popleft()
            if not publisher.done():
                publisher.set_result(None)
                room -= 1


class Scheduler:
    """Starts ready jobs from one loop callback, so never before their sender has moved on."""

    def __init__(self, on_loop_closed: Callable[[], None] = lambda: None) -> None:
        #: The jobs that have started and not finished.
        self.tasks: dict[Job, asyncio.Task[None]] = {}
        #: The lanes to look at on the next turn. Whoever adds one must then call `wake`.
        self.touched: dict[Lane, None] = {}
        self._on_loop_closed = on_loop_closed
        self._loop: asyncio.AbstractEventLoop | None = None
        self._called = False

    def loop(self) -> asyncio.AbstractEventLoop:
        """The running loop. An unstarted host may outlive one `asyncio.run` and meet another."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            previous, self._loop, self._called = self._loop, loop, False
            if previous is not None and previous.is_closed():
                self._on_loop_closed()
        return loop

    def submit(self, job: Job, lane: Lane, priority: int = 0) -> None:
        """Make ready a job that the caller has counted in `lane.waiting`."""
        if priority:
            heapq.heappush(lane.ranked, (-priority, next(_order), job))
        else:
            lane.ordinary.append(job)
        self.touch(lane)

    def finished(self, job: Job, lane: Lane) -> None:
        lane.running -= 1
        if self.tasks:
            self.tasks.pop(job, None)
        if lane.ordinary or lane.ranked:
            self.touch(lane)

    def touch(self, lane: Lane) -> None:
        """Have the lane looked at on the loop's next turn."""
        self.touched[lane] = None
        self.wake()

    def wake(self) -> None:
        if not self._called or asyncio.get_running_loop() is not self._loop:
            loop = self.loop()
            self._called = True
            loop.call_soon(self._on_turn, context=_CLEAN.copy())

    def _on_turn(self) -> None:
        self._called = False
        self.start_ready()

    def start_ready(self) -> None:
        loop = self.loop()
        lanes, self.touched = self.touched, {}
        for lane in lanes:
            ordinary, ranked = lane.ordinary, lane.ranked
            # Only the jobs here now, or a handler that feeds itself would starve the loop.
            left = len(ordinary) + len(ranked)
            while left and lane.running < lane.concurrency:
                left -= 1
                if ranked and (not ordinary or ranked[0][0] < 0):
                    job = heapq.heappop(ranked)[2]
                elif ordinary:
                    job = ordinary.popleft()
                else:
                    break
                lane.waiting -= 1
                lane.running += 1
                if _EAGER:
                    # A job that never suspends ends here, with no trip through the loop.
                    task = _Task(job.run(), loop=loop, context=_CLEAN.copy(), eager_start=True)
                else:
                    task = _Task(job.run(), loop=loop, context=_CLEAN.copy())
                if not task.done():
                    self.tasks[job] = task
            if lane.publishers:
                lane.wake_publishers()

    async def cancel_running(self, patience: float) -> list[Job]:
        """Cancel the running jobs, and give those that have still not ended after `patience`."""
        await asyncio.sleep(0)  # A task cancelled before its first step could not report it.
        tasks = [task for task in self.tasks.values() if task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=patience)
        return list(self.tasks)
