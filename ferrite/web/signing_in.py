"""Trading the token for a browser's session."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ferrite.web.access import (
    SESSION_COOKIE,
    SESSION_SECONDS,
    Access,
    prefix,
    refuse_forgery,
    set_cookie,
)
from ferrite.web.forms import read_form
from ferrite.web.rendering import render


def form(request: Request, wrong: bool = False) -> Response:
    """Shown in place of any page, and leading back to it."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    back = f"{path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
    return render(request, "sign_in.html", 401, back=back, wrong=wrong)


def add_routes(anyone: APIRouter, guarded: APIRouter, access: Access) -> None:
    if not access.has_token:
        return

    @anyone.post("/sign-in", include_in_schema=False)
    async def sign_in(request: Request) -> Response:
        await refuse_forgery(request)
        fields = await read_form(request)
        if not access.is_token(fields.get("token", "").strip()):
            return form(request, wrong=True)
        # Two slashes would lead to another site.
        back = fields.get("back", "").lstrip("/\\")
        response = RedirectResponse(f"{prefix(request)}/{back}", 303)
        set_cookie(request, response, SESSION_COOKIE, access.new_session(), SESSION_SECONDS)
        return response

    @guarded.post("/sign-out", include_in_schema=False)
    async def sign_out(request: Request) -> Response:
        response = RedirectResponse(f"{prefix(request)}/", 303)
        set_cookie(request, response, SESSION_COOKIE, "", 0)
        return response
