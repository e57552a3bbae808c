"""Ferrite against itself: a run's cost should follow its size, and a sleeping run cost nothing."""

import gc
from time import perf_counter

from .. import rigs
from ..measuring import PATIENCE, check, peak_mebibytes
from ..workload import RATE, Workload


async def per_second(trial, shape, share):
    rig, size = rigs.load("ferrite_workflow"), trial.size // share
    async with rig.scaling_host(trial) as host:
        for count in 20, size:  # The first warms up.
            began = perf_counter()
            run = await host.bus.start(getattr(rig, shape)(count))
            check("the result is right", await run.result(10 * PATIENCE), count)
        return size / (perf_counter() - began)


def of(shape, what):
    name = f"workflow-{what}"
    workload = Workload(name, f"one run of n {what}", RATE, 10_000, 100, rounds=3, postgres=True)
    workload.row(f"ferrite, n {what}", per_second, shape=shape, share=1, target=0.8)
    workload.peer(f"ferrite, n/10 {what}", per_second, shape=shape, share=10)
    return workload


async def growth(trial):
    rig, peaks, batch = rigs.load("ferrite_workflow"), [], min(500, trial.size // 10)
    async with rig.scaling_host(trial) as host:
        for count in trial.size // 10, trial.size - trial.size // 10:
            for _ in range(count // batch):
                await rig.start_sleepers(host, batch)
            gc.collect()
            peaks.append(peak_mebibytes())
        asleep, after = 0, None
        while page := await host.workflows.list(status="waiting", after=after, limit=1000):
            asleep, after = asleep + len(page), page[-1].id
    check("runs asleep", asleep, trial.size)
    trial.notes["MiB in all"] = peaks[1]
    return peaks[1] - peaks[0]


steps = of("Steps", "steps")
children = of("Children", "children")

sleepers = Workload(
    "workflow-sleepers",
    "a worker's growth after the first tenth of n sleeping runs",
    "MiB",
    size=100_000,
    quick_size=200,
    rounds=1,
    postgres=True,
)
sleepers.row("ferrite", growth, limit=2)
