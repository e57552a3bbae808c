"""Workflows are started directly, which is faster than through a DBOS queue."""

from contextlib import asynccontextmanager

from dbos import DBOS, SetWorkflowID


@asynccontextmanager
async def workflows(trial, step, seen):
    DBOS(config={"name": "bench", "system_database_url": trial.database_url, "log_level": "ERROR"})
    stored_step = DBOS.step()(step)

    @DBOS.workflow()
    async def count(run_id):
        value = run_id
        for _ in range(3):
            value = await stored_step(value)
        seen(run_id)
        return value

    runs = []

    async def start(run_id):
        with SetWorkflowID(f"run-{run_id}"):
            runs.append(await DBOS.start_workflow_async(count, run_id))

    async def results():
        return [await run.get_result() for run in runs]

    DBOS.launch()
    try:
        yield start, results
    finally:
        DBOS.destroy()
