from dataclasses import dataclass

from ferrite import Command, Flow, Retry
from ferrite.testing import ManualClock


@dataclass
class Fulfil(Command, name="fulfil"):
    pass


@dataclass
class Pack(Command, name="pack"):
    pass


async def test_steps_sleeps_and_children_stay_in_the_trace(database, sdk):
    clock, failures = ManualClock(), [OSError("down")]

    async def charge() -> None:
        with sdk.span("POST /charges"):
            if failures:
                raise failures.pop()

    async def nothing() -> None: ...

    async def fulfil(order: Fulfil, flow: Flow) -> None:
        await flow.step("charge", charge)
        await flow.sleep("cool-off", 3600)
        await flow.child("packing", Pack())

    async def pack(order: Pack, flow: Flow) -> None:
        await flow.step("box", nothing)

    builder = database.builder().opentelemetry(**sdk.providers).clock(clock).retry(Retry(wait=0))
    async with builder.handler(fulfil).handler(pack).build() as host:
        with sdk.span("request"):
            run = await host.bus.start(Fulfil())
        await host.bus.wait_until_settled()
        await clock.advance(3600)
        await run.result(timeout=30)
    tree = sdk.tree()
    assert tree[:5] == [
        "request",
        "  create fulfil",
        "    process fulfil",
        "      step charge",
        "        POST /charges",
    ]
    assert "          step box" in tree
    assert len({span.context.trace_id for span in sdk.spans()}) == 1
    # A replayed step does not run, and so has no span.
    assert [span.attributes.get("error.type") for span in sdk.spans("step")] == [
        "OSError",
        None,
        None,
    ]
    outcomes = [span.attributes["ferrite.outcome"] for span in sdk.spans("process fulfil")]
    assert (outcomes[:2], outcomes[-1]) == (["retry", "put_off"], "done")
