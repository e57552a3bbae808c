"""Supervision: a channel that is opened again, with its topology, whenever it is lost."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn, cast

from aiormq import Channel
from aiormq.abc import AbstractConnection

from ferrite.contracts.lifetime import Check
from ferrite.contracts.transport import TransportError
from ferrite.dispatch.lanes import cancel, spawn
from ferrite_amqp.broker import FAILURES, TIMEOUT, Connection, reraise_cancellation

log = logging.getLogger("ferrite")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
# Making a quorum queue takes an election.
_SETUP_TIMEOUT = 3 * TIMEOUT


def is_open(channel: Channel) -> bool:
    """aiormq frees a channel's number a few turns before it calls the channel closed. A frame
    written in between could reach the next channel with that number."""
    return not channel.is_closed and channel.connection.channels.get(channel.number) is channel


class Link:
    """A channel each, so that one address's trouble leaves the others alone.

    Making one starts it.
    """

    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection = connection
        self.check = Check(False, "connecting")
        self.channel: Channel | None = None
        self.up = asyncio.Event()
        self._opened: Channel | None = None
        self._spoiled: asyncio.Future[str] = asyncio.Future()
        self._first_try: asyncio.Future[BaseException | None] = asyncio.Future()
        self._tasks = [spawn(self._supervise())]

    async def declare(self, client: AbstractConnection) -> None:
        """Make or check what the channel will use."""

    async def prepare(self, channel: Channel) -> None:
        """Set up a new channel."""

    async def keep_up(self, client: AbstractConnection) -> None:
        """Called every few heartbeats while the channel is open."""

    def reopen(self, channel: Channel, reason: str) -> None:
        """Give up a channel, unless that has been done."""
        if channel is self._opened and not self._spoiled.done():
            self._spoiled.set_result(reason)
            self.lose()

    async def started(self) -> None:
        """Wait for the first try, and raise if it failed for a reason other than an outage."""
        failure = await asyncio.shield(self._first_try)
        if isinstance(failure, TransportError):
            raise TransportError(str(failure))

    async def _supervise(self) -> None:
        loop, pause = asyncio.get_running_loop(), _FIRST_PAUSE
        while True:
            began = loop.time()
            try:
                await self._live()
            except FAILURES as failure:
                reraise_cancellation()
                check = Check(False, self.connection.broker.explain(failure))
                if not self._first_try.done():
                    self._first_try.set_result(failure)
                if check != self.check:
                    log.warning("%s is down, and is tried again. %s", self.name, check.detail)
                self.check = check
            pause = _FIRST_PAUSE if loop.time() > began + TIMEOUT else pause
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _live(self) -> None:
        client, channel = await self.connection.get(), None
        try:
            async with asyncio.timeout(_SETUP_TIMEOUT):
                await self.declare(client)
                channel = cast(Channel, await client.channel(frame_buffer_size=1024))
                self._opened, self._spoiled = channel, asyncio.Future()
                await self.prepare(channel)
            if self._first_try.done():
                log.info("%s is up again", self.name)
            else:
                self._first_try.set_result(None)
            self.channel, self.check = channel, Check(True, self.connection.broker.name)
            self.up.set()
            await self._serve(client, channel)
        except TimeoutError:
            self.connection.cut()
            raise
        finally:
            self.lose()
            if channel is not None and not channel.is_closed:
                # The broker takes back what was not acknowledged only when the channel is gone.
                timer = asyncio.get_running_loop().call_later(2, self.connection.cut)
                with suppress(*FAILURES):
                    await channel.close()
                timer.cancel()

    async def _serve(self, client: AbstractConnection, channel: Channel) -> NoReturn:
        closing = channel.closing
        ends, interval = (closing, self._spoiled), self.connection.broker.heartbeat * 4
        while not (await asyncio.wait(ends, timeout=interval, return_when="FIRST_COMPLETED"))[0]:
            async with asyncio.timeout(_SETUP_TIMEOUT):
                await self.keep_up(client)
        if channel.is_closed:
            await channel.closing
        raise ConnectionError(self._spoiled.result() if self._spoiled.done() else "")

    def lose(self) -> None:
        """The channel is about to be closed, or has been."""
        self.channel = None
        self.up.clear()

    async def close(self) -> None:
        await cancel(self._tasks)
