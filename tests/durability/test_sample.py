"""samples/todo_web_api.py, under uvicorn as the README runs it."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx

from tests.durability.kit import until
from tests.servers.server import HOST, accepts, free_port
from tests.servers.workers import ROOT


@contextmanager
def served(folder, port):
    command = [sys.executable, "-m", "uvicorn", "samples.todo_web_api:app", "--app-dir", ROOT]
    with subprocess.Popen([*command, "--host", HOST, "--port", str(port)], cwd=folder) as server:
        try:
            yield
        finally:
            server.kill()


async def test_an_accepted_todo_outlasts_kill_9_and_a_blank_one_is_a_400(tmp_path):
    port = free_port()

    async def activity():
        return (await client.get("/activity")).json()

    async with httpx.AsyncClient(base_url=f"http://{HOST}:{port}", trust_env=False) as client:
        with served(tmp_path, port):
            await until(lambda: accepts(port))
            refused = await client.post("/todos", json={"title": " "})
            added = await client.post("/todos", json={"title": "buy milk"})
        with closing(sqlite3.connect(tmp_path / "todos.db", isolation_level=None)) as db:
            # The kill may have left a lease, which would take 30 s to lapse.
            db.execute("UPDATE ferrite_deliveries SET lease_until = 0")
        with served(tmp_path, port):
            await until(lambda: accepts(port))
            assert await until(activity) == ["added buy milk"]
    assert (refused.status_code, refused.json()) == (400, {"detail": "A todo needs a title."})
    assert (added.status_code, added.json()) == (201, 1)


def test_the_readme_shows_the_sample_as_it_is():
    code = (ROOT / "samples/todo_web_api.py").read_text().partition('"""\n\n')[2]
    assert f"```python\n{code}```" in (ROOT / "README.md").read_text()
