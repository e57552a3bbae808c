"""Timing and checking that the workloads share."""

import asyncio
import re
from pathlib import Path
from statistics import median
from time import perf_counter

PATIENCE = 60


def check(what, actual, expected):
    if actual != expected:
        raise AssertionError(f"{what}: expected {expected}, found {actual}")


async def eventually(what, read, expected):
    deadline = perf_counter() + PATIENCE
    while (actual := await read()) != expected and perf_counter() < deadline:
        await asyncio.sleep(0.001)
    check(what, actual, expected)


class Counter:
    """The service of the in-process workloads, and the proof that their work was done."""

    def __init__(self):
        self.commands = self.layers = self.events = 0


class Tally:
    """Called with the id of each message that is handled. It notes when the awaited one came."""

    def __init__(self, goal=None):
        self.ids = set()
        self.first = self.last = None
        self.expect(goal)

    def expect(self, goal):
        self._goal, self._reached = goal, asyncio.Event()

    def __call__(self, message_id):
        self.first = self.first or perf_counter()
        self.ids.add(message_id)
        if len(self.ids) == self._goal:
            self.last, self._goal = perf_counter(), None
            self._reached.set()

    async def wait(self):
        """Wait for the goal, for as long as there is progress."""
        while not self._reached.is_set():
            before = len(self.ids)
            try:
                async with asyncio.timeout(PATIENCE):
                    await self._reached.wait()
            except TimeoutError:
                if len(self.ids) == before:
                    check("messages handled", before, self._goal)


async def seconds_each(repeat, size):
    """Time `await repeat(n)` in ten slices of `size` in all, and take the median slice.

    That leaves out the warm-up and the machine's hiccups alike.
    """
    slices = []
    for _ in range(10):
        began = perf_counter()
        await repeat(size // 10)
        slices.append(perf_counter() - began)
    return median(slices) / (size // 10)


async def rate(produce, tally, size, finished=None, producers=16):
    """Items a second, from the first `produce(id)` until `tally` has seen them all.

    The ids run from 0 to `size`, and the first tenth warm up connections and caches untimed.
    `await finished(count)` extends the timing to whatever follows the tally.
    """

    async def producer(ids):
        for item_id in ids:
            await produce(item_id)

    for start, stop in (0, size // 10), (size // 10, size):
        ids = iter(range(start, stop))
        tally.expect(stop)
        began = perf_counter()
        await asyncio.gather(*(producer(ids) for _ in range(producers)))
        await tally.wait()
        if finished:
            await finished(stop)
        elapsed = perf_counter() - began
    check("the ids handled are those produced", tally.ids == set(range(size)), True)
    return (stop - start) / elapsed


def peak_mebibytes():
    """On Linux. Not `ru_maxrss`, which starts at the parent's peak and would hide any growth."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 2**10
