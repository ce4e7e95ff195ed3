"""GET /events: a page of the log, or the log as it grows."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from facetrack.api.access import opens, require_key
from facetrack.api.context import Context, context_of
from facetrack.errors import NotAuthorised, NotFound, Trimmed, Unavailable
from facetrack.protocol import EventPage, Problem

router = APIRouter(tags=["events"])

_EVENT_STREAM = "text/event-stream"
_CURSOR = "^[0-9]{0,16}$"
_KEEP_ALIVE_S = 15.0
_RETRY_S = 0.5


async def _authorise(request: Request, context: Context, session: str | None) -> None:
    if not session:
        return require_key(request, context.settings)
    if not opens(request, session, context.settings):
        try:  # the id of a session from release 0.1.0 says nothing of its token
            await context.open(request, session)
        except NotFound:
            raise NotAuthorised("the key or token is wrong") from None


async def _follow(
    context: Context, after: int | None, session: str | None, camera: str | None
) -> AsyncIterator[str]:
    loop, feed = asyncio.get_running_loop(), context.sessions.watch.feed
    yield ": following\n\n"
    spoke_at = loop.time()
    while not context.stopping.done():
        try:
            events, after = await feed.next_page(after, _KEEP_ALIVE_S, session, camera)
        except Trimmed as gap:
            yield f"event: trimmed\ndata: {Problem(detail=str(gap)).model_dump_json()}\n\n"
            return
        except Unavailable:
            events = []
            await asyncio.sleep(_RETRY_S)
        text = "".join(f"id: {each.cursor}\ndata: {each.model_dump_json()}\n\n" for each in events)
        if text or loop.time() - spoke_at >= _KEEP_ALIVE_S:
            # The id moves a quiet follower's cursor on, so that trimming does not overtake it.
            yield text or (f"id: {after}\n\n" if after else ":\n\n")
            spoke_at = loop.time()


@router.get(
    "/events",
    response_model=EventPage,
    responses={
        200: {"content": {_EVENT_STREAM: {}}},
        **{status: {"model": Problem} for status in (401, 403, 410, 422, 503)},
    },
)
async def read_events(
    request: Request,
    after: Annotated[str, Query(pattern=_CURSOR)] = "",
    session: Annotated[str, Query(pattern="^([0-9a-f]{32})?$")] = "",
    camera: Annotated[str, Query(pattern="^[A-Za-z0-9_-]{0,64}$")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    last_event_id: Annotated[str, Header(pattern=_CURSOR)] = "",
) -> Response:
    """Events, oldest first. Pass `next_cursor` as `after` to read on.

    With `Accept: text/event-stream` it follows the log. 410 means that the cursor is too old.
    """
    context, wanted = context_of(request), (session or None, camera or None)
    await _authorise(request, context, session)
    position = int(cursor) if (cursor := last_event_id or after) else None
    follows = _EVENT_STREAM in request.headers.get("accept", "")
    page = await context.sessions.watch.feed.log.read(position, 1 if follows else limit, *wanted)
    headers = {"Cache-Control": "no-store"}
    if follows:
        headers["X-Accel-Buffering"] = "no"
        return StreamingResponse(_follow(context, position, *wanted), 200, headers, _EVENT_STREAM)
    body = EventPage(events=page.events, next_cursor=str(page.position)).model_dump_json()
    return Response(body, 200, headers, "application/json")
