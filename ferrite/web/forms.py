"""Reading a request's body."""

from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.types import Message

M = TypeVar("M", bound=BaseModel)

_MOST_BYTES = 2**20


def bounded(request: Request) -> Request:
    """The same request, with a body that cannot fill the memory."""
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > _MOST_BYTES:
            raise HTTPException(413, "The request's body is over 1 MiB.")
        return message

    return Request(request.scope, receive)


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))


async def parsed(request: Request, model: type[M]) -> M:
    fields = await read_form(request)
    fields.pop("csrf", None)
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
