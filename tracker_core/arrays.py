"""Array type names, and the one way this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from tracker_core.kernel_cache import KernelCache

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]

_Function = TypeVar("_Function", bound=Callable[..., object])

# Reordering lets sums vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compiled(function: _Function) -> _Function:
    """Compile with numba: cached on disk, and without the GIL so that sessions run side by side."""
    # A callee that is not inlined is linked to another copy when it is loaded than when it is
    # compiled, and the two round differently.
    compiler = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", forceinline=True)
    kernel: Any = compiler(function)
    kernel._cache = KernelCache(kernel)
    return cast(_Function, kernel)
