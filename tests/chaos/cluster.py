"""The processes and servers of a run, and the faults that can befall them."""

import asyncio
import contextlib
import secrets

from tests.servers import Proxy
from tests.servers.workers import STARTED, Workers

from . import app

LEASE = 2
#: A round has one fault for each of these at the same time.
FAULTS = {
    "worker": ["kill", "pause", "deploy"],
    "database": ["cut", "partition", "restart", "crash"],
    "broker": ["cut", "partition", "restart", "crash"],
}


class Cluster:
    """Two workers of each application. One of the two reaches the database through a proxy, and
    all reach the broker through one."""

    def __init__(self, postgres, url, rabbitmq, broken):
        self._url = url
        self._servers = {"database": postgres, "broker": rabbitmq}
        self._settings = {"exchange": f"chaos-{secrets.token_hex(4)}", "lease": LEASE}
        self._broken = broken
        self.running = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._proxies = {
                "database": stack.enter_context(Proxy(self._url)),
                "broker": stack.enter_context(Proxy(self._servers["broker"].url)),
            }
            self.workers = stack.enter_context(Workers(echo=False))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def producer(self):
        return app.near(self._url, self._servers["broker"].url, **self._settings)

    async def start(self):
        places = [(build, proxied) for build in (app.near, app.far) for proxied in (False, True)]
        await asyncio.gather(*map(self._start, places))
        await asyncio.sleep(1)  # RabbitMQ 3.10 cannot recover a queue that is any younger.

    async def _start(self, place):
        """As a supervisor would, try again if the worker starts while the database is down."""
        build, proxied = place
        database = self._proxies["database"].url if proxied else self._url
        where = {"database": database, "broker": self._proxies["broker"].url}
        while True:
            worker = self.workers.spawn(build, broken=self._broken, **where, **self._settings)
            self.running[place] = worker
            try:
                return await worker.says(STARTED, timeout=120)
            except AssertionError:
                if worker.running or "StoreError" not in worker.output:
                    raise

    async def suffer(self, target, fault, chance, load):
        await asyncio.sleep(chance.uniform(0.2, 1))
        if fault == "pause":
            await self._pause(chance, load)
        elif target == "worker":
            builds = [app.near, app.far]
            await asyncio.gather(
                *(self._replace((b, chance.random() < 0.5), fault) for b in builds)
            )
        elif fault in ("cut", "partition"):
            proxy = self._proxies[target]
            # Silence comes before a cut too, so that it always has bytes in flight to lose.
            proxy.black_hole()
            await asyncio.sleep(chance.uniform(0.5, 1) + (fault == "partition") * LEASE * 1.5)
            if fault == "cut":
                proxy.cut()
            proxy.restore()
        else:
            server = self._servers[target]
            await asyncio.to_thread(server.kill if fault == "crash" else server.stop)
            await asyncio.to_thread(server.start)

    async def _replace(self, place, fault):
        worker = self.running[place]
        if fault == "kill":
            worker.kill()
        else:
            assert await worker.stop() == 0, worker.output[-3000:]
        await self._start(place)

    async def _pause(self, chance, load):
        """Past the lease: the `near` worker that is inside a transaction, and a `far` one."""
        far, line = (
            self.running[app.far, chance.random() < 0.5],
            f"holding {await load.send_slow()}.",
        )
        async with asyncio.timeout(120):
            while not (near := [each for each in self.running.values() if line in each.output]):
                await asyncio.sleep(0.02)
        for worker in near[0], far:
            worker.pause()
        await asyncio.sleep(LEASE * 2)
        for worker in near[0], far:
            worker.resume()
