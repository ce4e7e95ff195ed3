"""What each way of installing brings, and that it is enough."""

import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.processes import ROOT
from tests.scenes import CARPHONE, jpeg, pair

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]


def requirements(*extras):
    lines = PYPROJECT["project"]["dependencies"] + [line for e in extras for line in EXTRAS[e]]
    return [each for each in map(Requirement, lines) if each.name != "facetrack"]


def installed_with(*extras):
    found, waiting = {"facetrack"}, requirements(*extras)
    while waiting:
        each = waiting.pop()
        name = canonicalize_name(each.name)
        if name not in found and (not each.marker or each.marker.evaluate({"extra": ""})):
            found.add(name)
            waiting += map(Requirement, metadata.requires(name) or ())
    return found


def run_with_only(extras, code, *arguments, cwd=None):
    """Every module that these extras would not install is hidden."""
    present = installed_with(*extras)
    hidden = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not present & set(map(canonicalize_name, owners))
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({hidden}))\n{code}"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def command_with_only(extras, *arguments, cwd=None):
    return run_with_only(extras, "from facetrack.__main__ import main; main()", *arguments, cwd=cwd)


def test_the_client_alone_tracks_on_a_server(server, tmp_path):
    (tmp_path / "frame.jpg").write_bytes(jpeg(pair()))
    code = f"""
from facetrack.client import Frame, connect
with connect("{server.url}") as session:
    print(len([*session.stream([Frame(open("frame.jpg", "rb").read())] * 10)][-1].faces))
"""
    done = run_with_only([], code, cwd=tmp_path)
    assert done.stdout == "2\n", done.stderr
    assert "numpy" not in installed_with()


def test_the_tracker_needs_only_its_own_extra():
    code = """
from facetrack import Tracker, TrackerOptions
import numpy
print(Tracker(TrackerOptions(fps=5)).update(numpy.zeros((90, 90), "u1")).faces)
"""
    done = run_with_only(["tracker"], code)
    assert done.stdout == "[]\n", done.stderr
    assert "pip install '.[tracker]'" in run_with_only([], code).stderr


def test_the_server_and_track_need_no_plotting_library():
    extras = ["tracker", "server"]
    assert "matplotlib" not in installed_with(*extras)
    assert run_with_only(extras, "import facetrack.api.app, facetrack.cli.serve").returncode == 0
    assert "frontal" in command_with_only(extras, "track", CARPHONE).stdout


@pytest.mark.parametrize(
    ("extras", "arguments"),
    [([], ["serve"]), (["tracker", "server"], ["track", CARPHONE, "--plot=o.png"])],
)
def test_a_command_names_the_extra_that_it_lacks(tmp_path, extras, arguments):
    done = command_with_only(extras, *arguments, cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.endswith("pip install '.[all]'\n")
    assert done.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


def test_every_dependency_has_a_cap():
    for each in requirements(*EXTRAS):
        # These two are data whose versions are dates: old roots and time zones are no safer.
        assert "<" in {limit.operator for limit in each.specifier} or each.name in (
            "certifi",
            "tzdata",
        )


def test_the_image_pins_every_dependency_within_its_range():
    lines = (ROOT / "docker/requirements.txt").read_text().split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    assert "matplotlib" not in pins
    for each in requirements("tracker", "server"):
        assert pins[each.name] in each.specifier
