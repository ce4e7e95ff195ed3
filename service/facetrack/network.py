"""One rule for which proxy a connection goes through, and which certificates it trusts."""

import contextlib
import ipaddress
import os
import socket
import ssl
import urllib.request
from urllib.parse import urlsplit

import certifi

CaFile = str | os.PathLike[str] | None

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(OSError, ValueError):
        if ":" not in host:
            return ipaddress.IPv4Address(socket.inet_aton(host))  # 127.1 is an address too
        address = ipaddress.IPv6Address(host)
        return address.ipv4_mapped or address
    return None


def is_this_machine(host: str) -> bool:
    if address := _ip_address(host):
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2].lower() == "localhost"


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    if address := _ip_address(host):
        for entry in no_proxy.split(","):
            with contextlib.suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return is_this_machine(host) or bool(urllib.request.proxy_bypass(f"{host}:{port}"))


def proxy_for(url: str) -> str | None:
    """The proxy that the environment or the system names for an HTTP or HTTPS address."""
    target, proxies = urlsplit(url), urllib.request.getproxies()
    port = target.port or (443 if target.scheme == "https" else 80)
    named = target.scheme if proxies.get(target.scheme) else "all"
    proxy = proxies.get(named, "").strip()
    if not proxy or _is_exempt(target.hostname or "", port, proxies.get("no", "")):
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in _PROXY_SCHEMES and parts.hostname and parts.port != 0:
            # websockets refuses a user name that has no colon after it.
            netloc = parts.netloc.replace("@", ":@") if parts.password is None else parts.netloc
            return f"{parts.scheme}://{netloc}"
    # Its value may hold a password.
    raise ValueError(f"{named.upper()}_PROXY is not the address of an HTTP, HTTPS or SOCKS5 proxy")


def roots_file(ca_file: CaFile = None) -> str:
    """The roots, for a library that takes them as one file."""
    return os.fspath(ca_file or ssl.get_default_verify_paths().cafile or certifi.where())


def tls_context(ca_file: CaFile = None) -> ssl.SSLContext:
    """Trusts `ca_file`, or else SSL_CERT_FILE, or else the system's roots and Mozilla's."""
    chosen = ca_file or os.environ.get("SSL_CERT_FILE") or None
    try:
        context = ssl.create_default_context(cafile=chosen)
    except OSError as error:
        raise ValueError(f"cannot read certificates from {chosen}: {error.strerror}") from None
    if not chosen:
        context.load_verify_locations(certifi.where())  # some Pythons come with no roots
    return context
