import asyncio
import os
import subprocess
import sys

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from .kit import Do, Done, recorder, turns, wire


def test_lifespan_fits_fastapi():
    heard = []
    host = wire(recorder(heard)).build()
    app = FastAPI(lifespan=host.lifespan)

    @app.post("/{n}")
    async def publish(n: int):
        await host.bus.publish(Done(n))

    with TestClient(app) as client:
        client.post("/7").raise_for_status()
    assert heard == [7]


@pytest.mark.parametrize("started", [False, True])
def test_one_host_serves_several_event_loops(started):
    heard = []

    def blocking(command: Do) -> None:
        heard.append(command.n)

    host = wire(blocking).queue("default", concurrency=1).build()

    async def main(n):
        if started:
            await host.start()
        await host.bus.send(Do(n))
        await (host.stop() if started else host.bus.wait_until_settled())

    for n in range(3):
        asyncio.run(main(n))
    assert heard == [0, 1, 2]


@pytest.mark.parametrize("pause", range(4))
def test_the_next_loop_takes_over_what_a_closed_one_left(pause):
    heard = []

    async def on_done(event: Done) -> None:
        await asyncio.sleep(0.001)
        heard.append(event.n)

    host = wire(on_done).queue("default", concurrency=1).build()

    async def leave():
        await host.bus.publish(Done(0), delay=0.01)
        for n in range(1, 6):
            await host.bus.publish(Done(n))
        await turns(pause)

    async def resume():
        while 0 not in heard:
            await host.bus.wait_until_settled(5)
            await asyncio.sleep(0.001)
        await host.stop()
        return [letter.message.n for letter in await host.dead_letters.list()]

    asyncio.run(leave())
    interrupted = asyncio.run(resume())
    assert sorted(heard + interrupted) == list(range(6))


FORK = """
import asyncio, os
from ferrite import Command, Envelope, Ferrite

class Do(Command): ...

async def do(command: Do, envelope: Envelope) -> None:
    os.write(1, f"{envelope.id}\\n".encode())

host = Ferrite.builder().handler(do).build()

async def main():
    async with host:
        await host.bus.send(Do())

asyncio.run(main())
children = [os.fork() or os._exit(asyncio.run(main()) or 0) for _ in range(2)]
asyncio.run(main())
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_a_host_built_before_a_fork_makes_unique_ids():
    ids = subprocess.check_output([sys.executable, "-c", FORK], timeout=60).split()
    assert len(ids) == len(set(ids)) == 4


SUITE = """
import asyncio, pytest, pytest_asyncio
from ferrite import Event, Ferrite
from ferrite.testing import track

class Done(Event): ...

async def on_done(event: Done, heard: list) -> None:
    await asyncio.sleep(0.001)
    heard.append(event)

heard = []
application = Ferrite.builder().service(heard).handler(on_done).build()

@pytest.fixture
def anyio_backend():
    return "asyncio"

@{fixture}
async def host():
    async with application:
        yield application

@pytest.mark.{plugin}
@pytest.mark.parametrize("count", [1, 2])
async def test_it(host, count):
    async with track(host):
        await host.bus.publish(Done())
    assert len(heard) == count
"""


@pytest.mark.parametrize(
    ("plugin", "fixture"), [("asyncio", "pytest_asyncio.fixture"), ("anyio", "pytest.fixture")]
)
def test_a_host_fixture_works_under_each_plugin(tmp_path, plugin, fixture):
    (tmp_path / "test_it.py").write_text(SUITE.format(plugin=plugin, fixture=fixture))
    command = [sys.executable, "-m", "pytest", "-q", str(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert "2 passed" in result.stdout, result.stdout + result.stderr
    assert result.returncode == 0
