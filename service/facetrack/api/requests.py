"""What several routes do alike in reading a request and answering it."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ValidationError

from facetrack.api.bodies import read_body
from facetrack.api.context import context_of
from facetrack.errors import Refusal, TooLarge
from facetrack.protocol import SessionOptions, explain
from facetrack.settings import Settings

_Model = TypeVar("_Model", bound=BaseModel)

BINARY = {"schema": {"type": "string", "format": "binary"}}
EVENT_STREAM = "text/event-stream"
KEEP_ALIVE_S = 15.0
NO_STORE = {"Cache-Control": "no-store"}


def described_body(content: dict[str, Any], required: bool) -> dict[str, Any]:
    """Bodies are read by hand, to limit their size, so OpenAPI must be told of them."""
    return {"requestBody": {"content": content, "required": required}}


async def read_json(request: Request, model: type[_Model], limit: int) -> _Model:
    """Whatever the Content-Type, since `curl -d` calls it a form."""
    context = context_of(request)
    with context.budget.share() as share:
        body = await read_body(request, limit, share, context.settings)
    if isinstance(body, int):
        raise TooLarge(f"options are {body:,} bytes; the limit is {limit:,}")
    try:
        return model.model_validate_json(body.decode("utf-8-sig", "replace").strip() or "{}")
    except ValidationError as error:
        raise Refusal(explain(error)) from None


def within_limits(options: SessionOptions, settings: Settings) -> SessionOptions:
    max_faces = options.max_faces or settings.max_faces
    if max_faces > settings.max_faces:
        raise Refusal(f"max_faces is {max_faces}; the limit is {settings.max_faces}")
    return options.model_copy(update={"max_faces": max_faces})


def event_stream(messages: AsyncIterator[str]) -> Response:
    return StreamingResponse(messages, 200, NO_STORE | {"X-Accel-Buffering": "no"}, EVENT_STREAM)
