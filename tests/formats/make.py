"""Write the dumps for the newest migration: python -m tests.formats.make

Run it after adding a migration. The dumps of a released version are never written again.
"""

import asyncio
import logging
import socket
import sys
import tempfile
import traceback
from pathlib import Path
from unittest.mock import patch

from ferrite import Ferrite
from ferrite.testing import InMemoryBroker
from tests.durability.conftest import Postgres, Sqlite
from tests.durability.kit import until
from tests.servers import Postgres as PostgresServer
from tests.servers.workers import ROOT, Workers

from . import office as app
from .dumping import DUMPS, dump
from .office import HOUR, Add, Ask, Held, Job, Metered, Noticed, Posted, Say


async def work_for_a_while(database):
    broker, requests = InMemoryBroker(), "amqp://queue/requests"
    host = app.builder(database.url).transport(broker.transport()).listen(requests).build()
    caller = Ferrite.builder().transport(broker.transport()).publish(Ask).to(requests).build()
    async with host, caller:
        bus = host.bus
        await caller.bus.invoke(Ask("answered"))
        await host.queues.pause("held")
        await bus.send(Say("remembered"), id="once")
        await bus.send(Say("scheduled"), delay=HOUR, id="later")
        await bus.send(Say("retrying"))
        await bus.send(Held("paused"))
        await bus.publish(Posted("queued"))
        for key in "kept", "discarded":
            for text in f"dead and {key}", f"behind the {key}":
                await bus.send(Say(text), key=key, id=text)
        for message in Metered("allowed"), Metered("limited"), Add("open", 3), Add("closed", 10):
            await bus.send(message)
            await bus.wait_until_settled(30)
        runs = {kind: await bus.start(Job(kind), id=kind) for kind in app.JOBS}
        await bus.wait_until_settled(30)
        await runs["signalled"].signal(Posted("an early signal"))
        await bus.publish(Noticed("early"))
        await host.workflows.redeem((await app.tokens_of(runs["approved"]))["a"])
        await bus.wait_until_settled(30)


async def crash(database, api):
    with Workers(echo=False) as workers:
        await api.bus.send(Say("leased"))
        worker = await workers.start(app.doomed, url=database.url)
        await worker.says("holding")
        await worker.says("leading")
        await until(lambda: database.count("ferrite.renewals"))
    # Leases follow the real clock, and must have lapsed whatever a machine believes the date to be.
    for table in "deliveries", "renewals", "leases":
        await database.query(f"UPDATE ferrite.{table} SET lease_until = 1 WHERE lease_until > 0")


async def leave_work_waiting(api):
    await api.bus.send(app.INVOICE, headers={"tenant": "acme"}, correlation_id="c-1", priority=5)
    await api.bus.send(Say("expired"), delay=HOUR / 4, expires_in=HOUR / 2)
    await api.bus.publish(Posted("in the outbox"))
    await api.dead_letters.discard_all(message_id="dead and discarded")


async def make(name, database):
    await work_for_a_while(database)
    api = app.builder(database.url).build()
    await api.start(consume=False)
    await crash(database, api)
    await leave_work_waiting(api)
    await api.stop()
    path = DUMPS / f"{len(database.store().migrations()):04}-{name}.sql"
    path.write_text(dump(database.url), encoding="utf-8")
    print("wrote", path.relative_to(ROOT))


def without_folders(self, frame, plain=traceback.StackSummary.format_frame_summary, **options):
    text = plain(self, frame, **options)
    for folder in ROOT, sys.prefix, sys.base_prefix:
        text = text.replace(f"{folder}/", "")
    return text


def main():
    logging.disable()
    with (
        # Stored tracebacks and heartbeats would tell of the machine that made them.
        patch.object(traceback.StackSummary, "format_frame_summary", without_folders),
        patch.object(socket, "gethostname", lambda: "host"),
        tempfile.TemporaryDirectory() as folder,
        PostgresServer() as server,
    ):
        asyncio.run(make("sqlite", Sqlite(Path(folder, "app.db"))))
        asyncio.run(make("postgres", Postgres(server.url)))


if __name__ == "__main__":
    main()
