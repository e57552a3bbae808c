"""The JSON API: the admin API over HTTP. A change is a POST that names its subject in the body."""

from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from ferrite.admin import Admin, views
from ferrite.dispatch.dead_letters import Where

#: Only tells OpenAPI of the token. `Access.admit` checks it.
BEARER = Depends(HTTPBearer(auto_error=False))


class Strict(BaseModel):
    # A misspelt filter must not widen what is discarded.
    model_config = ConfigDict(extra="forbid")


class Filter(Strict):
    error_type: str | None = None
    message_type: str | None = None
    destination: str | None = None
    queue: str | None = None
    message_id: str | None = None

    def where(self) -> Where:
        return cast(Where, self.model_dump(include=set(Filter.model_fields), exclude_none=True))


class LetterQuery(Filter):
    after: str | None = None
    limit: int = 50


class Selection(Filter):
    """One dead letter by its `id`, those that match a filter, or `all`."""

    id: str | None = None
    all: bool = False

    async def mend(self, admin: Admin, *, replay: bool) -> int:
        letters = admin.dead_letters
        if (self.id is not None) + bool(self.where()) + self.all != 1:
            raise ValueError("Give one of: an id, a filter, or all: true.")
        if self.id is None:
            return await (letters.replay_all if replay else letters.discard_all)(**self.where())
        await (letters.replay if replay else letters.discard)(self.id)
        return 1


class ById(Strict):
    id: str


class Cancellation(ById):
    reason: str = ""


class Signal(ById):
    #: The signal's wire name.
    name: str
    value: Any


class ByName(Strict):
    name: str


class ByAddress(Strict):
    address: str


class Count(BaseModel):
    count: int


def add_routes(router: APIRouter, admin: Admin) -> None:
    @router.get("/api/status")
    async def status() -> views.Status:
        return await admin.status()

    @router.get("/api/queues")
    async def list_queues() -> list[views.QueueInfo]:
        return await admin.queues.list()

    @router.post("/api/queues/pause", status_code=204)
    async def pause_queue(body: ByName) -> None:
        await admin.queues.pause(body.name)

    @router.post("/api/queues/resume", status_code=204)
    async def resume_queue(body: ByName) -> None:
        await admin.queues.resume(body.name)

    @router.get("/api/sagas")
    async def list_sagas(
        name: str | None = None,
        status: str | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> views.Page[views.SagaInfo]:
        return await admin.sagas.list(name=name, status=status, after=after, limit=limit)

    @router.get("/api/sagas/show")
    async def show_saga(name: str, id: str) -> views.SagaInfo:
        return await admin.sagas.show(name, id)

    @router.get("/api/runs")
    async def list_runs(
        status: str | None = None, after: str | None = None, limit: int = 50
    ) -> views.Page[views.RunSummary]:
        return await admin.runs.list(status=status, after=after, limit=limit)

    @router.get("/api/runs/show")
    async def show_run(id: str) -> views.RunDetail:
        return await admin.runs.show(id)

    @router.post("/api/runs/signal", status_code=204)
    async def signal_run(body: Signal) -> None:
        await admin.runs.signal(body.id, body.name, to_json(body.value))

    @router.post("/api/runs/cancel", status_code=204)
    async def cancel_run(body: Cancellation) -> None:
        await admin.runs.cancel(body.id, body.reason)

    @router.post("/api/runs/retry", status_code=204)
    async def retry_run(body: ById) -> None:
        await admin.runs.retry(body.id)

    @router.get("/api/hosts")
    async def list_hosts() -> list[views.HostInfo]:
        return await admin.hosts()

    @router.get("/api/dead-letters")
    async def list_dead_letters(query: Annotated[LetterQuery, Query()]) -> views.Page[views.Letter]:
        return await admin.dead_letters.list(after=query.after, limit=query.limit, **query.where())

    @router.get("/api/dead-letters/causes")
    async def list_causes(limit: int = 100) -> list[views.Cause]:
        return await admin.dead_letters.causes(limit=limit)

    @router.get("/api/dead-letters/{id}")
    async def show_dead_letter(id: str) -> views.Letter:
        return await admin.dead_letters.show(id)

    @router.post("/api/dead-letters/replay")
    async def replay_dead_letters(body: Selection) -> Count:
        return Count(count=await body.mend(admin, replay=True))

    @router.post("/api/dead-letters/discard")
    async def discard_dead_letters(body: Selection) -> Count:
        return Count(count=await body.mend(admin, replay=False))

    @router.get("/api/scheduled")
    async def list_scheduled(
        after: str | None = None, limit: int = 50
    ) -> views.Page[views.ScheduledInfo]:
        return await admin.scheduled.list(after=after, limit=limit)

    @router.post("/api/scheduled/cancel", status_code=204)
    async def cancel_scheduled(body: ById) -> None:
        await admin.scheduled.cancel(body.id)

    @router.get("/api/subscriptions")
    async def list_subscriptions() -> list[views.SubscriptionInfo]:
        return await admin.subscriptions.list()

    @router.post("/api/subscriptions/retire")
    async def retire_subscription(body: ByAddress) -> Count:
        """Gives how many waiting messages became dead letters."""
        return Count(count=await admin.subscriptions.retire(body.address))
