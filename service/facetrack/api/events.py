"""GET /events: a page of the log, or the log as it grows."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from facetrack.api.access import opens, require_key
from facetrack.api.context import Context, context_of
from facetrack.api.requests import EVENT_STREAM, KEEP_ALIVE_S, NO_STORE, event_stream
from facetrack.errors import NotAuthorised, NotFound, Refusal, Trimmed, Unavailable
from facetrack.protocol import EventPage, Problem

router = APIRouter(tags=["events"])

_CURSOR = "^[0-9]{0,16}$"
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
            events, after = await feed.next_page(after, KEEP_ALIVE_S, session, camera)
        except Trimmed as gap:
            yield f"event: trimmed\ndata: {Problem(detail=str(gap)).model_dump_json()}\n\n"
            return
        except Unavailable:
            events = []
            await asyncio.sleep(_RETRY_S)
        text = "".join(f"id: {each.cursor}\ndata: {each.model_dump_json()}\n\n" for each in events)
        if text or loop.time() - spoke_at >= KEEP_ALIVE_S:
            # The id moves a quiet follower's cursor on, so that trimming does not overtake it.
            yield text or (f"id: {after}\n\n" if after else ":\n\n")
            spoke_at = loop.time()


@router.get(
    "/events",
    response_model=EventPage,
    responses={
        200: {"content": {EVENT_STREAM: {}}},
        **{status: {"model": Problem} for status in (401, 403, 410, 422, 503)},
    },
)
async def read_events(
    request: Request,
    after: Annotated[str, Query(pattern=_CURSOR)] = "",
    session: Annotated[str, Query(pattern="^([0-9a-f]{32})?$")] = "",
    camera: Annotated[str, Query(pattern="^[A-Za-z0-9_-]{0,64}$")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    order: Literal["oldest", "newest"] = "oldest",
    before: Annotated[str, Query(pattern=_CURSOR)] = "",
    last_event_id: Annotated[str, Header(pattern=_CURSOR)] = "",
) -> Response:
    """Events, oldest first. Pass `next_cursor` as `after` to read on, or with `order=newest`
    as `before`.

    With `Accept: text/event-stream` it follows the log. 410 means that the cursor is too old.
    """
    context, wanted = context_of(request), (session or None, camera or None)
    await _authorise(request, context, session)
    log = context.sessions.watch.feed.log
    position = int(cursor) if (cursor := last_event_id or after) else None
    follows = EVENT_STREAM in request.headers.get("accept", "")
    if order == "newest" and (follows or cursor):
        raise Refusal("order=newest reads back from `before`; it cannot follow or take `after`")
    if order == "newest":
        events = await log.read_back(int(before) if before else None, limit, *wanted)
        page = EventPage(events=events, next_cursor=events[-1].cursor if events else before)
    elif before:
        raise Refusal("`before` needs order=newest")
    else:
        events, reached = await log.read(position, 1 if follows else limit, *wanted)
        if follows:
            return event_stream(_follow(context, position, *wanted))
        page = EventPage(events=events, next_cursor=str(reached))
    return Response(page.model_dump_json(), 200, NO_STORE, "application/json")
