import asyncio

import anyio
import pytest

from ferrite import Bus, HostStateError, Publish

from .kit import Count, Do, Done, Inner, forever, recorder, turns, wire


async def do(command: Do) -> Publish[Done]:
    await asyncio.sleep(0.005)
    return Publish(Done(command.n))


async def test_a_stopped_host_refuses_calls_until_it_is_started_again():
    heard = []
    async with wire(do, recorder(heard)).build() as host:
        await host.bus.invoke(Do(1))
        assert await host.health()
    assert not await host.health()
    bus = host.bus
    calls = {bus.invoke: Do(), bus.send: Do(), bus.publish: Done(), bus.stream: Count()}
    for call, message in calls.items():
        with pytest.raises(HostStateError, match=r"stopped.*host\.start\(\)"):
            await call(message)
    async with host:
        await bus.invoke(Do(2))
    assert heard == [1, 2]


async def test_stopping_from_other_tasks_finishes_running_calls_and_their_cascades():
    heard = []

    async def relay(command: Do, bus: Bus) -> None:
        await bus.publish(*(await do(command)).messages)

    host = wire(relay, recorder(heard)).build()
    await asyncio.create_task(host.start())
    invoking = asyncio.create_task(host.bus.invoke(Do(1)))
    await host.bus.send(Do(2))
    await asyncio.gather(host.stop(), host.stop(), invoking)
    assert sorted(heard) == [1, 2]


@pytest.mark.parametrize("streams", [False, True])
async def test_stopping_waits_for_a_running_call_and_not_for_a_kept_failure(streams):
    go, failures = asyncio.Event(), []

    async def work(command: Do) -> None:
        await go.wait()
        raise ValueError

    async def count(query: Count):
        yield await work(Do())

    async def call():
        try:
            await (anext(host.bus.stream(Count())) if streams else host.bus.invoke(Do()))
        except ValueError as error:
            failures.append(error)

    host = wire(work, count).build()
    await host.start()
    go.set()
    await call()  # The next takes the short path.
    go.clear()
    calling = asyncio.create_task(call())
    await asyncio.sleep(0)
    stopping = asyncio.create_task(host.stop(timeout=None))
    assert not (await asyncio.wait([stopping], timeout=0.05))[0]
    go.set()
    await asyncio.wait_for(asyncio.gather(calling, stopping), 10)
    assert len(failures) == 2


async def test_stopping_lets_in_the_publishers_that_wait_for_room():
    heard = []
    host = wire(recorder(heard)).queue("default", concurrency=1, capacity=1).build()
    publishers = [asyncio.create_task(host.bus.publish(Done(n))) for n in range(20)]
    await asyncio.sleep(0)
    await host.stop()
    await asyncio.gather(*publishers)
    assert heard == list(range(20))


async def test_what_is_abandoned_is_logged_and_waiting_publishers_are_refused(caplog):
    async def stuck(event: Done) -> None:
        await forever()

    host = wire(stuck).queue("default", concurrency=1, capacity=1).build()
    await host.bus.publish(Done(), id="delayed", delay=60)
    await host.bus.publish(Done(), id="running")
    await host.bus.publish(Done(), id="queued")
    blocked = asyncio.create_task(host.bus.publish(Done()))
    await turns()
    await host.stop(timeout=0.001)
    with pytest.raises(HostStateError, match="stopped"):
        await blocked
    for name in "delayed", "running", "queued":
        assert caplog.text.count(f"id '{name}'") == 1


async def test_a_call_that_outlasts_the_stop_starts_nothing(caplog):
    heard, gate = [], asyncio.Event()

    async def slow(command: Do) -> Publish[Done]:
        await gate.wait()
        return Publish(Done(), id="late")

    host = wire(slow, recorder(heard)).build()
    invoking = asyncio.create_task(host.bus.invoke(Do()))
    await host.stop(timeout=0)
    gate.set()
    await invoking
    await turns()
    assert heard == []
    assert "id 'late'" in caplog.text


async def test_a_cancelled_block_still_stops_the_host():
    async def stuck(event: Done) -> None:
        await forever()

    with anyio.CancelScope() as scope:
        async with wire(stuck).build() as host:
            await host.bus.publish(Done())
            scope.cancel()
            await forever()
    assert (await host.health()).checks["host"].detail == "stopped"
    assert len(await host.dead_letters.list()) == 1


async def test_a_stopping_host_serves_its_running_handlers_and_nobody_else():
    heard, gate = [], asyncio.Event()

    async def slow(command: Inner) -> None:
        await gate.wait()
        await host.bus.publish(Done(1))
        await host.bus.invoke(Do(2))

    host = wire(slow, do, recorder(heard)).build()
    tasks = [asyncio.create_task(call) for call in (host.bus.invoke(Inner()), host.stop())]
    await turns()
    for call in host.bus.invoke, host.bus.send:
        with pytest.raises(HostStateError):
            await call(Do())
    gate.set()
    await asyncio.gather(*tasks)
    assert heard == [1, 2]


async def test_a_handler_stops_its_host_only_from_a_task_of_its_own():
    tasks = []

    async def shut_down(command: Do) -> None:
        with pytest.raises(HostStateError, match="a task of its own"):
            await host.stop()
        tasks.append(asyncio.create_task(host.stop()))

    host = wire(shut_down).build()
    await host.bus.invoke(Do())
    await tasks[0]
    assert not await host.health()
