import inspect
import re

import pytest
from fastapi import HTTPException

from ferrite.web import access, api, dashboard, metrics, pages
from tests.web.conftest import BEARER, PREFIX, TOKEN, client_of, mounted

HTML = {"Accept": "text/html"}


async def sign_in(client, token=TOKEN, **more):
    await client.get("/", headers=HTML)
    fields = {"csrf": client.cookies[access.CSRF_COOKIE], "token": token, **more}
    return await client.post("/sign-in", data=fields)


@pytest.mark.parametrize("token", [None, "", "short", "with spaces in the middle"])
async def test_it_does_not_start_without_a_good_token(host, token):
    with pytest.raises(ValueError, match="openssl rand"):
        dashboard(host, token=token)


async def test_every_route_but_the_open_ones_refuses_a_stranger(host, stranger):
    source = "".join(map(inspect.getsource, (api, metrics, pages)))
    routes = re.findall(r'@(?:router\.)?(get|post)\("([^"]+)"', source)
    assert len(routes) >= 30
    for method, path in [*routes, ("get", "/api/openapi.json")]:
        for headers in {}, {"Authorization": "Bearer wrong"}, HTML:
            answer = await stranger.request(method, path, headers=headers, content=b"{")
            assert answer.status_code == 401, path
    assert (await stranger.get("/docs")).status_code == 404
    assert len(await host.dead_letters.list()) == 2


async def test_healthz_is_open_and_tells_only_up_or_down(host, stranger):
    answer = await stranger.get("/healthz")
    assert (answer.status_code, answer.text) == (200, "up")
    await host.stop()
    answer = await stranger.get("/healthz")
    assert (answer.status_code, answer.text) == (503, "down")


async def test_a_session_holds_no_token_and_ends(host, stranger, monkeypatch):
    assert (await sign_in(stranger, "wröng")).status_code == 401
    cookie = (await sign_in(stranger)).headers["set-cookie"]
    assert "HttpOnly" in cookie and f"Path={PREFIX}" in cookie and TOKEN not in cookie
    assert (await stranger.get("/")).status_code == 200

    async with client_of(mounted(host, token=TOKEN + "2"), cookies=stranger.cookies) as rotated:
        assert (await rotated.get("/")).status_code == 401
    monkeypatch.setattr(access, "SESSION_SECONDS", -1)
    await sign_in(stranger)
    assert (await stranger.get("/")).status_code == 401


@pytest.mark.parametrize(
    "back", ["//other.test", "/\\other.test", "/\t/other.test", "http://other.test"]
)
async def test_signing_in_leads_to_no_other_site(host, back):
    async with client_of(dashboard(host, token=TOKEN), "") as client:
        location = (await sign_in(client, back=back)).headers["location"]
    assert re.match(r"/[^/\\\s]", location)


@pytest.mark.parametrize("by", ["session", "callback"])
async def test_a_change_must_come_from_the_pages(host, by):
    rules = {"token": TOKEN} if by == "session" else {"authorize": lambda request: True}
    async with client_of(mounted(host, **rules)) as client:
        await sign_in(client)
        form = {"csrf": client.cookies[access.CSRF_COOKIE], "all": "true"}
        page, json = "/dead-letters/discard", "/api/dead-letters/discard"
        refused = [
            await client.post(page, data={"all": "true"}),
            await client.post(page, data=form | {"csrf": "0" * 32}),
            await client.post(page, data=form, headers={"Sec-Fetch-Site": "same-site"}),
            await client.post(page, data=form, headers={"Origin": "http://other.test"}),
            await client.post(json, content='{"all": true}'),
            await client.post(json, json={"all": True}, headers={"Origin": "null"}),
        ]
        assert [each.status_code for each in refused] == [403] * 6
        assert (await client.get(page, params=form)).status_code == 405
        assert len(await host.dead_letters.list()) == 2
        answer = await client.post(page, data=form, headers={"Origin": "http://app.test"})
    assert answer.headers["location"] == f"{PREFIX}/dead-letters"
    assert await host.dead_letters.list() == []


async def test_a_callback_decides_each_request(host):
    async def authorize(request):
        if "user" not in request.headers:
            raise HTTPException(303, headers={"Location": "/login"})
        return request.headers["user"] == "ann" and request.method == "GET"

    async with client_of(mounted(host, token=TOKEN, authorize=authorize)) as client:
        assert (await client.get("/", headers=HTML)).headers["location"] == "/login"
        assert (await client.get("/metrics", headers=BEARER)).status_code == 200
        assert (await client.get("/", headers={"user": "ann"})).status_code == 200
    async with client_of(mounted(host, authorize=authorize), headers={"user": "ann"}) as client:
        assert (await client.post("/api/queues/pause", json={"name": "x"})).status_code == 403
        assert (await client.get("/", headers={"user": "bob"})).status_code == 403
