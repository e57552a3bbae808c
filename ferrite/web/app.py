"""Putting the app together: which routes are open, and what an error looks like."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from ferrite.admin import Admin
from ferrite.contracts.errors import (
    FerriteError,
    HostStateError,
    NotFoundError,
    StoreError,
    WiringError,
)
from ferrite.dispatch.outcomes import log
from ferrite.features.workflows.errors import InvalidTokenError
from ferrite.web import api, approving, metrics, pages, signing_in
from ferrite.web.access import Access, Authorize, prefix
from ferrite.web.forms import bounded
from ferrite.web.rendering import HEADERS, render
from ferrite.wiring.host import Host

_STATUSES = {
    InvalidTokenError: 403,
    NotFoundError: 404,
    ValueError: 400,
    StoreError: 503,
    HostStateError: 503,
    FerriteError: 409,
}


def dashboard(
    host: Host, *, token: str | None = None, authorize: Authorize | None = None
) -> FastAPI:
    """An app to mount beside a running `host`, or to serve alone, when it only looks.

    A request is let in if it has the `token`, or if `authorize(request)` is true.
    """
    access, admin = Access(token, authorize), Admin(host)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:  # Not run for a mounted app.
        async with admin.connected():
            yield

    # FastAPI's own documentation routes are open to all, and load scripts from a CDN.
    app = FastAPI(title="Ferrite", version="1", openapi_url=None, lifespan=lifespan)
    guarded, anyone = _router(access.admit), _router(None)
    check: asyncio.Task[bool] | None = None

    @anyone.get("/healthz", response_class=PlainTextResponse, responses={503: {}})
    async def healthz() -> Response:
        """Up or down, with no detail."""
        # Anyone may ask, so those who ask together share one check and one connection.
        nonlocal check
        if check is None or check.done():
            check = asyncio.create_task(admin.healthy())
        up = await asyncio.shield(check)
        return PlainTextResponse("up" if up else "down", 200 if up else 503)

    @guarded.get("/api/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> dict[str, Any]:
        return app.openapi() | {"servers": [{"url": prefix(request) or "/"}]}

    api.add_routes(guarded, admin)
    approving.add_routes(anyone, admin)
    metrics.add_routes(guarded, admin)
    pages.add_routes(guarded, admin, host)
    signing_in.add_routes(anyone, guarded, access)
    app.include_router(anyone)
    app.include_router(guarded, dependencies=[api.BEARER])
    for kind in (HTTPException, RequestValidationError, *_STATUSES):
        app.add_exception_handler(kind, _explain)
    return app


def _router(admit: Callable[[Request], Awaitable[None]] | None) -> APIRouter:
    # Not a dependency, which FastAPI would run only after it had read and parsed the body.
    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def checked(request: Request) -> Response:
                request = bounded(request)
                if admit is not None:
                    await admit(request)
                try:
                    response = await handle(request)
                except (StoreError, HostStateError, WiringError) as error:
                    if admit is not None:
                        raise
                    # Its text names servers and settings, which are not for strangers.
                    log.warning("%s failed: %s", self.path, error)
                    raise HTTPException(503, "This cannot be done now. Try again later.") from None
                response.headers.update(HEADERS)
                return response

            return checked

    return APIRouter(route_class=Route, generate_unique_id_function=lambda route: route.name)


async def _explain(request: Request, error: Exception) -> Response:
    """One line that names the cause: as a page for a browser, and as JSON for anything else."""
    headers = dict(HEADERS)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
        headers.update(error.headers or {})
    elif isinstance(error, RequestValidationError):
        # Without the input, which may be a secret.
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        status, text = 422, "; ".join(faults)
    else:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        text = str(error)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": text}, status, headers)
    if headers.get("WWW-Authenticate") == "Bearer":
        response = signing_in.form(request)
    else:
        response = render(request, "error.html", status, text=text)
    response.headers.update(headers)
    return response
