"""The disk cache of compiled kernels.

numba's own checks a kernel against its own file only, although callees and constants are compiled
into it. It also fails on a damaged entry, and reads no folder that it cannot write to.
"""

import contextlib
import hashlib
import inspect
import os
import pickle
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import config, serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.misc.appdirs import user_cache_dir


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def fingerprint(kernel: Dispatcher) -> str:
    """Changes with the code, options or constants of a kernel or of any that it calls."""
    package = kernel.py_func.__module__.partition(".")[0]

    def describe(value: Any, names: list[str], within: tuple[int, ...]) -> object:
        """`names` are those that the enclosing function uses: attributes are among them."""
        if id(value) in within:
            return "recursion", within.index(id(value))

        def each(*parts: object, names: list[str] = names) -> list[object]:
            return [describe(part, names, (*within, id(value))) for part in parts]

        if isinstance(value, Dispatcher):
            return each(value.py_func, sorted(value.targetoptions.items()))
        if isinstance(value, CodeType):
            shape = value.co_names, value.co_varnames, value.co_argcount
            return value.co_code, value.co_exceptiontable, shape, each(*value.co_consts)
        if isinstance(value, np.ndarray):
            return str(value.dtype), value.shape, value.tobytes()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", None), each(*value)
        if not (isinstance(value, ModuleType) or callable(value)):
            return repr(value)
        label = getattr(value, "__name__", None)
        if getattr(inspect.getmodule(value), "__name__", "").partition(".")[0] != package:
            return label or repr(value)
        if isinstance(value, FunctionType):
            used = sorted(_names_in(value.__code__))
            read = [value.__globals__.get(name) for name in used]
            closed = [cell.cell_contents for cell in value.__closure__ or ()]
            return label, each(value.__code__, value.__defaults__, *read, *closed, names=used)
        if fields := getattr(value, "_fields", None):
            return label, fields
        return label, each(*(vars(value).get(name) for name in names))

    return _digest(describe(kernel, [], ()))


def _describe_type(kind: Any) -> object:
    """A named tuple's fields are not in the name of its type."""
    parts: Any = kind if isinstance(kind, tuple | types.BaseTuple) else ()
    return str(kind), getattr(kind, "fields", None), [*map(_describe_type, parts)]


def _private_temporary_folder() -> Path:
    """Entries are code, so a folder that another user could have filled is not used."""
    if sys.platform == "win32":  # each user has a temporary folder
        return Path(tempfile.gettempdir(), "facetrack-kernels")
    folder = Path(tempfile.gettempdir(), f"facetrack-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise PermissionError(f"{folder} is not private")
    return folder


def _folders(source: Path) -> Iterator[Path]:
    """Where the kernels of a source file may be, best first."""
    own = f"{source.parent.name}_{_digest(str(source.parent))[:16]}"
    chosen = config.CACHE_DIR  # type: ignore[attr-defined]
    yield Path(chosen, own) if chosen else source.parent / "__pycache__"
    home = Path(user_cache_dir("facetrack", appauthor=False))  # type: ignore[no-untyped-call]
    if home.is_absolute():  # a user without a home gets a folder named ~
        yield home / own
    with contextlib.suppress(OSError):
        yield _private_temporary_folder() / own


class KernelCache(NullCache):
    """A file for each signature and platform: a SHA-256 of fingerprint and code, then the code."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel = kernel

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        function = self._kernel.py_func
        source = Path(inspect.getfile(function))
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        checks = config.BOUNDSCHECK  # type: ignore[attr-defined]
        slot = _digest((_describe_type(signature), codegen.magic_tuple(), versions, checks))
        name = f"{source.stem}.{function.__name__}-{slot[:16]}.kernel"
        return (folder / name for folder in _folders(source))

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(fingerprint(self._kernel).encode() + code).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        for path in self._paths(sig, target_context.codegen()):
            with contextlib.suppress(OSError), path.open("rb") as file:
                seal, code = file.read(hashlib.sha256().digest_size), file.read()
                if seal == self._seal(code):
                    parts = pickle.loads(code)
                    return CompileResult._rebuild(target_context, *parts)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it holds addresses of this process
            return
        code = serialize.dumps(cres._reduce())  # type: ignore[no-untyped-call]
        for path in self._paths(sig, cres.codegen):
            draft = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._seal(code) + code)
                draft.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
