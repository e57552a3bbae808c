import asyncio

import pytest

pytest_plugins = ["tests.servers.fixtures"]


@pytest.fixture(autouse=True)
async def no_task_left_behind():
    """Set up before a test's other fixtures, and so checked after they have ended."""
    yield
    left = asyncio.all_tasks() - {asyncio.current_task()}
    if left:
        # A task that was just cancelled, or closes an async generator, needs a moment to end.
        _, left = await asyncio.wait(left, timeout=0.1)
    assert not left, f"The test left tasks behind: {left}"
