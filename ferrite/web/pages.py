"""The pages, and their forms. A form's answer is a redirect, so reloading repeats nothing."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from ferrite._phrases import counted
from ferrite.admin import Admin
from ferrite.catalog import graph, manifest
from ferrite.contracts.runs import RunStatus
from ferrite.web import api
from ferrite.web.access import set_cookie
from ferrite.web.drawing import draw
from ferrite.web.forms import parsed
from ferrite.web.rendering import link, render
from ferrite.web.timeline import timeline
from ferrite.wiring.host import Host

_NOTICE_COOKIE = "ferrite_notice"


def _done(request: Request, notice: str, path: str, **query: object) -> Response:
    response = RedirectResponse(link(request, path, **query), 303)
    set_cookie(request, response, _NOTICE_COOKIE, notice, 10)
    return response


def add_routes(router: APIRouter, admin: Admin, host: Host) -> None:
    Decorator = Callable[[str], Callable[[Any], Any]]
    get: Decorator = partial(router.get, include_in_schema=False)
    post: Decorator = partial(router.post, include_in_schema=False)

    def page(request: Request, name: str, /, **values: object) -> Response:
        notice = request.cookies.get(_NOTICE_COOKIE)
        response = render(request, f"{name}.html", now=admin.now(), notice=notice, **values)
        if notice:
            set_cookie(request, response, _NOTICE_COOKIE, "", 0)
        return response

    @get("/")
    async def queues(request: Request) -> Response:
        return page(request, "queues", status=await admin.status())

    @post("/queues/{action}")
    async def pause(request: Request, action: Literal["pause", "resume"]) -> Response:
        name = (await parsed(request, api.ByName)).name
        await (admin.queues.pause if action == "pause" else admin.queues.resume)(name)
        return _done(request, f"{action.title()}d the queue.", "/")

    @get("/hosts")
    async def hosts(request: Request) -> Response:
        subscriptions = await admin.subscriptions.list()
        return page(request, "hosts", hosts=await admin.hosts(), subscriptions=subscriptions)

    @post("/subscriptions/retire")
    async def retire(request: Request) -> Response:
        count = await admin.subscriptions.retire((await parsed(request, api.ByAddress)).address)
        return _done(request, f"Retired, leaving {counted(count, 'dead letter')}.", "/hosts")

    @get("/dead-letters")
    async def causes(request: Request) -> Response:
        return page(request, "causes", causes=await admin.dead_letters.causes())

    @get("/dead-letters/list")
    async def letters(request: Request, query: Annotated[api.LetterQuery, Query()]) -> Response:
        where = query.where()
        found = await admin.dead_letters.list(after=query.after, limit=query.limit, **where)
        return page(request, "letters", page=found, where=where)

    @get("/dead-letters/show")
    async def letter(request: Request, id: str) -> Response:
        return page(request, "letter", letter=await admin.dead_letters.show(id))

    @post("/dead-letters/{action}")
    async def mend(request: Request, action: Literal["replay", "discard"]) -> Response:
        count = await (await parsed(request, api.Selection)).mend(admin, replay=action == "replay")
        notice = f"{action.title()}ed {counted(count, 'dead letter')}."
        return _done(request, notice, "/dead-letters")

    @get("/scheduled")
    async def scheduled(request: Request, after: str | None = None) -> Response:
        return page(request, "scheduled", page=await admin.scheduled.list(after=after))

    @post("/scheduled/cancel")
    async def cancel(request: Request) -> Response:
        await admin.scheduled.cancel((await parsed(request, api.ById)).id)
        return _done(request, "Cancelled the message.", "/scheduled")

    @get("/sagas")
    async def sagas(
        request: Request, name: str | None = None, status: str | None = None, after: str = ""
    ) -> Response:
        found = await admin.sagas.list(name=name, status=status, after=after)
        query = {"name": name, "status": status}
        return page(request, "sagas", page=found, names=admin.sagas.names(), query=query)

    @get("/sagas/show")
    async def saga(request: Request, name: str, id: str) -> Response:
        return page(request, "saga", saga=await admin.sagas.show(name, id))

    @get("/runs")
    async def runs(request: Request, status: str | None = None, after: str = "") -> Response:
        found, query = await admin.runs.list(status=status, after=after), {"status": status}
        return page(request, "runs", page=found, query=query, statuses=get_args(RunStatus))

    @get("/runs/show")
    async def run(request: Request, id: str, skip: Annotated[int, Query(ge=0)] = 0) -> Response:
        found = await admin.runs.show(id)
        return page(request, "run", run=found, bars=timeline(found, admin.now()), skip=skip)

    @post("/runs/signal")
    async def signal(request: Request) -> Response:
        form = await parsed(request, api.Signal)
        await admin.runs.signal(form.id, form.name, form.value)
        return _done(request, "Sent the signal.", "/runs/show", id=form.id)

    @post("/runs/{action}")
    async def steer(request: Request, action: Literal["cancel", "retry"]) -> Response:
        id = (await parsed(request, api.ById)).id
        await (admin.runs.cancel(id) if action == "cancel" else admin.runs.retry(id))
        return _done(request, f"Asked the run to {action}.", "/runs/show", id=id)

    @get("/graph")
    async def message_graph(request: Request) -> Response:
        return page(request, "graph", drawings=draw(graph(manifest(host))))
