"""The producer: a seeded mix of messages, and the effects that each one must have."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

from ferrite import StoreError

from . import app

MIX = {"plain": 50, "keyed": 20, "forward": 15, "delayed": 12, "saga": 2, "workflow": 1}
KEYS = 64


class Load:
    def __init__(self, bus, seed):
        self._bus = bus
        self._chance = random.Random(f"load {seed}")
        self._numbered = 0
        self.accepted = Counter()
        #: Sends that were made again, on purpose or since the store had failed.
        self.repeats = 0
        #: Each (what, n) that must be in the history, once.
        self.effects = set()
        #: The earliest time for each delayed message.
        self.due = {}

    async def send(self, count, over=0.0):
        """Send `count` messages, spread over `over` seconds. Each key has one sender, in order."""
        lanes, began = defaultdict(list), time.monotonic()
        for place, kind in enumerate(self._chance.choices([*MIX], [*MIX.values()], k=count)):
            times = 2 if self._chance.random() < 0.05 else 1
            at, delay = began + over * place / count, self._chance.uniform(0.05, 2)
            lanes[self._chance.randrange(KEYS)].append((at, kind, self._number(), times, delay))

        async def send_lane(key, plans):
            for at, kind, n, times, delay in plans:
                await asyncio.sleep(at - time.monotonic())
                await self._accept(kind, n, times, key, delay)

        await asyncio.gather(*(send_lane(*lane) for lane in lanes.items()))

    async def send_slow(self):
        n = self._number()
        await self._accept("slow", n, 1)
        return n

    def _number(self):
        self._numbered += 1
        return self._numbered

    async def _accept(self, kind, n, times, key=None, delay=0):
        send, options = self._bus.send, {}
        match kind:
            case "plain":
                message, effects = app.Plain(n), ["plain"]
            case "slow":
                message, effects, options = app.Slow(n), ["slow"], {"priority": 1}
            case "keyed":
                message, effects, options = app.Keyed(n, key), ["keyed", "crossed"], {"key": key}
            case "forward":
                message, effects = app.Forward(n), ["crossed"]
            case "delayed":
                self.due[n] = time.time() + delay
                options = {"at": datetime.fromtimestamp(self.due[n], UTC)}
                message, effects = app.Delayed(n), ["delayed"]
            case "saga":
                message, effects = app.Order(n), [f"part {i + 1}" for i in range(app.PARTS)]
            case "workflow":
                ending = ["refund"] if app.is_refused(n) else ["pack", "close"]
                send, message, effects = self._bus.start, app.Fulfil(n), ["charge", *ending]
        self.repeats -= 1
        while times:
            self.repeats += 1
            try:
                await send(message, id=f"m{n}", **options)
                times -= 1
            except StoreError:  # It may have been stored all the same, which is what the id is for.
                await asyncio.sleep(0.2)
        self.accepted[kind] += 1
        self.effects.update((what, n) for what in effects)
