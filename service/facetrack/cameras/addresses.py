"""Which addresses a camera may have, and what FFmpeg may open on its behalf."""

import re
from urllib.parse import urlsplit

from facetrack.errors import Refusal

_SCHEMES = ("rtsp", "rtsps", "http", "https")
# FFmpeg applies both lists to all that an address leads to: redirects, playlists and their keys.
# Formats that name further inputs of any kind, such as concat, SDP and DASH, are left out.
CONFINEMENT = {
    "protocol_whitelist": "http,https,tcp,tls,httpproxy,crypto",
    "format_whitelist": "rtsp,mpjpeg,mjpeg,jpeg_pipe,image2,h264,hevc,"
    "hls,mpegts,mov,flv,matroska,aac",
}


def host_of(url: str) -> str | None:
    """None if it has none, or a bad port."""
    authority = re.split("[/?#]", url.partition("://")[2])[0]
    try:
        address = urlsplit("//" + authority.rpartition("@")[2])
        return address.hostname if address.port != 0 else None
    except ValueError:
        return None


def checked_url(text: str) -> str:
    """The address as FFmpeg takes it. No refusal repeats any of it."""
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() not in _SCHEMES:
        raise Refusal("url: give an address that begins rtsp://, rtsps://, http:// or https://")
    if not rest.isprintable():
        raise Refusal("url: it holds a line break or an invisible character")
    url = f"{scheme.lower()}://{rest.replace(' ', '%20')}"
    # Unless it is in a parameter's value, an @ after the host is the end of a password.
    if re.match("[^/?#]*[/?#][^=]*@", rest) or not re.fullmatch(r"[\w.:%-]+", host_of(url) or ""):
        advice = "in a password, write / ? # as %2F %3F %23; in a path, write @ as %40"
        raise Refusal(f"url: its host or port is unclear; {advice}")
    return url
