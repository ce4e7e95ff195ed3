"""`facetrack serve`."""

from redis.connection import parse_url

from facetrack.api import server
from facetrack.api.access import is_loopback
from facetrack.network import proxy_for, tls_context
from facetrack.settings import read_settings
from facetrack.stores.sqlite_file import check_folder


def serve(host: str | None, port: int | None, workers: int | None) -> None:
    settings = read_settings(host=host, port=port, workers=workers)
    if not settings.api_key and not is_loopback(settings.host):
        raise ValueError(
            f"set FACETRACK_API_KEY to listen on {settings.host}, which is not loopback"
        )
    # What a worker would trip over later is tried here, where it ends the command with one line.
    if settings.redis_url:
        parse_url(settings.redis_url.get_secret_value().strip())  # type: ignore[no-untyped-call]
    elif settings.workers > 1:
        raise ValueError("several workers must share their sessions: set FACETRACK_REDIS_URL")
    elif settings.data_dir:
        check_folder(settings.data_dir)
    if settings.webhook_url:
        proxy_for(settings.webhook_url.get_secret_value())
    if settings.webhook_url or settings.mqtt_url:
        tls_context()
    server.run(settings)
