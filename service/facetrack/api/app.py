"""The ASGI application."""

import contextlib
import gc
import sys
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any

import cv2
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from facetrack import frames, metrics
from facetrack.api import cameras, events, routes, stream
from facetrack.api.access import check_locality
from facetrack.api.bodies import Lingering
from facetrack.api.context import Context, context_of
from facetrack.api.pages import add_pages
from facetrack.api.worker import running
from facetrack.errors import BadFrame, Foreign, Refusal, Unavailable
from facetrack.logs import log, native_output_logged
from facetrack.protocol import CameraRequest, FrameMessage, Health, Problem, explain
from facetrack.settings import Settings
from tracker_core.warm_up import warm_up

# A frame takes the interpreter's lock back dozens of times, and may wait this long each time.
_SWITCH_S = 0.0005
_DESCRIPTION = """
Create a session, then connect a WebSocket to its `stream_url` and send one JPEG, PNG or WebP
image in each binary message. A text message is a `FrameMessage`. Each frame is answered by a
`Result` or a `FrameError`. All three are under Schemas, below.

```
→ {"timestamp_ms": 1366.7, "tag": "door"}
→ (JPEG bytes)
← {"type": "result", "frame": 41, "faces": [{"id": 3, "state": "tracked", ...}], ...}
```

A browser passes its session token as the subprotocols `facetrack, bearer.<token>`.
"""

_operations = APIRouter(tags=["operations"])


@_operations.get("/healthz")
async def healthz() -> Health:
    """The process is alive."""
    return Health()


@_operations.get("/readyz", responses={503: {"model": Problem}})
async def readyz(request: Request) -> Health:
    """The session store takes writes."""
    store = context_of(request).sessions.watch.store
    if not (await store.pulse(store.now())).writable:
        raise Unavailable("Redis is out of memory")
    return Health()


@_operations.get("/metrics", response_class=Response)
async def prometheus() -> Response:
    """Prometheus metrics."""
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


def _refusal_response(refusal: Refusal) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(refusal.status)
    return JSONResponse({"detail": str(refusal)}, refusal.status, headers)


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        is_frame = request.url.path.endswith("/frames")
        error = BadFrame("bad_message", explain(error)) if is_frame else Refusal(explain(error))
    if isinstance(error, BadFrame):
        return routes.answer_response(frames.refuse(error))
    return _refusal_response(error if isinstance(error, Refusal) else Refusal("the client left"))


class _LocalOnly:
    """The stream checks for itself, after accepting."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                check_locality(HTTPConnection(scope), self._settings)
            except Foreign as refusal:
                app = _refusal_response(refusal)
        await app(scope, receive, send)


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["schemas"]["FrameMessage"] = FrameMessage.model_json_schema()
        request = CameraRequest.model_json_schema(ref_template="#/components/schemas/{model}")
        del request["$defs"]  # they are among the answers' schemas
        schema["components"]["schemas"]["CameraRequest"] = request
        schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"bearer": []}, {}]
        return schema


def create_app() -> FastAPI:
    settings = Settings()

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Context]]:
        cv2.setNumThreads(1)
        sys.setswitchinterval(_SWITCH_S)
        models = settings.load_models()
        log("loading kernels; the first start compiles them, which takes about half a minute")
        warm_up(models)
        # What start-up made lives for ever, and a full collection over it would stall a frame.
        gc.freeze()
        with native_output_logged():
            async with running(settings, models) as context:
                url = f"http://{settings.host}:{settings.port}"
                log("ready", url=url, redis=bool(settings.redis_url))
                yield {"context": context}
        log("stopped")

    app = _Api(
        title="facetrack",
        version=version("facetrack"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    for router in (routes.router, stream.router, events.router, cameras.router, _operations):
        app.include_router(router)
    add_pages(app)
    for kind in (Refusal, BadFrame, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _on_error)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=settings.allowed_origins,
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "Last-Event-ID"],
    )
    app.add_middleware(_LocalOnly, settings=settings)
    app.add_middleware(Lingering, settings=settings)
    return app
