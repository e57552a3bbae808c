"""The short form of the chaos run, and proof that it notices a missing protection."""

import pytest

from .chaos import chaos, plan
from .cluster import FAULTS


async def test_every_promise_holds_under_faults(postgres, postgres_url, rabbitmq):
    faults = {"worker": ["kill", "pause"], "database": ["cut", "crash"], "broker": ["cut", "crash"]}
    report = await chaos(postgres, postgres_url, rabbitmq, seed=1, messages=1000, faults=faults)
    assert report.failures == {}
    assert report.figures["effects"] > report.figures["messages"] > 1000


@pytest.mark.parametrize(
    ("broken", "faults", "failure"),
    [
        ("fencing", {"worker": ["pause"]}, "repeated"),
        ("inbox", {}, "repeated"),
        ("confirms", {"broker": ["cut"]}, "lost"),
        ("keys", {}, "disordered"),
        ("leases", {}, "two leaders"),
    ],
)
async def test_it_fails_without(postgres, postgres_url, rabbitmq, broken, faults, failure):
    options = {"seed": 1, "messages": 500, "faults": faults, "broken": broken}
    if failure == "lost":
        options["patience"] = 5  # Nothing ends the wait for what is lost.
    if failure == "disordered":
        # In this load, message 679 waits 100 ms for a retry, and its key's next follows in 2 ms.
        options["messages"] = 1100
    assert failure in (await chaos(postgres, postgres_url, rabbitmq, **options)).failures


def test_a_seed_decides_the_faults_and_all_of_them_come_up():
    def faults(seed):
        rounds = plan(seed, 20_000, FAULTS)
        return [(target, each[target][0]) for each in rounds for target in each]

    assert faults(1) == faults(1) != faults(2)
    assert set(faults(1)) == {(target, name) for target in FAULTS for name in FAULTS[target]}
