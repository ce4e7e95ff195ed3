"""A tracker's state as named blobs: `header`, and `face:ID` and `learned:ID` for each face.

A blob is a version byte, a CRC-32, and the records of `identity.track` in MessagePack. Those
records' fields are therefore a stored format: a new field needs a default, and any other change
needs a new version and a migration.
"""

import struct
import threading
import zlib
from collections.abc import Container, Mapping
from typing import Any, TypeVar, cast, get_args

import msgspec
import numpy as np

from tracker_core.appearance.patches import PATCH_SIZE
from tracker_core.clock import Clock
from tracker_core.filtering import particles
from tracker_core.filtering.steady import READING_SIZE
from tracker_core.identity import gallery
from tracker_core.identity.track import Learned, Track
from tracker_core.pose import VIEW_COUNT
from tracker_core.results import VIEWS

FORMAT_VERSION = 1
_LEARNED_PREFIX = "learned:"

Snapshot = dict[str, bytes | None]

_Record = TypeVar("_Record")
_PREFIX = struct.Struct("<BI")
_NOTHING_LEARNED = Learned(None, gallery.EMPTY)
# Older msgspec crashes if two threads are the first to decode a type at the same time.
_DECODING = threading.Lock()


class Header(msgspec.Struct):
    embedder: str  # the fingerprint of the weights that made the galleries
    clock: Clock
    size: tuple[int, int]
    next_id: int


def _pack_array(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.shape, array.astype(array.dtype.newbyteorder("<")).tobytes()


def _element_type(kind: Any) -> np.dtype[Any]:
    """Of `NDArray[T]`, which arrives as `ndarray[shape, dtype[T]]` or unexpanded, by version."""
    while arguments := get_args(kind):
        kind = arguments[-1]
    return cast(np.dtype[Any], np.dtype(kind))


def _unpack_array(kind: Any, packed: Any) -> Any:
    shape, content = packed
    array = np.frombuffer(content, _element_type(kind).newbyteorder("<")).reshape(shape).copy()
    if not np.isfinite(array).all():
        raise ValueError("an array is not finite")
    return array


def pack(record: object) -> bytes:
    body = msgspec.msgpack.encode(record, enc_hook=_pack_array)
    return _PREFIX.pack(FORMAT_VERSION, zlib.crc32(body)) + body


def unpack(blob: bytes, kind: type[_Record]) -> _Record:
    if len(blob) < _PREFIX.size:
        raise ValueError("it is missing or cut short")
    (version, checksum), body = _PREFIX.unpack_from(blob), blob[_PREFIX.size :]
    if version != FORMAT_VERSION:
        raise ValueError(f"its format version is {version}; this release reads {FORMAT_VERSION}")
    if checksum != zlib.crc32(body):
        raise ValueError("its checksum is wrong")
    with _DECODING:
        return msgspec.msgpack.decode(body, type=kind, dec_hook=_unpack_array)


def take_snapshot(
    header: Header, tracks: list[Track], since: float | None, known: Container[str]
) -> Snapshot:
    blobs: Snapshot = {"header": pack(header)}
    for index, track in enumerate(tracks):
        name = track.id or f"new{index}"
        learned = f"{_LEARNED_PREFIX}{name}"
        same = since is not None and track.seen_at <= since and track.id and learned in known
        blobs[f"face:{name}"] = pack(msgspec.structs.replace(track, learned=_NOTHING_LEARNED))
        blobs[learned] = None if same else pack(track.learned)
    return blobs


def _read_track(face: bytes, learned: bytes) -> Track:
    track = unpack(face, Track)
    track.learned = unpack(learned, Learned)
    motion, model = track.motion, track.learned.model
    # Compiled code does not check bounds, so a wrong shape must never reach it.
    arrays = (motion.views, motion.shown, motion.fine_angles, motion.rough_angles, motion.template)
    whole = (
        [array.shape for array in arrays]
        == [(size,) for size in (VIEW_COUNT, READING_SIZE, 3, 3, PATCH_SIZE)]
        and motion.cloud.shape == (particles.COUNT, particles.COLUMNS)
        and track.learned.gallery.shape[1:] == gallery.EMPTY.shape[1:]
        and (model is None or model.is_whole())
        and set(track.attention.pose_s) == set(VIEWS)
        and motion.height > 0
    )
    if not whole:
        raise ValueError("its arrays have the wrong shapes")
    return track


def read_snapshot(blobs: Mapping[str, bytes]) -> tuple[Header | None, list[Track], list[str]]:
    """The header, the readable tracks, and a message for each part that is not."""
    tracks, problems = [], []
    try:
        header = unpack(blobs.get("header", b""), Header)
    except (ValueError, msgspec.DecodeError) as error:
        return None, [], [f"header: {error}"] if blobs else []
    for name, blob in blobs.items():
        if name.startswith("face:"):
            try:
                learned = blobs.get(name.replace("face:", _LEARNED_PREFIX), b"")
                tracks.append(_read_track(blob, learned))
            except (ValueError, msgspec.DecodeError) as error:
                problems.append(f"{name}: {error}")
    return header, sorted(tracks, key=lambda track: track.id), problems
