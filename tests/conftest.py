import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

from tests.browsers import chromium_page
from tests.processes import Redis, Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

KEY = "a-key-for-the-tests"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Default settings: no key, and sessions in memory."""
    with Server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="session")
def keyed_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    with Server(
        folder, api_key=KEY, log_level="debug", allowed_origins="https://app.test/"
    ) as started:
        yield started


@pytest.fixture
def start_server(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Server(tmp_path, **settings))


@pytest.fixture
def redis_server(tmp_path):
    with Redis(tmp_path) as started:
        yield started


@pytest.fixture
def replicas(redis_server, start_server):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: start_server(redis_url=redis_server.url), range(2)))


@pytest.fixture
def open_page(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **details: stack.enter_context(
            chromium_page(tmp_path, *args, **details)
        )
