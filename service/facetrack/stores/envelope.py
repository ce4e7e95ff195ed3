"""The part of a session that never changes."""

import contextlib
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, JsonValue, ValidationError

from facetrack.protocol import SessionOptions


class _Stored(BaseModel):
    """A stored format."""

    version: int = 1
    options: dict[str, JsonValue] = {}
    token_hash: str = ""
    created_at: float = 0.0
    camera: str | None = None


@dataclass(frozen=True, slots=True)
class Envelope:
    text: bytes  # as stored, so that what this release cannot read is not lost
    options: SessionOptions
    token_hash: str
    created_at: float
    camera: str | None  # that feeds it
    unreadable: tuple[str, ...]


def new_envelope(
    options: SessionOptions, token_hash: str, created_at: float, camera: str | None = None
) -> Envelope:
    chosen = options.model_dump(mode="json")
    stored = _Stored(options=chosen, token_hash=token_hash, created_at=created_at, camera=camera)
    return read_envelope(stored.model_dump_json().encode())


def read_options(stored: Mapping[str, object]) -> tuple[SessionOptions, list[str]]:
    """The options that this release can read, and the names of the others."""
    try:
        return SessionOptions.model_validate_json(json.dumps(stored)), []
    except ValidationError as error:
        bad = {str(each["loc"][0]) for each in error.errors()}
    options, more = read_options({name: stored[name] for name in stored if name not in bad})
    return options, sorted([*bad, *more])


@functools.lru_cache(1024)
def read_envelope(text: bytes) -> Envelope:
    """It never fails: a session that another release wrote can still be listed and deleted."""
    stored, unreadable = _Stored(), ["envelope"]
    with contextlib.suppress(ValidationError):
        stored, unreadable = _Stored.model_validate_json(text), []
    options, left_out = read_options(stored.options)
    origin = stored.token_hash, stored.created_at, stored.camera
    return Envelope(text, options, *origin, (*unreadable, *left_out))
