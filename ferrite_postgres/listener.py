"""The connection that hears wake-ups, and that notices when the server has gone silent."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from ferrite.contracts.lifetime import Check
from ferrite.contracts.store import EVERYTHING
from ferrite_postgres.server import FAILURES, Server

_PING_INTERVAL = 2.0


class Listener:
    def __init__(
        self,
        server: Server,
        channel: str | None,
        own_name: str,
        wake: Callable[[Collection[str]], None],
        on_silence: Callable[[], Awaitable[None]],
    ) -> None:
        self._server = server
        self._channel = channel
        self._own_name = own_name
        self._wake = wake
        self._on_silence = on_silence
        self.check = Check(False, "connecting")
        self.tried = asyncio.Event()

    async def run(self, timeout: float) -> None:
        while True:
            try:
                await self._listen(timeout)
            except FAILURES as failure:
                self.check = Check(False, str(self._server.error(failure)))
            self.tried.set()
            await asyncio.sleep(0.25)

    async def _listen(self, timeout: float) -> None:
        connection = await self._server.connect()
        closed = asyncio.Event()
        connection.add_termination_listener(lambda _: closed.set())
        try:
            if self._channel is not None:
                await asyncio.wait_for(connection.add_listener(self._channel, self._hear), timeout)
            self.check = Check(True, "listening" if self._channel else "polling")
            self.tried.set()
            self._wake((EVERYTHING,))  # For what was announced while nobody listened.
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PING_INTERVAL):
                        await closed.wait()
                await connection.execute("SELECT", timeout=timeout)
        except TimeoutError:
            if self._channel is not None:  # Behind a pooler, a ping may just be waiting its turn.
                await self._on_silence()
            raise
        finally:
            connection.terminate()

    def _hear(self, _connection: object, _pid: int, _channel: str, payload: object) -> None:
        sender, *addresses = str(payload).split("\n")
        if sender != self._own_name:
            self._wake(addresses)
