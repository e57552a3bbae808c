"""samples/allocation, run as its README says."""

import asyncio
import json
import os
import sys
from collections import Counter
from contextlib import AsyncExitStack, suppress

import httpx

from tests.routing.kit import until
from tests.servers import free_port
from tests.servers.workers import ROOT

WAREHOUSE = "samples.allocation.warehouse"


async def test_racing_orders_are_allocated_once_and_move_when_a_batch_shrinks(
    rabbitmq, postgres_url
):
    port, stack = free_port(), AsyncExitStack()
    env = os.environ | {
        "DATABASE_URL": postgres_url,
        "BROKER_URL": rabbitmq.url,
        "FERRITE_APP": "samples.allocation.app:host",
    }
    client = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    orders = [f"o{number}" for number in range(8)]

    async def end(process):
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()

    async def run(*arguments, **pipes):
        command = [sys.executable, "-m", *arguments]
        process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, env=env, **pipes)
        stack.push_async_callback(end, process)
        return process

    async def read(stream, count=1, containing=""):
        lines = []
        while len(lines) < count:
            line = (await asyncio.wait_for(stream.readline(), 60)).decode()
            assert line, "The process has ended."
            lines += [line.strip()] if containing in line else []
        return lines

    async def post(path, **body):
        return (await client.post(path, json=body)).status_code

    async def view():
        return {order: (await client.get(f"/allocations/{order}")).json() for order in orders}

    async def shows(**expected):
        async def reached():
            found = (await view()).values()
            return Counter(each.get("LAMP", "none") for each in found) == expected

        await until(reached)

    async with stack, client:
        pipe = asyncio.subprocess.PIPE
        warehouse = await run(WAREHOUSE, "listen", stdout=pipe)
        worker = await run("ferrite", "run", stderr=pipe)
        api = await run("uvicorn", "samples.allocation.api:app", f"--port={port}", stderr=pipe)
        await read(warehouse.stdout, containing="listening")
        await read(worker.stderr, containing="Started")
        await read(api.stderr, containing="running on")

        assert await asyncio.gather(
            post("/batches", reference="ship", sku="LAMP", quantity=4, eta="2030-01-01"),
            post("/batches", reference="shelf", sku="LAMP", quantity=6),
        ) == [204, 204]
        assert await post("/batches", reference="ship", sku="LAMP", quantity=1) == 409
        assert await post("/allocations", order_id="x", sku="SOFA", quantity=1) == 404
        assert await post("/allocations", order_id="x", sku="LAMP", quantity=0) == 422

        racing = (post("/allocations", order_id=each, sku="LAMP", quantity=1) for each in orders)
        assert await asyncio.gather(*racing) == [201] * 8
        await shows(shelf=6, ship=2)
        picks = [f"pick 1 LAMP from {at['LAMP']} for {each}" for each, at in (await view()).items()]
        assert sorted(await read(warehouse.stdout, 8)) == sorted(picks)

        # Of the three lines that no longer fit, the shipment has room for two.
        assert await (await run(WAREHOUSE, "recount", "shelf", "3")).wait() == 0
        assert all("from ship" in line for line in await read(warehouse.stdout, 2))
        [notice] = await read(worker.stderr, containing="Out of LAMP")
        await shows(shelf=3, ship=4, none=1)
        [unserved] = (order for order, lines in (await view()).items() if not lines)
        assert notice.endswith(f"Out of LAMP for {unserved}.")
        assert await post("/allocations", order_id=unserved, sku="LAMP", quantity=1) == 409

        worker.terminate()
        assert await worker.wait() == 0
        letters = await run("ferrite", "dead-letters", "causes", "--json", stdout=pipe)
        assert json.loads(await letters.stdout.read()) == []
