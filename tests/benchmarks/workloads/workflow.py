"""Timed from the first start until the last run has stored its last step."""

from .. import rigs
from ..measuring import Tally, check, rate
from ..workload import RATE, Workload


async def per_second(trial, library, **options):
    tally, steps = Tally(), 0

    async def step(value: int) -> int:
        nonlocal steps
        steps += 1
        return value + 1

    rig = rigs.load(f"{library}_workflow")
    async with rig.workflows(trial, step, tally, **options) as (start, results):
        figure = await rate(start, tally, trial.size)
        expected = [run_id + 3 for run_id in range(trial.size)]
        check("every result is right", sorted(await results()) == expected, True)
    check("steps run", steps, 3 * trial.size)
    return figure


workflow = Workload("workflow", "3 stored steps, 16 starters", RATE, 2_000, 100, postgres=True)
workflow.row("ferrite", per_second, library="ferrite", target=3)
workflow.peer("absurd-sdk", per_second, library="absurd")
workflow.peer("DBOS", per_second, library="dbos")
