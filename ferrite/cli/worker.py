"""Running a host as a process: signals, logs and a health port."""

import asyncio
import logging
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ferrite.cli import output
from ferrite.cli.failures import Failure
from ferrite.contracts.dead_letters import DeadLetter
from ferrite.contracts.envelope import Envelope
from ferrite.wiring.host import Host

log = logging.getLogger("ferrite")

_HEALTH_TIMEOUT = 5.0


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        correlation_id = getattr(record, "correlation_id", None)
        suffix = "" if correlation_id is None else f" [correlation {correlation_id}]"
        return output.printable(super().formatMessage(record) + suffix)

    def formatException(self, ei: Any) -> str:
        lines = output.printable(super().formatException(ei), lines=True).split("\n")
        return "\n".join(f"  {line}" for line in lines)


def log_to_stderr(level: str) -> None:
    """Does nothing if the application has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=level.upper(), handlers=[handler])


class Worker:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.dead_letters = 0
        self.settled = False
        self._signalled = asyncio.Event()

    async def run(self, until_settled: bool, grace: float, **start: Any) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._signalled.set)
        self.host._dispatcher.observers.append(self)
        try:
            if await self._unless_signalled(self.host.start(**start)):
                log.info("Started")
                working = self._settle() if until_settled else asyncio.Event().wait()
                self.settled = await self._unless_signalled(working)
                log.info("Stopping, with up to %g s for running work", grace)
        finally:
            # A second signal cancels this, which gives up the grace period and no more.
            await self._unless_signalled(self.host.stop(grace))
        log.info("Stopped")

    async def _unless_signalled(self, work: Awaitable[object]) -> bool:
        """Whether the work ended before a signal came."""
        task = asyncio.ensure_future(work)
        signalled = asyncio.ensure_future(self._signalled.wait())
        await asyncio.wait([task, signalled], return_when=asyncio.FIRST_COMPLETED)
        self._signalled.clear()
        interrupted = signalled.done()
        for each in task, signalled:
            each.cancel()
        await asyncio.wait([task, signalled])
        if not task.cancelled():
            task.result()
        return not interrupted

    async def _left_to_others(self) -> set[str]:
        durability, flow_control = self.host._durability, self.host._flow_control
        assert durability is not None and flow_control is not None
        consumers = durability.worker.consumers
        known = {*consumers, *(each.address for each in await durability.subscriptions.list())}
        return known - {a for a, each in consumers.items() if flow_control.placement.serves(each)}

    async def _settle(self) -> None:
        if self.host._durability is not None:
            # A worker for some of the queues must not wait for work that it will never take.
            self.host._durability.outbox.parked.append(self._left_to_others)
        bar = asyncio.create_task(self._show_progress())
        try:
            await self.host.bus.wait_until_settled(None)
        finally:
            bar.cancel()
            await asyncio.wait([bar])

    async def _show_progress(self) -> None:
        if sys.stderr.isatty():
            with output.progress("Working", None) as advance:
                most = 0
                while True:
                    left = (await self.host.health()).backlog
                    most = max(most, left)
                    advance(most - left, most)
                    await asyncio.sleep(1)

    def released(self, envelope: Envelope) -> None:
        pass

    def dead_lettered(self, letter: DeadLetter) -> None:
        self.dead_letters += 1


@contextmanager
def health_port(
    host: Host, loop: asyncio.AbstractEventLoop, address: str, port: int
) -> Iterator[None]:
    """Answer probes from a thread, so that a blocked event loop shows as down."""

    class Probe(BaseHTTPRequestHandler):
        timeout = _HEALTH_TIMEOUT

        def do_GET(self) -> None:
            if self.path.partition("?")[0] not in ("/", "/healthz"):
                return self.send_error(404)
            up, asking = False, asyncio.run_coroutine_threadsafe(host.health(), loop)
            with suppress(TimeoutError):
                up = asking.result(_HEALTH_TIMEOUT).ok
            asking.cancel()
            with suppress(ConnectionError):
                self.send_response(200 if up else 503)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(b"up\n" if up else b"down\n")

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = ThreadingHTTPServer((address, port), Probe, bind_and_activate=False)
    server.socket.close()
    server.socket = listen(address, port)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        log.info("Health is on port %d", server.socket.getsockname()[1])
        try:
            yield
        finally:
            server.shutdown()


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise Failure(f"Cannot listen on {address}, port {port}: {cause}.") from None
