"""The way to a server: requests and the stream take one proxy, and trust the same roots."""

import socket
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidHandshake, InvalidProxyStatus, InvalidStatus

from facetrack.network import CaFile, proxy_for, tls_context

_TIMEOUT_S = 10
_PASSING = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}
_SOCKS_MODULES = ("socksio", "python_socks")


class ClientError(ConnectionError):
    """The server refused, or stayed out of reach. `code` is its HTTP status or close code."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class OutOfReach(ClientError):
    """Trying again may help."""


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _base_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise ClientError("the server's address must be like http://HOST:PORT or https://HOST")
    return base


class Route:
    def __init__(self, url: str, secret: str | None, ca_file: CaFile) -> None:
        base, secret = _base_url(url.strip()), (secret or "").strip()
        if not (secret.isascii() and secret.isprintable()):
            raise ClientError("the key holds a character that no HTTP header can")
        try:
            proxy = self._proxy = proxy_for(str(base))
            self._has_tls_proxy = bool(proxy and proxy.startswith("https:"))
            # Loading the roots takes longer than a whole plain connection.
            needs_roots = base.scheme == "https" or self._has_tls_proxy
            self._tls = (
                tls_context(ca_file) if needs_roots else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
        except ValueError as error:
            raise ClientError(str(error)) from None
        if proxy and proxy.startswith("socks") and not all(map(find_spec, _SOCKS_MODULES)):
            raise ClientError("a SOCKS proxy needs the packages socksio and python-socks")
        self._name = f"the server at {base.netloc.decode()}"
        if proxy:
            self._name += f" through the proxy at {httpx.URL(proxy).netloc.decode()}"
        proxy_tls = self._tls if self._has_tls_proxy else None
        self._http = httpx.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {secret}"} if secret else {},
            timeout=_TIMEOUT_S,
            trust_env=False,
            verify=self._tls,
            proxy=httpx.Proxy(proxy, ssl_context=proxy_tls) if proxy else None,
        )
        self._has_worked = False

    async def aclose(self) -> None:
        await self._http.aclose()

    async def request(self, method: str, path: str, **details: Any) -> bytes:
        try:
            response = await self._http.request(method, path, **details)
        except (httpx.TransportError, ssl.SSLError) as error:
            raise self._explain(error) from error
        if not response.is_success:
            status = response.status_code
            raise ClientError(f"{self._name} answered {status}: {response.text[:300]}", status)
        self._has_worked = True
        return response.content

    async def open_stream(self, path: str, token: str) -> ClientConnection:
        url = self._http.base_url.join(path.lstrip("/"))
        details: dict[str, Any] = {"ssl": self._tls} if url.scheme == "https" else {}
        if self._has_tls_proxy:
            details["proxy_ssl"] = self._tls
        try:
            stream = await _ConnectWithoutRedirects(
                str(url.copy_with(scheme=url.scheme.replace("http", "ws"))),
                additional_headers={"Authorization": f"Bearer {token}"},
                compression=None,
                max_size=None,
                open_timeout=_TIMEOUT_S,
                proxy=self._proxy,
                **details,
            )
        except (OSError, InvalidHandshake) as error:
            raise self._explain(error) from error
        self._has_worked = True
        return stream

    def _explain(self, error: Exception) -> ClientError:
        prefix = f"cannot reach {self._name}"
        for cause in _causes(error):
            if isinstance(cause, InvalidStatus | InvalidProxyStatus):
                status = cause.response.status_code
                who = "the proxy" if isinstance(cause, InvalidProxyStatus) else "it"
                kind = OutOfReach if status >= 500 or status in _PASSING else ClientError
                return kind(f"{prefix}: {who} answered {status} to the stream", status)
            if isinstance(cause, httpx.ProxyError):
                first = str(cause).partition(" ")[0]
                code = int(first) if first.isdecimal() else None
                return ClientError(f"{prefix}: the proxy answered {cause}", code)
            if isinstance(cause, ssl.SSLCertVerificationError):
                advice = "give the CA file if it is a private one"
                return ClientError(f"{prefix}: bad certificate ({cause.verify_message}); {advice}")
            # Its subclasses say that the connection broke.
            if type(cause) is ssl.SSLError and "EOF" not in str(cause):
                return ClientError(f"{prefix}: TLS failed ({cause.reason})")
        # A server may be restarting, but a name or a proxy that never worked is a wrong setting.
        *_, root = error, *(cause for cause in _causes(error) if isinstance(cause, OSError))
        is_setting = isinstance(root, socket.gaierror) or (
            self._proxy and isinstance(root, ConnectionRefusedError)
        )
        kind = ClientError if is_setting and not self._has_worked else OutOfReach
        return kind(f"{prefix}: {str(root) or type(error).__name__}")
