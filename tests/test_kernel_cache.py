"""Kernels of a small package, compiled and loaded in new processes."""

import os
import subprocess
import sys

import pytest

from tests.processes import ROOT

CALLEE = """
from typing import NamedTuple
import numpy as np
from tracker_core.arrays import compiled
from shop import rates
from shop.rates import FEE

TABLE = np.array([100, 200])

class Pair(NamedTuple):
    first: int
    second: int

@compiled
def price(pair, extra=0):
    return pair.first * rates.RATE + FEE + TABLE[0] + extra + 0
"""
CALLER = """
from tracker_core.arrays import compiled
from shop.callee import price

@compiled
def total(pair):
    return price(pair)
"""
SCRIPT = """
from shop.callee import Pair
from shop.caller import total
print(total(Pair(1, 2)), "loaded" if total.stats.cache_hits else "compiled")
"""


@pytest.fixture
def shop(tmp_path):
    package = tmp_path / "shop"
    package.mkdir()
    (tmp_path / "tmp").mkdir()
    sources = {"__init__": "", "rates": "RATE = 2\nFEE = 10\n", "callee": CALLEE, "caller": CALLER}
    for name, text in sources.items():
        (package / f"{name}.py").write_text(text)
    return package


def run(shop):
    """The home is under a file, where nobody can write."""
    variables = {"HOME": f"{shop}/rates.py", "TMPDIR": str(shop.parent / "tmp")}
    command = [sys.executable, "-B", "-c", SCRIPT]
    done = subprocess.run(command, cwd=shop.parent, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.strip()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_is_compiled_again_when_what_it_reaches_changes_and_only_then(shop):
    assert run(shop) == "112 compiled"
    edit(shop / "callee.py", "TABLE =", "# Nothing reads this.\nUNUSED = 1\nTABLE =")
    assert run(shop) == "112 loaded"
    for name, old, new, value in [
        ("callee", "extra + 0", "extra + 1", 113),
        ("callee", "extra=0", "extra=1", 114),
        ("callee", "[100,", "[300,", 314),
        ("rates", "FEE = 10", "FEE = 20", 324),
        ("rates", "RATE = 2", "RATE = 3", 325),
        ("callee", "first: int\n    second", "second: int\n    first", 328),
    ]:
        edit(shop / f"{name}.py", old, new)
        assert run(shop) == f"{value} compiled"


def test_a_damaged_entry_is_replaced(shop):
    run(shop)
    caller, callee = sorted(shop.rglob("*.kernel"), reverse=True)
    caller.write_bytes(caller.read_bytes()[:-100])
    callee.write_bytes(b"")
    assert [run(shop), run(shop)] == ["112 compiled", "112 loaded"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no shared temporary folder")
def test_with_no_writable_install_or_home_only_a_private_temporary_folder_is_used(shop):
    (shop / "__pycache__").touch()
    assert [run(shop), run(shop)] == ["112 compiled", "112 loaded"]
    (folder,) = (shop.parent / "tmp").iterdir()
    folder.chmod(0o777)
    assert run(shop) == "112 compiled"


def test_the_run_that_compiles_tracks_exactly_as_later_ones_do(tmp_path):
    script = """
import hashlib
from tests.scenes import carphone
from tracker_core import Tracker
tracker = Tracker()
for frame in carphone()[:40]:
    tracker.update(frame)
print(hashlib.sha256(b"".join(tracker.snapshot().values())).hexdigest())
"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    first, second = (subprocess.check_output(command, cwd=ROOT, env=variables) for _ in range(2))
    assert first == second and list(tmp_path.rglob("*.kernel"))
