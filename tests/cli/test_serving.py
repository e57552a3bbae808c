import re
import signal
import socket

import httpx
import pytest

from .shop import Charge, Linger, Render


def wait_for(stream, pattern):
    for line in stream:
        if found := re.search(pattern, line):
            return found
    pytest.fail(f"The process ended without saying {pattern!r}.")


async def test_sigterm_lets_running_work_finish_and_health_follows(ferrite):
    async with ferrite.producer() as bus:
        await bus.send(Linger())
    with ferrite.started("run", "--health-port", "0") as worker:
        url = f"http://127.0.0.1:{wait_for(worker.stderr, r'port ([0-9]+)')[1]}/healthz"
        wait_for(worker.stderr, "Started")
        wait_for(worker.stdout, "lingering")
        assert httpx.get(url, trust_env=False).text == "up\n"
        worker.terminate()
        wait_for(worker.stderr, "Stopping")
        assert httpx.get(url, trust_env=False).status_code == 503
        (ferrite.folder / "release").touch()
        assert worker.stdout.read() == "finished\n"
        assert worker.wait(30) == 0
    assert ferrite.json("status")["backlog"] == 0


@pytest.mark.parametrize("grace", ["0", "600"])
async def test_work_that_outlasts_the_grace_or_a_second_signal_is_handed_back(ferrite, grace):
    async with ferrite.producer() as bus:
        await bus.send(Linger())
    with ferrite.started("run", "--grace", grace) as worker:
        wait_for(worker.stderr, "Started")
        wait_for(worker.stdout, "lingering")
        worker.terminate()
        wait_for(worker.stderr, "Stopping")
        if grace != "0":
            worker.send_signal(signal.SIGINT)
        assert worker.wait(30) == 0
    (ferrite.folder / "release").touch()
    assert ferrite("run", "--until-settled") == "lingering\nfinished\n"


async def test_a_worker_takes_its_own_queues_and_capabilities(ferrite):
    async with ferrite.producer() as bus:
        await bus.send(Charge("a"))
        await bus.send(Render())
    assert ferrite("run", "--until-settled", "--queue", "default") == ""
    assert ferrite("run", "--until-settled") == "mailed 'a'\n"
    assert ferrite("run", "--until-settled", "--capability", "gpu") == "rendered\n"


def test_a_port_in_use_gives_one_line(ferrite):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in ferrite.refuses("run", "--health-port", str(taken.getsockname()[1]))


async def test_the_dashboard_serves_and_stops(ferrite):
    async with ferrite.producer() as bus:
        await bus.send(Charge("a"))
    token = ferrite.env["FERRITE_TOKEN"] = "0123456789abcdef"
    with ferrite.started("dashboard", "--port", "0") as server:
        url = wait_for(server.stderr, r"http://\S+")[0] + "api/status"
        with httpx.Client(trust_env=False) as client:
            assert client.get(url).status_code == 401
            assert (
                client.get(url, headers={"Authorization": f"Bearer {token}"}).json()["backlog"] == 1
            )
        server.terminate()
        assert server.wait(30) == 0
        assert "Traceback" not in server.stderr.read()
