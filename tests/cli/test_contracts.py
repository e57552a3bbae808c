import json
import socket
import subprocess
import sys

import pytest

from ferrite.cli.output import printable


def test_help_loads_nothing_heavy(ferrite):
    command = [sys.executable, "-X", "importtime", "-m", "ferrite", "--help"]
    done = subprocess.run(command, env=ferrite.env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and "dead-letters" in done.stdout
    assert loaded & {"asyncio", "anyio", "pydantic", "rich", "tenacity"} == set()


def test_check_and_describe_need_no_server(ferrite):
    assert ferrite("check").startswith("The wiring is sound")
    described = ferrite("describe")
    assert "charge.v1 (command, Charge)\n  handler charge (" in described
    assert "    queue       mail, durable\n" in described
    assert list(ferrite.folder.iterdir()) == []


def test_check_lists_every_problem(ferrite):
    assert ferrite("check", "tests.cli.shop:miswired", code=1).startswith("2 wiring problems.")
    found = ferrite.json("check", "tests.cli.shop:miswired", code=1)
    assert "unknown queue" in found["problems"][0]["what"]


def test_manifest_diff_graph_and_asyncapi(ferrite):
    (ferrite.folder / "old.json").write_text(
        ferrite("manifest", "tests.cli.shop:noisy", "--name", "shop")
    )
    assert ferrite("diff", "old.json", "old.json") == "No changes.\n"
    said = ferrite("diff", "old.json", "tests.cli.shop:changed", code=1)
    assert "BREAKING  charged.v1: stored deliveries to mail would wait" in said
    drawn = ferrite("graph", "old.json", "tests.cli.shop:changed", "--mermaid")
    assert drawn.count("subgraph") == 2
    assert "charge.v1" in json.loads(ferrite("asyncapi"))["components"]["messages"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("check shop", "Write module:attribute"),
        ("check postgresql://me:hunter2@db/shop", "A URL is not an application"),
        ("run nowhere:host", "No module named 'nowhere'"),
        ("check json:host", "has no attribute 'host'"),
        ("check json:loads", "json:loads is a function"),
        ("check crashing:host", "ZeroDivisionError: division by zero (crashing.py:1)"),
        ("status tests.cli.shop:changed", "has no message store"),
        ("diff gone.json gone.json", "gone.json: No such file"),
        ("graph crashing.py", "crashing.py is not a manifest"),
        ("dead-letters list --limit 0", "`ferrite dead-letters list --help`"),
        ("dead-letters discard", "Say what to discard"),
        ("dead-letters discard 1 --all", "Say what to discard"),
        ("run --queue post", "post"),
        ("dashboard", "FERRITE_TOKEN"),
        ("db sql --from 99", "Versions go from 0 to"),
    ],
)
def test_bad_input_gives_one_line(ferrite, words, cause):
    (ferrite.folder / "crashing.py").write_text("1 / 0")
    assert cause in ferrite.refuses(*words.split())


def test_no_application(ferrite):
    del ferrite.env["FERRITE_APP"]
    assert "FERRITE_APP" in ferrite.refuses("status")


@pytest.mark.parametrize("words", ["status", "run", "db verify", "dashboard"])
def test_an_unreachable_server_gives_one_line_without_the_password(ferrite, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        ferrite.env["SHOP_DATABASE"] = f"postgresql://me:hunter2@127.0.0.1:{port}/shop"
        ferrite.env["FERRITE_TOKEN"] = "x" * 16
        line = ferrite.refuses(*words.split(), code=3)
    assert str(port) in line and "hunter2" not in line


def test_printable_keeps_text_and_spells_out_controls():
    assert (
        printable("naïve 注文 \x1b\x7f\x9b\u202e\ud800\n")
        == r"naïve 注文 \x1b\x7f\x9b\u202e\ud800\n"
    )
    assert printable("a\r\nb", lines=True) == "a\\r\nb"
