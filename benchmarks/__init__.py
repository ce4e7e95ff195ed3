"""Measurements, each run as `python -m benchmarks.NAME`. docs/benchmarks.md has the results."""

import os
from collections.abc import Iterable, Sequence

# Set before NumPy loads: every figure is for one thread.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

ONE_FACE = ("boy", "david", "dragonbaby", "faceocc2", "girl")
STAGED = ("staged_bounce", "staged_comeback", "staged_crossing")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
