"""What all the servers share: a directory, a port, a process, and leaving nothing behind."""

import contextlib
import glob
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

HOST = "127.0.0.1"
PATIENCE = 90

# Each line that the janitor reads replaces its list of process groups. Its input ends when the
# owner does, so it cleans up even after a `kill -9` or a test timeout, which run no finalizer.
JANITOR = """
while read -r line; do groups=$line; done
for group in $groups; do kill -s "$2" -- "-$group"; done
sleep 1
rm -rf "$1"
"""


class ServerUnavailable(Exception):
    """This machine lacks what it takes to run or control the server."""


def find_binary(name, package, pattern=None):
    """Look in the directories that match `pattern`, newest version first, then on PATH."""
    preferred = sorted(glob.glob(pattern), key=lambda d: (len(d), d)) if pattern else []
    path = os.pathsep.join([*reversed(preferred), *os.get_exec_path(), "/usr/sbin"])
    found = shutil.which(name, path=path)
    if found is None:
        raise ServerUnavailable(f"{name} is not installed: apt-get install {package}")
    return found


def free_port():
    # Below the ephemeral range, so no outgoing connection takes it while its server is down.
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            return port


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def through(url, port):
    """The same URL, reached at another loopback port."""
    parts = urlsplit(url)
    credentials, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{credentials}{at}{HOST}:{port}").geturl()


class Server:
    """Runs inside `with`. It keeps its port and data across `stop`, `kill` and `start`."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL
    refuses_root = False

    def __init__(self):
        self.port = free_port()
        self.directory = None
        self._process = None
        self._children = []
        self._account = {}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.close()

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        return (self.directory / "server.log").read_text(errors="replace")

    def start(self):
        """Return once the server takes clients. Does nothing if it is running."""
        if self.running:
            return
        if self.directory is None:
            self._make_directory()
            self._prepare()
        self._process = self._spawn(self._command())
        self._wait_for(self._process, self._ready)

    def stop(self):
        """Shut down cleanly."""
        self._end(self._process, self.stop_signal)

    def kill(self):
        """Crash: the next `start` has to recover."""
        self._end(self._process, self.kill_signal)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        """End every process and delete the data."""
        if self.directory is None:
            return
        for child in self._children[::-1]:
            self._end(child, self.kill_signal)
        shutil.rmtree(self.directory)
        self.directory = None
        self._janitor.kill()
        self._janitor.communicate()

    def _prepare(self):
        """Fill the new directory, before the first start."""

    def _command(self):
        raise NotImplementedError

    def _ready(self):
        return accepts(self.port)

    def _environment(self):
        return {"PATH": os.environ["PATH"], "HOME": str(self.directory), "LC_ALL": "C.UTF-8"}

    def _make_directory(self):
        self.directory = Path(tempfile.mkdtemp(prefix=f"ferrite-{type(self).__name__.lower()}-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, "janitor", self.directory, self.kill_signal.name[3:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self._hand_over(self.directory)

    def _write(self, name, text):
        path = self.directory / name
        path.write_text(text)
        self._hand_over(path)
        return path

    def _hand_over(self, path):
        if self._account:
            os.chown(path, self._account["user"], self._account["group"])

    def _options(self):
        return {
            "cwd": self.directory,
            "env": self._environment(),
            "stdin": subprocess.DEVNULL,
            **self._account,
        }

    def _run(self, *command):
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, **self._options()
        )
        if done.returncode:
            raise RuntimeError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _spawn(self, command):
        with open(self.directory / "server.log", "ab") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True, **self._options()
            )
        self._children.append(process)
        self._tell_janitor()
        return process

    def _wait_for(self, process, ready):
        deadline = time.monotonic() + PATIENCE
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log[-4000:]}")
            time.sleep(0.02)

    def _end(self, process, signal_number):
        if process is None:
            return
        if process.poll() is None:
            os.killpg(process.pid, signal_number)
            process.wait(PATIENCE)
        self._tell_janitor()

    def _tell_janitor(self):
        self._children = [child for child in self._children if child.poll() is None]
        if self._janitor.poll() is None:
            groups = (child.pid for child in reversed(self._children))
            print(*groups, file=self._janitor.stdin, flush=True)
