"""Runs a workload's contenders in interleaved rounds, each trial in a new process."""

import json
import pickle
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.servers import Postgres, RabbitMQ, ServerUnavailable

from .workload import Trial

ROOT = Path(__file__).parents[2]
TRIAL_TIMEOUT = 900


class Runner(ExitStack):
    def __init__(self, quick, uvloop, rounds, only):
        super().__init__()
        self.quick, self.uvloop, self.rounds, self.only = quick, uvloop, rounds, only

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres())

    def size(self, workload):
        return workload.quick_size if self.quick else workload.size

    def run(self, workload):
        """Return each contender with its outcomes. One that fails or is absent runs no more."""
        entries = [(each, []) for each in workload.contenders if re.search(self.only, each.name)]
        with ExitStack() as servers:
            try:
                postgres = self.postgres if workload.postgres else None
                # An idle broker still takes CPU time, so it lives for its own workload alone.
                broker = servers.enter_context(RabbitMQ()) if workload.rabbitmq else None
            except ServerUnavailable as reason:
                return [(each, [{"absent": str(reason)}]) for each, _ in entries]
            for number in range(self.rounds or (1 if self.quick else workload.rounds)):
                # Alternating the order shares a drift in the machine's speed evenly.
                for contender, outcomes in entries[:: -1 if number % 2 else 1]:
                    if all("figure" in outcome for outcome in outcomes):
                        outcomes.append(self._trial(workload, contender, postgres, broker))
        return entries

    def _trial(self, workload, contender, postgres, broker):
        with ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="ferrite-trial-"))
            trial = Trial(self.size(workload), f"bench-{secrets.token_hex(4)}", directory)
            if postgres:
                trial.database_url = postgres.create_database()
                stack.callback(postgres.drop_database, trial.database_url)
            if broker:
                trial.broker_url = broker.url
            outcome = Path(directory, "outcome.json")
            try:
                done = subprocess.run(
                    [sys.executable, "-m", f"{__package__}.trial", outcome],
                    input=pickle.dumps((contender.measure, trial, self.uvloop)),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=ROOT,
                    timeout=TRIAL_TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                return {"failed": f"not done after {TRIAL_TIMEOUT} s"}
            if done.returncode == 0:
                return json.loads(outcome.read_text())
            output = done.stdout.decode(errors="replace").strip()
            print(f"\n{workload.name}, {contender.name}:\n{output}", file=sys.stderr)
            return {"failed": output.rpartition("\n")[2][:100] or f"exit {done.returncode}"}
