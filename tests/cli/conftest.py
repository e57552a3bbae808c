"""`ferrite` runs the command as a process, in an empty folder."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest

from tests.durability.conftest import database  # noqa: F401

from . import shop

ROOT = Path(__file__).parents[2]


class Command:
    def __init__(self, folder):
        self.folder = folder
        self.env = {name: v for name, v in os.environ.items() if not name.startswith("FERRITE_")}
        self.env |= {"PYTHONPATH": str(ROOT), "FERRITE_APP": "tests.cli.shop:builder"}
        self.env["SHOP_DATABASE"] = str(folder / "shop.db")

    @contextmanager
    def started(self, *words, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "ferrite", *words]
        options = pipes | {"cwd": self.folder, "env": self.env, "text": True} | options
        with subprocess.Popen(command, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *words, code=0, answer=""):
        with self.started(*words) as process:
            out, self.err = process.communicate(answer, timeout=60)
        assert process.returncode == code, out + self.err
        return out

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def refuses(self, *words, code=2):
        """The one line that it says."""
        assert self(*words, code=code) == ""
        [line] = self.err.splitlines()
        assert line.startswith("ferrite: ")
        return line

    @asynccontextmanager
    async def producer(self):
        host = shop.builder(self.env["SHOP_DATABASE"]).build()
        await host.start(consume=False)
        try:
            yield host.bus
        finally:
            await host.stop()


@pytest.fixture
def ferrite(tmp_path):
    return Command(tmp_path)
