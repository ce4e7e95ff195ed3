"""The `facetrack` command. Every failure is one line, unless a traceback is asked for."""

import os
import sys

from facetrack.extras import missing_extra


def _explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return missing_extra(error, "all")
    text = " ".join(str(error).split())
    if text and isinstance(error, ValueError | OSError):
        return text
    return f"unexpected {type(error).__name__}: {text[:300]} (FACETRACK_TRACEBACK=1 shows where)"


def main() -> None:
    # The matrices here are tiny: BLAS threads would only spin. Scale by sessions instead.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from facetrack.cli import app

        app(prog_name="facetrack")
    except Exception as error:
        if os.environ.get("FACETRACK_TRACEBACK", "").lower() not in ("", "0", "false", "no"):
            raise
        sys.exit(f"facetrack: {_explain(error)}")


if __name__ == "__main__":
    main()
