"""Who may use the dashboard, and that a browser's request is its user's own."""

import hmac
import inspect
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from fastapi import HTTPException, Request, Response

from ferrite.web.forms import read_form

Authorize = Callable[[Request], bool | Awaitable[bool]]

SESSION_COOKIE, CSRF_COOKIE = "ferrite_session", "ferrite_csrf"
SESSION_SECONDS = 12 * 3600


class Access:
    def __init__(self, token: str | None, authorize: Authorize | None) -> None:
        if token is None and authorize is None:
            raise ValueError(
                "The dashboard shows payloads and can discard messages, so it needs token= or "
                "authorize=. Make a token with: openssl rand -hex 24"
            )
        # Nothing limits guesses, so the token itself must be beyond guessing.
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
            raise ValueError(
                "The dashboard's token must be 16 or more ASCII characters, with no spaces. "
                "Make one with: openssl rand -hex 24"
            )
        self._token = token
        self._authorize = authorize
        self.has_token = token is not None

    def is_token(self, given: str) -> bool:
        return self._token is not None and _same(given, self._token)

    def new_session(self) -> str:
        return self._session(str(int(time.time()) + SESSION_SECONDS))

    def _session(self, ends: str) -> str:
        # Signed with the token, so every replica knows it, and a new token ends all sessions.
        assert self._token is not None
        return f"{ends}.{hmac.new(self._token.encode(), _bytes(ends), 'sha256').hexdigest()}"

    def signed_in(self, request: Request) -> bool:
        cookie = request.cookies.get(SESSION_COOKIE, "")
        ends = cookie.partition(".")[0]
        return self.has_token and _same(cookie, self._session(ends)) and time.time() < int(ends)

    async def admit(self, request: Request) -> None:
        """Raise unless the request may go on. It reads no body of a stranger's."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(given.strip()):
            return  # No browser adds this by itself, so the request is not forged.
        if not (self.signed_in(request) or await self._authorized(request)):
            if self.has_token:
                text = "Send the token in the header `Authorization: Bearer TOKEN`."
                raise HTTPException(401, text, {"WWW-Authenticate": "Bearer"})
            raise HTTPException(403, "You may not do this.")
        if request.method not in ("GET", "HEAD"):
            await refuse_forgery(request)

    async def _authorized(self, request: Request) -> bool:
        answer = self._authorize is not None and self._authorize(request)
        return bool(await answer if inspect.isawaitable(answer) else answer)


async def refuse_forgery(request: Request) -> None:
    """A change must come from these pages: as the browser tells it, and by a form's own token."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        own = site == "same-origin"
    else:
        own = "origin" not in headers or headers["origin"].partition("://")[2] == headers["host"]
    if not own:
        raise HTTPException(403, "This request came from another site, and changed nothing.")
    if is_json(request):
        return  # No form can send this type.
    expected = request.cookies.get(CSRF_COOKIE)
    if not expected or not _same((await read_form(request)).get("csrf", ""), expected):
        raise HTTPException(403, "This form is out of date. Reload the page and try again.")


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip() == "application/json"


def csrf_token(request: Request) -> str:
    known = request.cookies.get(CSRF_COOKIE, "")
    return known if re.fullmatch("[0-9a-f]{32}", known) else secrets.token_hex(16)


def prefix(request: Request) -> str:
    """Where the app is mounted, ready to have a path added."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def set_cookie(
    request: Request, response: Response, name: str, value: str, max_age: int | None = None
) -> None:
    path, secure = prefix(request) or "/", request.url.scheme == "https"
    response.set_cookie(name, value, max_age, path=path, secure=secure, httponly=True)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
