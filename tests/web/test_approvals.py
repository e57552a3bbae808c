import httpx

from tests.admin.refunds import Returned
from tests.web.conftest import RUN


async def asked(host, mailbox):
    await host.bus.run(RUN).signal(Returned("good"))
    await host.bus.wait_until_settled()
    return mailbox[0]


async def test_a_token_is_redeemed_once_by_anyone_and_only_by_post(host, mailbox, stranger):
    token, path = await asked(host, mailbox), "/api/approvals/redeem"
    history = await host.bus.run(RUN).history()
    vote = {"token": token, "approved": False}
    assert (await stranger.get("/approve", params=vote)).status_code == 200
    assert (await stranger.get(path, params=vote)).status_code == 405
    assert (await stranger.post(path, json={"token": token + "x"})).status_code == 403
    assert (await stranger.post(path, json={"token": token, "aproved": False})).status_code == 422
    assert (await stranger.post(path, json={"token": "x" * 2**20})).status_code == 413
    assert await host.bus.run(RUN).history() == history

    assert (await stranger.post(path, json=vote)).json()["approver"] == "ann"
    assert (await stranger.post(path, json=vote)).status_code == 403
    assert await host.bus.run(RUN).result(timeout=20) is False


async def test_a_stranger_learns_nothing_of_the_store(host, mailbox, stranger):
    token = await asked(host, mailbox)
    await host.stop()
    answer = await stranger.post("/api/approvals/redeem", json={"token": token})
    assert answer.status_code == 503
    assert answer.json() == {"detail": "This cannot be done now. Try again later."}


async def test_a_token_stays_out_of_the_servers_access_log(host, mailbox, url, caplog):
    token = await asked(host, mailbox)
    caplog.set_level("INFO", "uvicorn.access")
    async with httpx.AsyncClient(trust_env=False) as client:
        assert (await client.get(f"{url}/approve?token={token}")).status_code == 200
    [line] = [each.getMessage() for each in caplog.records if each.name == "uvicorn.access"]
    assert "/approve" in line and token not in line
