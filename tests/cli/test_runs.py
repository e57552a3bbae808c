from .shop import Fulfil


async def test_signalling_retrying_and_cancelling(ferrite):
    async with ferrite.producer() as bus:
        for id in "order:1", "order:2":
            await bus.start(Fulfil(), id=id)
    ferrite("run", "--until-settled")
    assert ferrite("runs", "list", "--status", "waiting").count("signal packed (packed.v1)") == 2
    ferrite.refuses("runs", "show", "order:3", code=4)
    assert "tracking" in ferrite.refuses("runs", "signal", "order:1", "packed.v1", "{}")
    ferrite("runs", "signal", "order:1", "packed.v1", '{"tracking": "T1"}')
    ferrite("runs", "cancel", "tests.cli.shop:builder", "order:2", "--reason", "fraud")
    (ferrite.folder / "broken").touch()
    ferrite("run", "--until-settled", code=1)
    assert "OSError: no van" in ferrite("runs", "show", "order:1")
    (ferrite.folder / "broken").unlink()
    ferrite("runs", "retry", "order:1")
    ferrite("run", "--until-settled")
    assert ferrite.json("runs", "show", "order:1")["result"] == "T1"
    assert [run["status"] for run in ferrite.json("runs", "list")["items"]] == [
        "completed",
        "cancelled",
    ]
