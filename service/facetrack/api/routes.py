"""The HTTP routes under /sessions."""

import asyncio
import secrets
import time
from typing import Annotated, Any

import cv2
from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from facetrack import frames, metrics
from facetrack.api.access import digest, require_key, session_id_for
from facetrack.api.bodies import read_body
from facetrack.api.context import context_of
from facetrack.errors import BadFrame, NotFound, Refusal, TooLarge
from facetrack.logs import log
from facetrack.protocol import (
    FrameError,
    Problem,
    Result,
    SessionBrief,
    SessionCreated,
    SessionInfo,
    SessionOptions,
    SessionPage,
    Timestamp,
    explain,
)
from facetrack.sessions.manager import Sessions
from facetrack.sessions.ownership import is_connected
from facetrack.stores.contract import Record
from facetrack.stores.envelope import new_envelope

router = APIRouter(
    prefix="/sessions",
    tags=["sessions"],
    responses={status: {"model": Problem} for status in (401, 403, 404, 408, 422, 503)},
)

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_OPTIONS = {"schema": {"$ref": "#/components/schemas/SessionOptions"}, "example": {"fps": 15}}


def _body(content: dict[str, Any], required: bool) -> dict[str, Any]:
    """Bodies are read by hand, to limit their size, so OpenAPI must be told of them."""
    return {"requestBody": {"content": content, "required": required}}


def _brief(session_id: str, record: Record, sessions: Sessions) -> SessionBrief:
    return SessionBrief(
        id=session_id,
        options=record.envelope.options,
        frames=record.head.frames,
        connected=is_connected(record.head, sessions.watch.moment()),
        expires_in_s=record.expires_in_s,
    )


@router.post(
    "",
    status_code=201,
    responses={413: {"model": Problem}, 429: {"model": Problem}},
    openapi_extra=_body({"application/json": _OPTIONS}, required=False),
)
async def create_session(request: Request) -> SessionCreated:
    """Start a session for one video stream. Then connect a WebSocket to its `stream_url`."""
    context = context_of(request)
    settings = context.settings
    require_key(request, settings)
    with context.budget.share() as share:
        body = await read_body(request, settings.max_options_bytes, share, settings)
    if isinstance(body, int):
        raise TooLarge(f"options are {body:,} bytes; the limit is {settings.max_options_bytes:,}")
    try:
        options = SessionOptions.model_validate_json(
            body.decode("utf-8-sig", "replace").strip() or "{}"
        )
    except ValidationError as error:
        raise Refusal(explain(error)) from None
    max_faces = options.max_faces or settings.max_faces
    if max_faces > settings.max_faces:
        raise Refusal(f"max_faces is {max_faces}; the limit is {settings.max_faces}")
    options = options.model_copy(update={"max_faces": max_faces})

    token = secrets.token_urlsafe(32)
    session_id = session_id_for(token)
    await context.sessions.create(session_id, new_envelope(options, digest(token), time.time()))
    log("session created", session=session_id, method=options.method)
    return SessionCreated(
        id=session_id,
        token=token,
        stream_url=f"/sessions/{session_id}/stream",
        options=options,
        expires_in_s=settings.session_ttl_s,
    )


@router.get("")
async def list_sessions(
    request: Request, cursor: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> SessionPage:
    """Sessions in order of id. Pass `next_cursor` as `cursor` until it is null."""
    context = context_of(request)
    require_key(request, context.settings)
    sessions = context.sessions
    ids = sorted(each for each in await sessions.watch.store.list_ids() if each > cursor)
    records = {each: (await sessions.watch.read(each)).record for each in ids[:limit]}
    page = [_brief(each, record, sessions) for each, record in records.items() if record]
    return SessionPage(sessions=page, next_cursor=ids[limit - 1] if len(ids) > limit else None)


@router.get("/{session_id}")
async def get_session(request: Request, session_id: str) -> SessionInfo:
    """A session's options, frame count, current faces and attention summaries."""
    context = context_of(request)
    brief = _brief(session_id, (await context.open(request, session_id)).record, context.sessions)
    brief.frames, (faces, summaries) = await context.sessions.inspect(
        session_id, lambda tracker: (tracker.faces(), tracker.summaries())
    )
    return SessionInfo(**dict(brief), faces=faces, summaries=summaries)


@router.delete("/{session_id}", status_code=204)
async def delete_session(request: Request, session_id: str) -> None:
    """Close the session's stream, end its faces in the log, and erase everything learned in it."""
    context = context_of(request)
    await context.open(request, session_id)
    await context.sessions.delete(session_id)
    log("session deleted", session=session_id)


@router.post(
    "/{session_id}/frames",
    response_model=Result,
    responses={409: {"model": Problem}, 413: {"model": FrameError}, 422: {"model": FrameError}},
    openapi_extra=_body({f"image/{kind}": _BINARY for kind in ("jpeg", "png", "webp")}, True),
)
async def post_frame(
    request: Request, session_id: str, timestamp_ms: Timestamp | None = None, tag: str | None = None
) -> Response:
    """Track one image, sent as the body: `curl --data-binary @frame.jpg`."""
    context = context_of(request)
    settings = context.settings
    found = await context.open(request, session_id)
    frames.check_tag(tag, settings)
    context.sessions.refuse_if_overloaded()
    with context.budget.share() as share:
        body = await read_body(request, settings.max_image_bytes, share, settings)
        frame = frames.IncomingFrame(
            frames.too_many_bytes(body, settings) if isinstance(body, int) else body,
            timestamp_ms,
            tag,
        )
        if request.headers.get("content-type", "").startswith("multipart/"):
            advice = "the body is a multipart form; send the image's bytes alone"
            frame.image = BadFrame("bad_image", advice)
        started = time.monotonic()
        answer = await context.sessions.post(session_id, frame, found)
    metrics.count_answer(answer, started)
    return answer_response(answer)


def answer_response(answer: Result | FrameError) -> Response:
    status = 200 if isinstance(answer, Result) else 413 if answer.code == "too_large" else 422
    return Response(answer.model_dump_json(), status, media_type="application/json")


@router.get(
    "/{session_id}/faces/{face_id}/appearance.png",
    response_class=Response,
    responses={200: {"content": {"image/png": _BINARY}}},
)
async def get_appearance(request: Request, session_id: str, face_id: int) -> Response:
    """What a face's model has learned: a row for each view, with its mean and five basis images."""
    context = context_of(request)
    await context.open(request, session_id)
    _, picture = await context.sessions.inspect(
        session_id, lambda tracker: tracker.appearance(face_id)
    )
    if picture is None:
        raise NotFound("no such face, or the session's method is not collaborative")
    png = (await asyncio.to_thread(cv2.imencode, ".png", picture))[1].tobytes()
    return Response(png, media_type="image/png", headers={"Cache-Control": "no-store"})
