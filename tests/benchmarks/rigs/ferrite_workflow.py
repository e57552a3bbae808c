import asyncio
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


@dataclass(frozen=True)
class Steps(Command[int], name="steps.v1"):
    count: int


@dataclass(frozen=True)
class Children(Command[int], name="children.v1"):
    count: int


@dataclass(frozen=True)
class Sleep(Command, name="sleep.v1"):
    pass


async def add_one(value: int) -> int:
    return value + 1


async def steps(command: Steps, flow: Flow) -> int:
    value = 0
    for _ in range(command.count):
        value = await flow.step("add", add_one, value)
    return value


async def children(command: Children, flow: Flow) -> int:
    done = await flow.map("each", (Steps(1) for _ in range(command.count)))
    return sum(done.results.values())


async def sleep(command: Sleep, flow: Flow) -> None:
    await flow.sleep("a day", 86_400)


def scaling_host(trial):
    from ferrite_postgres import PostgresMessageStore

    builder = Ferrite.builder().message_store(PostgresMessageStore(trial.database_url))
    return builder.handler(steps).handler(children).handler(sleep).build()


async def start_sleepers(host, count):
    await asyncio.gather(*(host.bus.start(Sleep()) for _ in range(count)))
    await host.bus.wait_until_settled()
