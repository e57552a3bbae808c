"""A pass that is cancelled from outside: by the host's stop, or by the handler's timeout."""

import asyncio

import pytest

from ferrite import Bus, Flow, Retry
from ferrite.workflows import RunFailedError

from .kit import Effects, Go, Packed, running, until


@pytest.mark.parametrize("where", ["body", "branch"])
@pytest.mark.parametrize("cause", ["stop", "timeout"])
async def test_a_finally_block_does_nothing_until_it_is_reached_in_earnest(database, cause, where):
    effects = Effects()

    async def slow() -> None:
        await effects.do("slow")
        if effects.calls == ["slow"]:
            await asyncio.Event().wait()

    async def go(command: Go, flow: Flow, bus: Bus):
        async def work():
            try:
                await flow.step("slow", slow)
                await flow.step("next", effects.do, "next")
            finally:
                await bus.publish(Packed("ended"))

        await (work() if where == "body" else asyncio.gather(work()))

    async def hear(event: Packed) -> None:
        await effects.do(event.tracking)

    builder = database.builder().handler(hear)
    builder.handler(go, retry=Retry(9, wait=0), timeout=0.5 if cause == "timeout" else None)
    async with builder.build() as host:
        await host.bus.start(Go())
        if cause == "stop":
            await until(lambda: effects.calls)
            await host.stop(0)
            await host.start()
        await host.bus.wait_until_settled(20)
    assert effects.calls == ["slow", "slow", "next", "ended"]


async def test_a_finally_block_that_a_failing_task_group_reaches_is_in_earnest(database):
    effects = Effects()
    effects.failing["bad"] = 1

    async def go(command: Go, flow: Flow):
        async with asyncio.TaskGroup() as group:
            group.create_task(flow.step("bad", effects.do, "bad"))
            try:
                await flow.step("endless", asyncio.Event().wait)
            finally:
                await flow.step("tidy", effects.do, "tidy")

    async with running(database, more=lambda b: b.handler(go, timeout=60)) as host:
        await host.bus.start(Go())
        await host.after()
    assert effects.calls == ["bad", "tidy"]


async def test_the_handlers_timeout_cuts_short_a_step_that_has_an_undo(database):
    async def go(command: Go, flow: Flow):
        await flow.step("endless", asyncio.Event().wait, undo=Effects().undo)

    async with running(database, more=lambda b: b.handler(go, timeout=0.05)) as host:
        run = await host.bus.start(Go())
        try:
            with pytest.raises(RunFailedError, match="timed out"):
                await run.result(5)
        finally:
            await host.stop(0)
