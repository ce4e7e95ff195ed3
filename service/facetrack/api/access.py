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


def session_id_for(token: str) -> str:
    """So that a token can be checked against its session's events when the session is gone."""
    return digest(token)[:32]


def require_session_id(connection: HTTPConnection, session_id: str, settings: Settings) -> None:
    """Refuses what can be refused without asking the store."""
    _has_key(connection, settings)
    if not SESSION_ID.fullmatch(session_id):
        raise NotFound


def opens(connection: HTTPConnection, token_hash: str, settings: Settings) -> bool:
    """Whether the caller has the key, or the token whose hash begins with `token_hash`."""
    if _has_key(connection, settings):
        return True
    presented = _presented_digest(connection)[: max(len(token_hash), 32)]
    return hmac.compare_digest(presented.encode(), token_hash.encode())
