"""A loopback TCP proxy that misbehaves on request."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future
from urllib.parse import urlsplit

from .server import HOST, through


class Proxy:
    """Stands before the server at `url` inside `with`; clients connect to `proxy.url`.

    It has a thread of its own, so it serves sync tests, async tests and child processes alike.
    `delay` is the seconds added in each direction, and can be changed at any time.
    """

    def __init__(self, url, delay=0.0):
        self.delay = delay
        self._target_url = url
        self._links = {}  # A connection's task, and the event that is set while its bytes flow.
        self._swallow_new = False

    def __enter__(self):
        listening = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(listening)], daemon=True
        )
        self._thread.start()
        self.port = listening.result(10)
        self.url = through(self._target_url, self.port)
        return self

    def __exit__(self, *exc_info):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def cut(self):
        """Drop every open connection. New ones are served as before."""
        self._call(self._cut())

    def black_hole(self, *, new=True):
        """Keep connections open but pass nothing. With `new=False`, later connections work."""
        self._call(self._set_flow(False, swallow_new=new))

    def restore(self):
        """End a black hole. As after a real partition, what was held back arrives late."""
        self._call(self._set_flow(True, swallow_new=False))

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _serve(self, listening):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._accept, HOST, 0)
        listening.set_result(server.sockets[0].getsockname()[1])
        await self._closing.wait()
        server.close()
        await self._cut()

    async def _cut(self):
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    async def _set_flow(self, flow, swallow_new):
        self._swallow_new = swallow_new
        for flowing in self._links.values():
            flowing.set() if flow else flowing.clear()

    def _accept(self, reader, writer):
        flowing = asyncio.Event()
        if not self._swallow_new:
            flowing.set()
        link = asyncio.create_task(self._link(reader, writer, flowing))
        self._links[link] = flowing
        link.add_done_callback(self._links.pop)
        link.add_done_callback(lambda _: writer.transport.abort())

    async def _link(self, client_reader, client, flowing):
        target = urlsplit(self._target_url)
        await flowing.wait()
        try:
            server_reader, server = await asyncio.open_connection(target.hostname, target.port)
        except OSError:
            return
        try:
            async with asyncio.TaskGroup() as tasks:
                for reader, writer in (client_reader, server), (server_reader, client):
                    # Reading ahead keeps the delay from limiting throughput.
                    chunks = asyncio.Queue(1024)
                    tasks.create_task(self._read(reader, chunks))
                    tasks.create_task(self._write(chunks, writer, flowing))
        finally:
            server.transport.abort()

    async def _read(self, reader, chunks):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                await chunks.put((self._loop.time() + self.delay, data))
        await chunks.put((self._loop.time() + self.delay, b""))

    async def _write(self, chunks, writer, flowing):
        while True:
            due, data = await chunks.get()
            if (wait := due - self._loop.time()) > 0:
                await asyncio.sleep(wait)
            await flowing.wait()
            with contextlib.suppress(OSError):
                if not data:
                    writer.close()
                    await writer.wait_closed()
                elif not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
            if not data:
                return
