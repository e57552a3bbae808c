"""The socket under a connection, which Ferrite opens so that it can watch it and cut it."""

import asyncio
from collections.abc import Iterable
from typing import Any, SupportsIndex

from aiormq.connection import TransportFactory
from yarl import URL

from ferrite_amqp.mending import take_frames


class _Reader(asyncio.StreamReader):
    def __init__(self) -> None:
        super().__init__()
        #: Set whenever bytes arrive.
        self.heard = False
        self._received = bytearray()

    def feed_data(self, data: Iterable[SupportsIndex]) -> None:
        self.heard = True
        self._received.extend(data)
        super().feed_data(take_frames(self._received))


class _Writer(asyncio.StreamWriter):
    """Sends the frames of one turn of the event loop together, in one system call."""

    _frames: list[bytes | bytearray | memoryview] | None = None

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._frames is None:
            self._frames = []
            asyncio.get_running_loop().call_soon(self._flush)
        self._frames.append(data)

    def _flush(self) -> None:
        frames, self._frames = self._frames, None
        if frames and not self.is_closing():
            super().write(b"".join(frames))

    async def drain(self) -> None:
        self._flush()
        await super().drain()


class Socket(TransportFactory):
    def __init__(self) -> None:
        self._reader = _Reader()
        self._transport: asyncio.Transport | None = None

    async def create(
        self, url: URL, **kwargs: Any
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop, protocol = asyncio.get_running_loop(), asyncio.StreamReaderProtocol(self._reader)
        ssl = await kwargs["ssl_context_provider"].get_context() if url.scheme == "amqps" else None
        assert url.host and url.port
        transport, _ = await loop.create_connection(lambda: protocol, url.host, url.port, ssl=ssl)
        self._transport = transport
        return self._reader, _Writer(transport, protocol, self._reader, loop)

    def has_heard(self) -> bool:
        """Whether anything has arrived since the last call."""
        heard, self._reader.heard = self._reader.heard, False
        return heard

    def cut(self) -> None:
        if self._transport is not None:
            self._transport.abort()
