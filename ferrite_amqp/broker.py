"""Reaching one broker, and speaking of it without its password."""

import asyncio
import logging
import ssl
from contextlib import suppress
from contextvars import ContextVar

import aiormq
from aiormq import exceptions
from yarl import URL

from ferrite.contracts.transport import TransportError
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.dispatch.shield import cancelling
from ferrite_amqp.sockets import Socket

#: Seconds for connecting, and for any other step that the broker answers at once when it is well.
TIMEOUT = 5.0

#: When a connection closes, aiormq cancels those who wait on it, or raises a bare `Exception`.
FAILURES = (Exception, asyncio.CancelledError)

# Set in the tasks of Ferrite's own connections, so that an application's still log as they did.
_supervised = ContextVar("ferrite.amqp", default=False)
# aiormq logs these at every try to connect. A link reports the outage once, with its cause.
_REPEATS = ("error when creating transport", "Cancelling cause reader exited abnormally")
logging.getLogger("aiormq.connection").addFilter(
    lambda record: not (_supervised.get() and str(record.msg).startswith(_REPEATS))
)


def reraise_cancellation() -> None:
    """Having caught `FAILURES`, let a cancellation of this very task through."""
    if cancelling():
        raise asyncio.CancelledError


class Broker:
    def __init__(self, url: str, heartbeat: int, ssl_context: ssl.SSLContext | None) -> None:
        try:
            parsed = URL(str(url).strip())
            # An unescaped / ? or # in a password would put the rest of it where errors quote it.
            stray = "@" in parsed.raw_path + parsed.raw_fragment + "".join(parsed.query)
            sound = parsed.scheme in ("amqp", "amqps") and bool(parsed.host) and not stray
            port = parsed.port or (5671 if parsed.scheme == "amqps" else 5672)
        except ValueError:
            sound = False
        if not sound:
            raise ValueError(
                "AmqpTransport needs a URL like amqp://user:password@host/vhost (amqps:// for "
                "TLS), with any / ? # or @ in the password or virtual host percent-encoded."
            )
        if ssl_context is not None and parsed.scheme != "amqps":
            raise ValueError("ssl_context= needs a URL that begins with amqps://.")
        self.url = parsed.with_port(port).update_query(heartbeat=heartbeat)
        self.name = f"The broker at {parsed.host}:{port}{parsed.raw_path.rstrip('/')}"
        self.heartbeat = heartbeat
        self.ssl_context = ssl_context

    def explain(self, failure: BaseException) -> str:
        if isinstance(failure, TransportError):
            return str(failure)
        if isinstance(failure, TimeoutError):
            return f"{self.name} does not answer."
        return f"{self.name} failed: {_text(failure) or 'the connection was lost'}."

    def refusal(self, failure: BaseException) -> TransportError | None:
        """The error for a failure to connect that waiting will not mend."""
        if isinstance(failure, exceptions.ProbableAuthenticationError):
            what = "refused the login. Check the user and the password"
        elif isinstance(failure, exceptions.AuthenticationError):
            what = "does not offer the login mechanism. Check auth= in the URL"
        elif isinstance(failure, exceptions.InvalidFrameError) and "OpenOk" in str(failure):
            what = "refused the virtual host. Check that it exists, and that the user may use it"
        elif isinstance(failure, ssl.SSLError) and not isinstance(failure, ssl.SSLEOFError):
            what = f"failed the TLS handshake: {failure}. Check the port, and ssl_context="
        elif isinstance(failure, FileNotFoundError):
            what = "cannot be reached without a certificate file that is missing. Check the URL"
        else:
            return None
        return TransportError(f"{self.name} {what}.")


def _text(failure: BaseException) -> str:
    if isinstance(failure, exceptions.AMQPError):
        return " ".join(str(each) for each in failure.args if each is not None).rstrip(".")
    return "" if isinstance(failure, exceptions.ChannelInvalidStateError) else str(failure)


class _Client(aiormq.Connection):
    # No limit on what waits to be written: each publisher waits for its confirm in any case.
    FRAME_BUFFER_SIZE = 0


class Connection:
    """A connection that is made when first needed, and again when needed after it is lost."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self._client: aiormq.Connection | None = None
        self._socket = Socket()
        self._connecting: asyncio.Task[None] | None = None
        self._failure: BaseException = ConnectionError()
        self._tasks: list[asyncio.Task[None]] = []
        #: Whether the broker has stopped reading, as it does when short of memory or disk.
        self.is_blocked = False

    async def get(self) -> aiormq.Connection:
        if self._client is None or not self._client.is_opened:
            # One try serves all who ask meanwhile.
            if self._connecting is None or self._connecting.done():
                self._connecting = spawn(self._connect())
            await asyncio.shield(self._connecting)
        if self._client is None:
            raise self._failure.with_traceback(None)
        return self._client

    async def _connect(self) -> None:
        await self._drop()
        _supervised.set(True)
        broker, self._socket = self.broker, Socket()
        client = _Client(broker.url, context=broker.ssl_context, transport_factory=self._socket)
        try:
            async with asyncio.timeout(TIMEOUT):
                await client.connect()
        except FAILURES as failure:
            self._socket.cut()
            reraise_cancellation()
            self._failure = broker.refusal(failure) or failure
        else:
            self._client = client
            self._tasks = [spawn(self._watch(self._socket)), spawn(self._watch_blocking(client))]

    async def _watch(self, socket: Socket) -> None:
        # Ticks, not elapsed time, or a handler that blocks the loop would look like silence.
        quiet = 0
        while quiet < 4:
            await asyncio.sleep(self.broker.heartbeat / 2)
            quiet = 0 if socket.has_heard() else quiet + 1
        socket.cut()

    async def _watch_blocking(self, client: aiormq.Connection) -> None:
        # aiormq tells of it only by keeping `ready` waiting.
        while True:
            await asyncio.sleep(0.25)
            self.is_blocked = True
            try:
                await client.ready()
            finally:
                self.is_blocked = False

    def cut(self) -> None:
        self._socket.cut()

    async def _drop(self) -> None:
        await cancel(self._tasks)
        client, self._client = self._client, None
        self._socket.cut()
        if client is not None:
            await asyncio.wait([client.closing], timeout=TIMEOUT)

    async def close(self) -> None:
        if self._connecting is not None:
            await cancel([self._connecting])
        if self._client is not None:
            # Cutting the socket ends the handshake with a broker that does not answer.
            timer = asyncio.get_running_loop().call_later(1, self.cut)
            with suppress(*FAILURES):
                await self._client.close()
            timer.cancel()
        await self._drop()
