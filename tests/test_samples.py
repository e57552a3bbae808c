"""Runs each sample as the README says to, and compares all that it prints."""

import subprocess
import sys
from pathlib import Path

import pytest

OUTPUT = {
    "checkout": [
        "shipped kettle",
        "refunded payment-2",
        "four days pass",
        "cancelled lamp",
        "refunded payment-3",
        "kettle is shipped",
        "piano is refunded",
        "lamp is cancelled",
    ],
    "quickstart": [
        "added: todo 1",
        "refused: a todo needs a title",
        "indexed: buy milk",
        "notified: todo 1",
    ],
    "mediator_basics": [
        "night-shift added 40 x bolt",
        "anonymous added 3 x nut",
        "bolts in stock: 40",
        "running low: nut",
    ],
    "events_and_cascading": [
        "[request-1] PlaceOrder, attempt 1",
        "refused: sign in to order",
        "[request-2] PlaceOrder, attempt 1",
        "placed order-kettle",
        "[request-2] OrderPlaced, attempt 1",
        "[request-2] TakePayment, attempt 1",
        "[request-2] TakePayment, attempt 2",
        "[request-2] PaymentTaken, attempt 1",
        "shipped order-kettle",
    ],
}


@pytest.mark.parametrize("name", OUTPUT)
def test_sample_prints(name):
    command = [sys.executable, "-W", "error", "-m", f"samples.{name}"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == OUTPUT[name]
