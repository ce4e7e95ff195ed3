"""The manual's examples run, and its tables match the code."""

import functools
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from facetrack.protocol import SessionOptions
from facetrack.settings import Settings
from tests.processes import ANSWER, ROOT, environment
from tests.scenes import CARPHONE, jpeg, pair

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
ADDRESS = "http://127.0.0.1:8000"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(PAGES.values()), re.M | re.S)


@pytest.fixture
def run_example(tmp_path, server):
    (tmp_path / "recordings").mkdir()
    for name in ("clip.mp4", "recordings/one.mp4"):
        (tmp_path / name).symlink_to(CARPHONE)
    (tmp_path / "frame.jpg").write_bytes(jpeg(pair()))
    variables = environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(interpreter, code):
        command = [*interpreter, "-c", code.replace(ADDRESS, server.url)]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split()[1])
def test_python_example_finds_a_face(run_example, code):
    assert "Box(" in run_example([sys.executable], code)


@pytest.mark.parametrize("code", [code for code in blocks("sh") if "venv" not in code], ids=len)
def test_shell_example_finds_a_face(run_example, code):
    # The camera's address is a placeholder, so a recording stands in for it.
    assert "frontal" in run_example(["bash", "-e"], re.sub(r"rtsp://\S+", "clip.mp4", code))


def test_web_example_works_from_another_origin(tmp_path, open_page, start_server):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        server = start_server(allowed_origins=origin)
        (tmp_path / "index.html").write_text(blocks("html")[0].replace(ADDRESS, server.url))
        page = open_page(origin, pair(), also=[server.url])
        message = page.wait_for_event("console", lambda message: '"id"' in message.text)
        site.shutdown()
    assert len(json.loads(message.text)) == 2


def test_json_examples_are_whole_answers():
    for text in blocks("json"):
        assert ANSWER.validate_json(text).model_dump() == json.loads(text)


def test_every_setting_option_test_and_link_named_exists():
    assert all(
        f"`FACETRACK_{name.upper()}`" in PAGES["settings.md"] for name in Settings.model_fields
    )
    assert all(f"| `{name}` |" in PAGES["protocol.md"] for name in SessionOptions.model_fields)
    tests = "".join(path.read_text() for path in ROOT.glob("tests/test_*.py"))
    assert all(f"def {name}(" in tests for name in re.findall(r"`(test_\w+)`", PAGES["method.md"]))
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        assert all((folder / link).exists() for link in re.findall(r"\]\(([^)#]+)", text)), name
