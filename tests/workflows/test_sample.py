"""Follows the README of the fulfilment sample."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from .kit import SECRET


def test_the_order_resumes_after_a_kill_and_a_failed_one_is_refunded(tmp_path):
    env = os.environ | {"FULFILMENT_SECRET": SECRET, "PYTHONPATH": str(Path(__file__).parents[2])}
    order = ("order", "order-1", "kettle", "lamp", "mug")

    def start(*arguments, pace="0"):
        command = [sys.executable, "-W", "error", "-m", "samples.fulfilment", "--pace", pace]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen([*command, *arguments], cwd=tmp_path, env=env, **pipes)
        processes.enter_context(process)
        processes.callback(process.kill)
        return process

    with ExitStack() as processes:
        first = start(*order, pace="1000")
        assert first.stdout.readline() == "charged 4500 cents\n"
        # Once that is stored, the order and two of its children are there.
        while count_runs(tmp_path) < 3:
            time.sleep(0.01)
        first.kill()

        second = start(*order)
        *packed, asked = (second.stdout.readline().strip() for _ in range(4))
        assert sorted(packed) == ["packed kettle", "packed lamp", "packed mug"]
        assert start(*asked.split()[-2:]).wait() == 0
        assert second.stdout.read().splitlines() == ["shipped 3 boxes", "done: TRK-1"]

        lines = start("order", "order-2", "piano").stdout.read().splitlines()
        assert lines[:2] == ["charged 1500 cents", "refunded 1500 cents"]
        assert lines[2] in (Path(__file__).parents[2] / "samples/fulfilment/README.md").read_text()


def count_runs(directory):
    with closing(sqlite3.connect(directory / "fulfilment.db")) as db:
        return db.execute("SELECT count(*) FROM ferrite_records WHERE kind = 'run'").fetchone()[0]
