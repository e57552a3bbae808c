"""An Absurd client has one connection, so starters and workers get several clients each."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import absurdctl
import psycopg
from absurd_sdk import AsyncAbsurd

from ..measuring import PATIENCE


@asynccontextmanager
async def workflows(trial, step, seen, workers=4, starters=4):
    async def count(run_id, context):
        value = run_id
        for name in "abc":
            value = await context.step(name, partial(step, value))
        seen(run_id)
        return value

    with psycopg.connect(trial.database_url) as connection:
        connection.execute(absurdctl.BUNDLED_SCHEMA_SQL)
    runs = []

    async def start(run_id):
        client = clients[workers + run_id % starters]
        runs.append(await client.spawn("count", run_id, idempotency_key=f"run-{run_id}"))

    async def results():
        ended = [await clients[-1].await_task_result(run["task_id"], PATIENCE) for run in runs]
        return [each.result for each in ended]

    async with AsyncExitStack() as stack:
        clients = [AsyncAbsurd(trial.database_url) for _ in range(workers + starters)]
        for client in clients:
            stack.push_async_callback(client.close)
            client.register_task("count")(count)
            await client.create_queue()
        for client in clients[:workers]:
            worker = asyncio.create_task(client.start_worker(concurrency=32, poll_interval=0.02))
            stack.push_async_callback(asyncio.wait_for, worker, None)
            stack.callback(client.stop_worker)
        yield start, results
