"""Orders again: with the database further away, and with the consumers in other processes."""

import asyncio
import dataclasses
import multiprocessing
from contextlib import ExitStack
from time import perf_counter

from tests.servers import Proxy

from .. import rigs
from ..measuring import PATIENCE, eventually
from ..shop import open_shop
from ..workload import RATE, Workload
from . import orders


def _serve_proxy(url, pipe):
    with Proxy(url, delay=0.0005) as proxy:  # Each way.
        pipe.send(proxy.url)
        pipe.recv()


def _consume(trial, url, pipe):
    async def consume():
        shop = type("Shop", (), {"url": url})()
        async with rigs.load("ferrite_queue").Queue(trial, shop, exactly_once=True) as queue:
            await queue.start(lambda _: None, write=True)
            pipe.send(None)
            await asyncio.to_thread(pipe.recv)

    asyncio.run(consume())


def in_process(stack, target, *args):
    """Run `target` in a process until the stack closes, and give the first thing it sends."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(*args, theirs), daemon=True)
    process.start()
    stack.callback(process.join, PATIENCE)
    stack.callback(ours.send, None)
    if not ours.poll(PATIENCE):
        raise TimeoutError(f"{target.__name__} did not start")
    return ours.recv()


async def delayed(trial, **options):
    with ExitStack() as stack:
        url = in_process(stack, _serve_proxy, trial.database_url)
        return await orders.per_second(dataclasses.replace(trial, database_url=url), **options)


async def apart(trial, workers):
    rig = rigs.load("ferrite_queue")
    async with open_shop(trial, False) as shop, rig.Queue(trial, shop) as queue:
        producer = queue._builder().handler(queue._producer()).build()
        with ExitStack() as stack:
            for _ in range(workers):
                in_process(stack, _consume, trial, shop.url)
            await producer.start(consume=False)
            queue.push_async_callback(producer.stop)
            ids = iter(range(trial.size))

            async def produce():
                for id in ids:
                    await producer.bus.invoke(rig.PlaceOrder(id))

            wal = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
            written, began = await shop.value(wal), perf_counter()
            await asyncio.gather(*(produce() for _ in range(16)))
            await producer.bus.wait_until_settled(PATIENCE)
            await eventually("orders shipped", lambda: shop.value(orders.SHIPPED), trial.size)
            elapsed = perf_counter() - began
            trial.notes["bytes of WAL each"] = (await shop.value(wal) - written) / trial.size
    return trial.size / elapsed


far = Workload("delay", "orders, 1 ms from the database", RATE, 1_500, 200, 3, postgres=True)
far.row("ferrite, at least once", delayed, library="ferrite")
far.row("ferrite, exactly once", delayed, library="ferrite", exactly_once=True)
far.peer("pgqueuer", delayed, library="pgqueuer")

processes = Workload(
    "processes", "orders, exactly once, consumers apart", RATE, 3_000, 200, 3, postgres=True
)
processes.peer("1 worker", apart, workers=1)
processes.row("2 workers", apart, workers=2)
processes.row("4 workers", apart, workers=4)
