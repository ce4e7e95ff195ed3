"""The HTTP routes under /cameras."""

import asyncio
import base64
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from facetrack.api.access import require_key
from facetrack.api.context import Context, context_of
from facetrack.api.requests import (
    BINARY,
    EVENT_STREAM,
    KEEP_ALIVE_S,
    NO_STORE,
    described_body,
    event_stream,
    read_json,
    within_limits,
)
from facetrack.cameras.addresses import checked_url
from facetrack.cameras.records import Camera, Config
from facetrack.cameras.registry import no_such_camera
from facetrack.errors import Refusal
from facetrack.logs import log
from facetrack.protocol import (
    MAX_URL_CHARS,
    CameraInfo,
    CameraList,
    CameraPreview,
    CameraRequest,
    PeriodName,
    Problem,
    Result,
    Totals,
)
from facetrack.totals import periods
from facetrack.video.containers import redact


async def _has_key(request: Request) -> None:
    require_key(request, context_of(request).settings)


router = APIRouter(
    prefix="/cameras",
    tags=["cameras"],
    dependencies=[Depends(_has_key)],
    responses={status: {"model": Problem} for status in (401, 403, 404, 422, 503)},
)

Name = Annotated[str, Path(pattern="^[A-Za-z0-9_-]{1,64}$")]
Width = Annotated[int | None, Query(ge=16, le=16_384, description="The most pixels across.")]
_LOOK_S = 0.5
_REQUEST = {
    "schema": {"$ref": "#/components/schemas/CameraRequest"},
    "example": {"url": "rtsp://user:password@camera/stream"},
}


@router.put(
    "/{name}",
    responses={
        201: {"model": CameraInfo},
        **{status: {"model": Problem} for status in (408, 413, 429)},
    },
    openapi_extra=described_body({"application/json": _REQUEST}, required=True),
)
async def put_camera(request: Request, response: Response, name: Name) -> CameraInfo:
    """Add a camera, or replace its settings. It answers at once, whether or not the camera does."""
    context = context_of(request)
    limit = context.settings.max_options_bytes + MAX_URL_CHARS
    wanted = await read_json(request, CameraRequest, limit)
    if not wanted.model_fields_set:  # it would wipe out the camera's zones
        raise Refusal("the body is empty; give a url, options or max_fps")
    options = within_limits(wanted.options, context.settings).model_dump(mode="json")

    def choose(old: Config | None) -> Config:
        # So that what GET gave can be edited and sent back.
        if old and wanted.url in (None, redact(old.url)):
            url, verify_tls = old.url, old.verify_tls
        elif wanted.url is None:
            raise Refusal("url: a new camera needs one")
        else:
            url, verify_tls = checked_url(wanted.url), True
        verify_tls = verify_tls if wanted.verify_tls is None else wanted.verify_tls
        return Config(url=url, verify_tls=verify_tls, options=options, max_fps=wanted.max_fps)

    camera, is_new = await context.cameras.registry.put(name, choose)
    context.cameras.wake()
    log("camera added" if is_new else "camera replaced", camera=name)
    response.status_code = 201 if is_new else 200
    return (await context.cameras.describe([camera]))[0]


@router.get("")
async def list_cameras(request: Request) -> CameraList:
    """Every camera, in order of name."""
    cameras = context_of(request).cameras
    stored = (await cameras.registry.read()).values()
    present = [each for each in stored if not each.config.removed]
    return CameraList(cameras=await cameras.describe(present))


@router.get("/{name}")
async def get_camera(request: Request, name: Name) -> CameraInfo:
    """A camera's settings, its status, and the faces that it sees."""
    cameras = context_of(request).cameras
    return (await cameras.describe([await cameras.registry.find(name)]))[0]


@router.delete("/{name}", status_code=204)
async def delete_camera(
    request: Request, name: Name, totals: Literal["keep", "delete"] = "keep"
) -> None:
    """Stop a camera, end its faces in the log, and erase its address."""
    await context_of(request).cameras.remove(name, with_totals=totals == "delete")
    log("camera deleted", camera=name, totals=totals)


@router.get("/{name}/totals", response_model=Totals, responses={200: {"content": {"text/csv": {}}}})
async def get_totals(
    request: Request,
    name: Name,
    since: Annotated[str, Query(alias="from", description="By default a day before `to`.")] = "",
    until: Annotated[str, Query(alias="to", description="Not included. By default now.")] = "",
    period: PeriodName = "hour",
    tz: Annotated[str, Query(max_length=64, description="An IANA time zone.")] = "UTC",
    form: Annotated[Literal["json", "csv"] | None, Query(alias="format")] = None,
) -> Response:
    """Visits and seconds in each period. `from` and `to` are in `tz` unless they have an offset."""
    context, zone, now = context_of(request), periods.read_zone(tz or "UTC"), time.time()
    camera = (await context.cameras.registry.read(name)).get(name)
    if not camera or not camera.config.has_totals:
        raise no_such_camera()
    end = periods.read_time(until, zone, "to") if until else now
    start = periods.read_time(since, zone, "from") if since else end - 86_400
    edges = await asyncio.to_thread(periods.boundaries, start, end, period, zone)
    rows = await context.cameras.store.totals(name, edges[0], edges[-1])
    is_csv = form == "csv" if form else "text/csv" in request.headers.get("accept", "")

    def body() -> str:
        found = periods.sum_periods(rows, edges, zone, camera.options)
        if is_csv:
            return periods.as_csv(found)
        return Totals(camera=name, period=period, tz=zone.key, periods=found).model_dump_json()

    download = {"Content-Disposition": f'attachment; filename="{name}-{period}.csv"'}
    headers, kind = (download, "text/csv") if is_csv else ({}, "application/json")
    return Response(await asyncio.to_thread(body), 200, NO_STORE | headers, kind)


async def _results(context: Context, camera: Camera) -> AsyncIterator[str]:
    def is_removed() -> bool:
        known = context.cameras.registry.known.get(camera.name, camera)
        return known.config.removed and known.config.edited_at > camera.config.edited_at

    with context.cameras.relay.watch(camera.name, camera.state.owner) as results:
        yield ": watching\n\n"
        spoke_at = time.monotonic()
        while not context.stopping.done() and not is_removed():
            text = ""
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_S):
                    text = f"data: {await results.get()}\n\n"
            if text or time.monotonic() - spoke_at >= KEEP_ALIVE_S:
                yield text or ":\n\n"
                spoke_at = time.monotonic()


@router.get(
    "/{name}/results", response_class=Response, responses={200: {"content": {EVENT_STREAM: {}}}}
)
async def watch_results(request: Request, name: Name) -> Response:
    """Each `Result` as a server-sent event. A watcher that reads too slowly misses some."""
    context = context_of(request)
    return event_stream(_results(context, await context.cameras.locate(name)))


@router.get(
    "/{name}/preview.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": BINARY}}},
)
async def get_picture(request: Request, name: Name, width: Width = None) -> Response:
    """The newest frame that was tracked. It is never stored."""
    preview = await context_of(request).cameras.preview(name, width)
    return Response(preview.jpeg, 200, NO_STORE, "image/jpeg")


@router.get("/{name}/preview")
async def get_preview(
    request: Request, response: Response, name: Name, width: Width = None
) -> CameraPreview:
    """The newest frame that was tracked, with its own result."""
    preview = await context_of(request).cameras.preview(name, width)
    response.headers.update(NO_STORE)
    image = f"data:image/jpeg;base64,{base64.b64encode(preview.jpeg).decode()}"
    return CameraPreview(image=image, result=Result.model_validate_json(preview.result))
