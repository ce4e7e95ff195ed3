"""The operator's page and the API's reference. Neither loads anything from another server."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_STATIC = Path(__file__).parents[1] / "static"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
# Without this, a browser mixes the modules of two releases after an upgrade.
_REVALIDATE = {"Cache-Control": "no-cache"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_REVALIDATE)
        if path.endswith(".gz"):
            response.headers["Content-Encoding"] = "gzip"
        return response


def _page(name: str, policy: str) -> Response:
    headers = {"Content-Security-Policy": f"{_POLICY}; {policy}", **_REVALIDATE}
    return FileResponse(_STATIC / name, headers=headers)


async def _operators_page() -> Response:
    return _page("index.html", "media-src blob:; worker-src blob:")


async def _reference() -> Response:
    return _page("docs.html", "style-src 'self' 'unsafe-inline'")


def add_pages(app: FastAPI) -> None:
    # Windows' registry may call it text/plain, which browsers refuse for a module.
    mimetypes.add_type("text/javascript", ".js")
    app.add_api_route("/", _operators_page, include_in_schema=False)
    app.add_api_route("/docs", _reference, include_in_schema=False)
    app.mount("/static", _Files(directory=_STATIC))
