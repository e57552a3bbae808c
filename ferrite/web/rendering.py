"""Templates, what they can call, and the headers that keep their text inert."""

import base64
import hashlib
import json
from datetime import datetime
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ferrite._phrases import duration
from ferrite.web.access import CSRF_COOKIE, SESSION_COOKIE, csrf_token, prefix, set_cookie
from ferrite.web.plots import plot

# In each page, so that signing in needs no open route for files.
_STYLE = files("ferrite.web").joinpath("style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

HEADERS = {
    # The pages have no script, so none may run.
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
    "img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _relative(instant: datetime, now: datetime) -> str:
    ahead = (instant - now).total_seconds()
    if abs(ahead) < 1:
        return "now"
    return f"in {duration(ahead)}" if ahead > 0 else f"{duration(-ahead)} ago"


def _json(value: Any, indent: int | None = 2) -> str:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    most = 50_000 if indent else 300
    return text if len(text) <= most else f"{text[:most]}… and {len(text) - most:,} more characters"


_templates = Environment(
    loader=PackageLoader("ferrite.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(style=Markup(_STYLE), plot=plot)
_templates.filters.update(
    number="{:,}".format,
    duration=duration,
    relative=_relative,
    json=_json,
    phrase=lambda status: HTTPStatus(status).phrase,
)


def link(request: Request, path: str, /, **query: object) -> str:
    """A URL in this app. Ids go in the query, where a slash or a dot is only text."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{prefix(request)}{path}{'?' * bool(given)}{given}"


def render(request: Request, template: str, code: int = 200, /, **values: object) -> Response:
    csrf = csrf_token(request)
    text = _templates.get_template(template).render(
        url=lambda path, /, **query: link(request, path, **query),
        csrf=csrf,
        code=code,
        signed_in=SESSION_COOKIE in request.cookies,
        **values,
    )
    response = HTMLResponse(text.encode(errors="backslashreplace"), code)
    set_cookie(request, response, CSRF_COOKIE, csrf)
    return response
