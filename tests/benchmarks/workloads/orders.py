"""Timed from the first order until the last shipment can be read. Peers are at least once."""

from .. import rigs
from ..measuring import Tally, check, eventually, rate
from ..shop import open_shop
from ..workload import RATE, Workload

SHIPPED = "SELECT count(DISTINCT order_id) FROM shipments"


async def per_second(trial, library, sqlite=False, **options):
    rig, tally = rigs.load(f"{library}_queue"), Tally()
    async with open_shop(trial, sqlite) as shop, rig.Queue(trial, shop, **options) as queue:

        async def shipped(count):
            await eventually("orders shipped", lambda: shop.value(SHIPPED), count)

        await queue.start(tally, write=True)
        figure = await rate(queue.place, tally, trial.size, shipped)
        await queue.check_empty()
        check("orders", await shop.value("SELECT count(*) FROM orders"), trial.size)
        if options.get("exactly_once"):
            check("shipments", await shop.value("SELECT count(*) FROM shipments"), trial.size)
    return figure


def add_ferrite(workload, exactly_once_target, **options):
    options["library"] = "ferrite"
    workload.row("ferrite, at least once", per_second, target=2, **options)
    workload.row(
        "ferrite, exactly once",
        per_second,
        target=exactly_once_target,
        exactly_once=True,
        **options,
    )
    workload.row("ferrite, transaction=", per_second, target=2, own_transaction=True, **options)


orders = Workload(
    "orders",
    "16 producers each commit a row and a message; the consumer writes a row",
    RATE,
    size=5_000,
    quick_size=300,
    postgres=True,
)
add_ferrite(orders, exactly_once_target=1.6)
orders.row("ferrite, SQLite", per_second, library="ferrite", sqlite=True, exactly_once=True)
orders.row("asyncpg alone, at least once", per_second, library="bare")
orders.row("asyncpg alone, exactly once", per_second, library="bare", exactly_once=True)
orders.row("asyncpg alone, own transaction", per_second, library="bare", own_transaction=True)
orders.peer("pgqueuer", per_second, library="pgqueuer")
orders.peer("faststream-outbox", per_second, library="faststream", workers=4)
