"""samples/distributed_todo, run as its README says."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx

from tests.servers import free_port
from tests.servers.workers import ROOT

from .kit import until


async def test_the_index_catches_up_after_its_worker_is_killed(amqp, postgres_url):
    async with await amqp.channel() as channel:  # A supplied broker may have an earlier run's.
        for queue in ("todo-index", "todo-search"):
            await channel.queue_delete(queue)
    port, processes = free_port(), ExitStack()
    env = os.environ | {"DATABASE_URL": postgres_url, "BROKER_URL": amqp.url}
    client = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def run(*arguments):
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True)
        processes.enter_context(process)
        processes.callback(process.kill)
        return process

    def run_worker():
        worker = run("ferrite", "run", "samples.distributed_todo.worker:host")
        assert any(line.endswith("Started\n") for line in worker.stderr)
        return worker

    async def finds(ids):
        async def found():
            with suppress(httpx.ConnectError):
                return (await client.get("/search?word=Milk")).json() == ids

        await until(found)

    with processes:
        run("uvicorn", "samples.distributed_todo.api:app", f"--port={port}", "--no-access-log")
        worker = run_worker()
        async with client:
            await finds([])
            assert (await client.post("/todos", json={"title": "buy milk"})).json() == 1
            await finds([1])
            assert (await client.post("/todos/9/done")).status_code == 404

            worker.kill()
            assert (await client.post("/todos", json={"title": "spill milk"})).json() == 2
            assert (await client.post("/todos", json={"title": "milk the cow"})).json() == 3
            assert (await client.post("/todos/2/done")).status_code == 204
            assert (await client.get("/search?word=milk")).status_code == 503

            worker = run_worker()
            await finds([1, 3])
        worker.terminate()
        assert worker.wait(30) == 0
