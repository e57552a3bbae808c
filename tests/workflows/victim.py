"""A workflow that uses every kind of checkpoint, and a worker process that meets with accidents."""

import asyncio
import os
import signal
from dataclasses import dataclass

from ferrite import Bus, Command, Flow, Retry
from ferrite.contracts.writes import SaveRecord
from ferrite.durability import jobs

from .kit import Packed, Part


@dataclass(frozen=True)
class Order(Command[str], name="workflows.order"):
    fails: bool = False


def build(database, log, store, accident=None):
    async def do(what: str) -> str:
        with open(log, "a") as file:
            print(what, file=file)
        if what == "ship" and accident in ("freeze", "poison"):
            os.kill(os.getpid(), signal.SIGSTOP if accident == "freeze" else signal.SIGKILL)
        return what

    async def undo(what: str) -> None:
        await do(f"{what}#undo")

    async def book(db: database.Connection) -> int:
        await db.execute("INSERT INTO notes VALUES ('booked')")
        return 1

    async def hear(event: Packed, db: database.Connection) -> None:
        await db.execute(f"INSERT INTO notes VALUES ('{event.tracking}')")

    async def part(command: Part, flow: Flow) -> int:
        return command.n

    async def order(command: Order, flow: Flow, bus: Bus) -> str:
        charged = await flow.step("charge", do, "charge", undo=undo)
        if command.fails:
            await flow.step("reserve", do, "reserve", undo=undo)
            raise ValueError
        packed = await flow.wait_for("packed", Packed)
        child = await flow.child("part", Part(2))
        shipped = await flow.step("ship", do, "ship")
        booked = await flow.transaction("book", book)
        await bus.publish(Packed("told"))
        await flow.sleep("rest", 0)
        return f"{charged} {packed.tracking} {child} {shipped} {booked}"

    builder = database.builder().message_store(store).retry(Retry(1))
    return builder.handler(order).handler(part).handler(hear).build()


def work(database, log, accident):
    """Work until the run ends. An accident is at a commit, or else in the step "ship"."""
    if accident != "poison":
        # Every process dies, also at its child's commits, so a run that happens to be held by
        # four in a row would rightly be taken for poison. That rule has a test of its own.
        jobs.CONVICTED = 1_000

    async def main():
        store = database.store(lease=0.2, poll_interval=0.02)
        host = build(database, log, store, accident)
        outbox = host._durability.outbox
        write = outbox.write

        async def write_and_die(writes, *args, **options):
            fatal = any(isinstance(each, SaveRecord) for each in writes)
            if fatal and accident == "before":
                os.kill(os.getpid(), signal.SIGKILL)
            await write(writes, *args, **options)
            if fatal and accident == "after":
                os.kill(os.getpid(), signal.SIGKILL)

        outbox.write = write_and_die
        async with host:
            while await host.bus.run("r").status() not in ("completed", "failed"):
                await asyncio.sleep(0.02)
            await host.bus.wait_until_settled()

    asyncio.run(main())
