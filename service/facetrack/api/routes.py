"""The HTTP routes under /sessions."""

import asyncio
import secrets
import time
from typing import Annotated

import cv2
from fastapi import APIRouter, Query, Request, Response

from facetrack import frames, metrics
from facetrack.api.access import digest, require_key, session_id_for
from facetrack.api.bodies import read_body
from facetrack.api.context import context_of
from facetrack.api.requests import BINARY, NO_STORE, described_body, read_json, within_limits
from facetrack.errors import BadFrame, NotFound
from facetrack.events.journal import listed_summaries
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

_OPTIONS = {"schema": {"$ref": "#/components/schemas/SessionOptions"}, "example": {"fps": 15}}


def _brief(session_id: str, record: Record, ledger: bytes, sessions: Sessions) -> SessionBrief:
    return SessionBrief(
        id=session_id,
        options=record.envelope.options,
        frames=record.head.frames,
        connected=is_connected(record.head, sessions.watch.moment()),
        expires_in_s=record.expires_in_s,
        camera=record.envelope.camera,
        in_view=listed_summaries(ledger),
    )


@router.post(
    "",
    status_code=201,
    responses={413: {"model": Problem}, 429: {"model": Problem}},
    openapi_extra=described_body({"application/json": _OPTIONS}, required=False),
)
async def create_session(request: Request) -> SessionCreated:
    """Start a session for one video stream. Then connect a WebSocket to its `stream_url`."""
    context = context_of(request)
    settings = context.settings
    require_key(request, settings)
    chosen = await read_json(request, SessionOptions, settings.max_options_bytes)
    options = within_limits(chosen, settings)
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
    request: Request,
    cursor: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    connected: Annotated[bool | None, Query(description="Whether a stream is open.")] = None,
) -> SessionPage:
    """Sessions in order of id. Pass `next_cursor` as `cursor` until it is null."""
    context = context_of(request)
    require_key(request, context.settings)
    sessions = context.sessions
    ids = sorted(each for each in await sessions.watch.store.list_ids() if each > cursor)
    page: list[SessionBrief] = []
    for session_id in ids:
        if len(page) == limit:
            return SessionPage(sessions=page, next_cursor=page[-1].id)
        reading = await sessions.watch.read(session_id)
        if reading.record:
            brief = _brief(session_id, reading.record, reading.ledger, sessions)
            page += [brief] if connected in (None, brief.connected) else []
    return SessionPage(sessions=page, next_cursor=None)


@router.get("/{session_id}")
async def get_session(request: Request, session_id: str) -> SessionInfo:
    """A session's options, frame count, current faces and attention summaries."""
    context = context_of(request)
    found = await context.open(request, session_id)
    brief = _brief(session_id, found.record, found.ledger, context.sessions)
    brief.frames, (faces, summaries) = await context.sessions.inspect(
        session_id, lambda tracker: (tracker.faces(), tracker.summaries())
    )
    listed = {face.id for face in faces}
    brief.in_view = [each for each in summaries if each.face_id in listed]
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
    openapi_extra=described_body(
        {f"image/{kind}": BINARY for kind in ("jpeg", "png", "webp")}, True
    ),
)
async def post_frame(
    request: Request, session_id: str, timestamp_ms: Timestamp | None = None, tag: str | None = None
) -> Response:
    """Track one image, sent as the body: `curl --data-binary @frame.jpg`."""
    context = context_of(request)
    settings = context.settings
    found = await context.open_to_feed(request, session_id)
    frames.check_tag(tag, settings)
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
    responses={200: {"content": {"image/png": BINARY}}},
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
    return Response(png, media_type="image/png", headers=NO_STORE)
