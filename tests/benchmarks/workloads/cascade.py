"""Peers run subscribers concurrently, as ferrite does. Inline dispatch is shown beside them."""

import asyncio

from .. import rigs
from ..measuring import Counter, check, seconds_each
from ..workload import Workload


async def microseconds(trial, library, batch, gather=False, **options):
    counter = Counter()
    rig = rigs.load(f"{library}_mediator")
    async with rig.cascade(counter, **options) as (invoke, command, settle):

        async def in_turn(times):
            for number in range(1, times + 1):
                await invoke(command)
                if settle and number % batch == 0:
                    await settle()
            check("events handled", counter.events, 3 * counter.commands)

        async def together(times):
            for _ in range(times // batch):
                await asyncio.gather(*[invoke(command) for _ in range(batch)])
            check("events handled", counter.events, 3 * counter.commands)

        seconds = await seconds_each(together if gather else in_turn, trial.size)
    check("commands handled", counter.commands, trial.size)
    return seconds * 1e6


def form(name, settled, batch):
    workload = Workload(name, f"command, event, 3 subscribers, {settled}", "µs", 50_000, 2_000)
    workload.row("ferrite", microseconds, library="ferrite", batch=batch, target=3)
    for library, options in ("pymediate", {}), ("mediatorx", {"concurrent": True}):
        options |= {"library": library, "batch": batch}
        workload.peer(library, microseconds, **options)
        if batch > 1:
            workload.peer(f"{library}, {batch} at once", microseconds, gather=True, **options)
    for library in "mediatorx", "kerux":
        workload.row(f"{library}, inline", microseconds, library=library, batch=batch)
    workload.row("asyncio alone", microseconds, library="bare", batch=batch)
    return workload


each = form("cascade", "settled after every command", 1)
batched = form("cascade-100", "settled once per 100 commands", 100)
