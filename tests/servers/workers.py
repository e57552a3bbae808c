"""Hosts in processes of their own, for tests that kill, pause or stop them.

with Workers() as workers:
    worker = await workers.start(build_host, url=url)  # A module-level function, JSON arguments.
    await worker.says("in the handler")                # A line that the process printed.
    worker.kill()
"""

import asyncio
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
STARTED = "The host has started."


class Worker:
    def __init__(self, build, arguments, grace, log):
        self._log = log
        target = [build.__module__, build.__name__, json.dumps(arguments), str(grace)]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", __name__, *target],
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process.poll() is None

    async def says(self, text, timeout=30):
        """Return once the process has printed or logged `text`."""
        for _ in range(int(timeout * 100)):
            running = self.running
            if text in self.output:
                return
            if not running:
                break
            await asyncio.sleep(0.01)
        raise AssertionError(f"The worker never said {text!r}:\n{self.output}")

    def kill(self):
        """kill -9."""
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    async def stop(self):
        """Stop the host as a deploy would, and give the exit status."""
        self._process.terminate()
        return await asyncio.to_thread(self._process.wait, 60)


class Workers:
    """Kills what is left when its `with` ends, and with `echo` prints the end of each output."""

    def __init__(self, echo=True):
        self._echo = echo

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="ferrite-workers-")
        self.all = []
        return self

    def __exit__(self, *exc_info):
        for worker in self.all:
            worker.kill()
            if self._echo:
                print(worker.output[-3000:])  # pytest shows it if the test failed.
        self._folder.cleanup()

    def spawn(self, build, *, grace=30, **arguments):
        """Run the host that `build(**arguments)` returns. `grace` is the timeout of its stop."""
        log = Path(self._folder.name, f"{len(self.all)}.log")
        self.all.append(Worker(build, arguments, grace, log))
        return self.all[-1]

    async def start(self, build, **arguments):
        """`spawn`, and wait until the host has started."""
        worker = self.spawn(build, **arguments)
        await worker.says(STARTED)
        return worker


async def _serve(module, name, arguments, grace):
    host = getattr(importlib.import_module(module), name)(**json.loads(arguments))
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    await host.start()
    print(STARTED)
    await stopping.wait()
    await host.stop(float(grace))


def _end_with_parent():
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(_serve(*sys.argv[1:]))
