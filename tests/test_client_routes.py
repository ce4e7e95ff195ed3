"""The Python client's requests and stream, through proxies and TLS."""

import os

import pytest

from facetrack.client import ClientError, connect
from facetrack.network import proxy_for
from facetrack.protocol import SessionCreated
from tests import relays
from tests.conftest import KEY
from tests.processes import facetrack
from tests.relays import FAR_HOST, address
from tests.scenes import CARPHONE, pair

# Any failure that is retried outlasts the test's time limit.
FOR_EVER = 1e6


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def secure(keyed_server, tmp_path):
    """The server's port for TLS, and the file of its private authority."""
    with relays.tls_front(keyed_server.port, relays.private_tls(tmp_path / "ca.pem")) as front:
        yield front.server_address[1], tmp_path / "ca.pem"


@pytest.fixture(params=["request", "stream"])
def failure(request, keyed_server):
    """What connecting to an address raises. A session that is joined needs no request."""
    joined = SessionCreated(**keyed_server.create()) if request.param == "stream" else None

    def fail(url, **details):
        with (
            pytest.raises(ClientError) as raised,
            connect(url, KEY, session=joined, patience_s=FOR_EVER, **details) as session,
        ):
            session.track(b"")
        return str(raised.value)

    return fail


def assert_works(url, **details):
    with connect(url, KEY, patience_s=0, **details) as session:
        assert session.track(pair()).width == 640 and session.info().id == session.created.id


@pytest.mark.parametrize(
    ("variables", "url", "expected"),
    [
        ({"HTTP_PROXY": "http://p:1"}, "http://far", "http://p:1"),
        ({"http_proxy": "u:x@p:1/"}, "http://far", "http://u:x@p:1"),
        ({"HTTP_PROXY": "p:1"}, "https://far", None),
        ({"HTTPS_PROXY": "p:1", "WS_PROXY": "p:2"}, "http://far", None),
        ({"HTTPS_PROXY": "p:1", "ALL_PROXY": "p:2"}, "https://far", "http://p:1"),
        ({"ALL_PROXY": "socks5://p:2"}, "https://far", "socks5://p:2"),
        ({"ALL_PROXY": "p:2", "NO_PROXY": "other, .far"}, "https://a.far:8", None),
        ({"ALL_PROXY": "p:2", "NO_PROXY": "far:8"}, "https://far:9", "http://p:2"),
        ({"ALL_PROXY": "p:2", "NO_PROXY": "far,192.0.2.0/24"}, "http://192.0.2.7", None),
        ({"ALL_PROXY": "p:2", "NO_PROXY": "*"}, "http://far", None),
        ({"ALL_PROXY": "p:2"}, "http://localhost.far", "http://p:2"),
        *[
            ({"ALL_PROXY": "p:2"}, f"http://{host}:8000", None)
            for host in ["LocalHost.", "a.localhost", "127.9.0.1", "127.1", "0.0.0.0", "[::1]"]
        ],
    ],
)
def test_the_proxy_is_chosen_by_scheme_and_host(monkeypatch, variables, url, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == expected


def test_a_server_on_this_machine_is_never_reached_through_a_proxy(keyed_server, monkeypatch):
    with relays.proxy() as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "WS_PROXY"):
            monkeypatch.setenv(name, f"http://{address(proxy)}")
        assert_works(keyed_server.url)
        assert_works(f"localhost:{keyed_server.port}")
    assert proxy.heard == []


def test_both_halves_take_a_proxy_that_has_no_scheme(keyed_server, secure, monkeypatch):
    port, ca_file = secure
    with relays.proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", address(proxy))
        assert_works(f"https://{FAR_HOST}:{port}", ca_file=ca_file)
        assert len(proxy.heard) >= 2 and KEY not in "".join(proxy.heard)
        monkeypatch.setenv("HTTP_PROXY", address(proxy))
        assert_works(f"http://{FAR_HOST}:{keyed_server.port}")


def test_a_proxy_may_have_tls_of_its_own(keyed_server, tmp_path, monkeypatch):
    tls = relays.private_tls(tmp_path / "ca.pem")
    with relays.proxy() as proxy, relays.tls_front(proxy.server_address[1], tls) as front:
        monkeypatch.setenv("ALL_PROXY", f"https://{address(front)}")
        assert_works(f"http://{FAR_HOST}:{keyed_server.port}", ca_file=tmp_path / "ca.pem")


def test_a_private_authority_can_be_given(secure, monkeypatch):
    url, ca_file = f"https://127.0.0.1:{secure[0]}", secure[1]
    assert_works(url, ca_file=ca_file)
    done = facetrack("track", CARPHONE, "--server", url, "--ca-file", ca_file, api_key=KEY)
    assert "frontal" in done.stdout, done.stderr
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    assert_works(url)


def test_a_failure_of_tls_is_raised_at_once(failure, secure, keyed_server):
    assert "bad certificate" in failure(f"https://127.0.0.1:{secure[0]}")
    assert "TLS failed" in failure(f"https://127.0.0.1:{keyed_server.port}")
    assert "missing.pem" in failure(f"https://127.0.0.1:{secure[0]}", ca_file="missing.pem")


@pytest.mark.parametrize("status", [403, 407])
def test_a_proxy_that_refuses_is_named_at_once(failure, monkeypatch, status):
    with relays.proxy(refusal=status) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"me:hunter2@{address(proxy)}")
        message = failure(f"https://{FAR_HOST}")
    assert f"proxy at {address(proxy)}" in message and f"answered {status}" in message
    assert "hunter2" not in message and len(proxy.heard) == 1


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("me:hunter2@127.0.0.1:1", "through the proxy at 127.0.0.1"),
        ("ftp://me:hunter2@127.0.0.1", "HTTPS_PROXY is not"),
        ("http://me:hunter2@127.0.0.1:port", "HTTPS_PROXY is not"),
        ("hunter2@127.0.0.1:1", "through the proxy at 127.0.0.1"),
    ],
)
def test_a_wrong_proxy_setting_is_named_at_once(failure, monkeypatch, value, cause):
    monkeypatch.setenv("HTTPS_PROXY", value)
    message = failure(f"https://{FAR_HOST}")
    assert cause in message and "hunter2" not in message


def test_a_failure_that_was_retried_keeps_its_cause(keyed_server, monkeypatch):
    joined = SessionCreated(**keyed_server.create())
    with relays.proxy(refusal=503) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", address(proxy))
        with (
            pytest.raises(ClientError, match="the proxy answered 503"),
            connect(f"https://{FAR_HOST}", session=joined, patience_s=0.2) as session,
        ):
            session.track(b"")
    assert len(proxy.heard) > 1
