from contextlib import asynccontextmanager
from dataclasses import dataclass

from ferrite import Command, Ferrite, Flow

from ..measuring import PATIENCE


@dataclass(frozen=True)
class Count(Command[int], name="count.v1"):
    id: int


@asynccontextmanager
async def workflows(trial, step, seen):
    from ferrite_postgres import PostgresMessageStore

    async def count(command: Count, flow: Flow) -> int:
        value = command.id
        for name in "abc":
            value = await flow.step(name, step, value)
        seen(command.id)
        return value

    runs = []

    async def start(run_id):
        runs.append(await host.bus.start(Count(run_id), id=f"run-{run_id}"))

    async def results():
        return [await run.result(timeout=PATIENCE) for run in runs]

    store = PostgresMessageStore(trial.database_url)
    async with Ferrite.builder().message_store(store).handler(count).build() as host:
        yield start, results
