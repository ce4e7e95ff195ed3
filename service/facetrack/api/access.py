"""Who may do what: the key, session tokens, and the rules for a server with no key."""

import contextlib
import hashlib
import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from facetrack.errors import Foreign, NotAuthorised, NotFound
from facetrack.protocol import TOKEN_SUBPROTOCOL_PREFIX
from facetrack.settings import Settings
from facetrack.stores.contract import Record, Store

SESSION_ID = re.compile("[0-9a-f]{32}")


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_locality(connection: HTTPConnection, settings: Settings) -> None:
    """With no key, a web page must not reach the server through its visitor's browser."""
    if settings.api_key:
        return
    host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        raise Foreign("with no FACETRACK_API_KEY, the Host header must be a loopback name")
    allowed = (f"http://{host}", f"https://{host}", *settings.allowed_origins)
    if origin is not None and origin.lower() not in allowed and "*" not in allowed:
        raise Foreign("this Origin is not listed in FACETRACK_ALLOWED_ORIGINS")


def _presented_digest(connection: HTTPConnection) -> str:
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hashlib.sha256(secret.strip().encode("latin-1")).hexdigest()
    for offer in connection.scope.get("subprotocols", ()):
        if offer.startswith(TOKEN_SUBPROTOCOL_PREFIX):
            return digest(offer.removeprefix(TOKEN_SUBPROTOCOL_PREFIX))
    raise NotAuthorised("send Authorization: Bearer with the key or the session's token")


def _has_key(connection: HTTPConnection, settings: Settings) -> bool:
    if not settings.api_key:
        return True
    key = digest(settings.api_key.get_secret_value().strip())
    return hmac.compare_digest(_presented_digest(connection), key)


def require_key(connection: HTTPConnection, settings: Settings) -> None:
    if not _has_key(connection, settings):
        raise NotAuthorised("the key is wrong")


async def open_record(
    connection: HTTPConnection, session_id: str, store: Store, settings: Settings
) -> Record:
    """A session's record, for a caller who has the key or its token."""
    has_key = _has_key(connection, settings)
    record = await store.read(session_id) if SESSION_ID.fullmatch(session_id) else None
    if not record:
        raise NotFound
    token_hash = record.envelope.token_hash
    if not (has_key or hmac.compare_digest(_presented_digest(connection), token_hash)):
        raise NotAuthorised("the key or token is wrong")
    return record
