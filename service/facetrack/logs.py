"""Logs are one JSON object a line. They hold no request, tag, secret or pixel."""

import contextlib
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, TextIO

_logger = logging.getLogger("facetrack")

_NATIVE_PERIOD_S = 1.0
_NATIVE_CHARS = 2000


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def log_exception(event: str, **fields: object) -> None:
    _logger.exception(event, extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_config(level: str) -> dict[str, Any]:
    """Libraries stay at warning: below it uvicorn logs URLs, and websockets headers and frames."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"facetrack": {"level": level.upper()}},
    }


def _relay(pipe: int) -> None:
    with open(pipe, "rb", buffering=0) as lines:
        while printed := lines.read(1 << 20):
            text = printed[:_NATIVE_CHARS].decode(errors="replace").strip()
            log("a library printed", logging.WARNING, text=text)
            time.sleep(_NATIVE_PERIOD_S)


@contextlib.contextmanager
def native_output_logged() -> Iterator[None]:
    """libpng and libjpeg print straight to standard error, as often as a bad image makes them."""
    python_stderr, (pipe, inlet) = sys.stderr, os.pipe()
    with contextlib.suppress(AttributeError):  # Windows has it from Python 3.12
        os.set_blocking(inlet, False)  # what the pipe has no room for is dropped
    with open(os.dup(2), "w", buffering=1, errors="backslashreplace") as real:  # noqa: PTH123

        def switch(old: object, new: TextIO, descriptor: int) -> None:
            os.dup2(descriptor, 2)
            sys.stderr = new
            for handler in logging.root.handlers:
                if isinstance(handler, logging.StreamHandler) and handler.stream is old:
                    handler.setStream(new)

        switch(python_stderr, real, inlet)
        os.close(inlet)
        threading.Thread(target=_relay, args=(pipe,), name="native-log", daemon=True).start()
        try:
            yield
        finally:
            switch(real, python_stderr, real.fileno())
