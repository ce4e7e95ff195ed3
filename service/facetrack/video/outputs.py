"""Writing answers as JSON Lines, as CSV, and as a plot of yaw."""

import csv
import math
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Protocol

from facetrack.protocol import FrameError, Result
from facetrack.video.sources import SourceFrame
from tracker_core.results import VIEWS

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LEGEND_FACES = 12


class Output(Protocol):
    def add(self, frame: SourceFrame, answer: Result | FrameError) -> None: ...

    def close(self) -> None: ...


class JsonLines:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w", buffering=1, encoding="utf-8")

    def add(self, frame: SourceFrame, answer: Result | FrameError) -> None:
        self._file.write(answer.model_dump_json() + "\n")

    def close(self) -> None:
        self._file.close()


class Csv:
    """A row for each face in each frame. A frame with none has one row with the face left empty."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", buffering=1, encoding="utf-8", newline="")
        box, angles = ("x", "y", "width", "height"), ("yaw", "pitch", "roll")
        face = ("id", "state", "confidence", *box, *angles, "view", *VIEWS)
        self._rows = csv.DictWriter(self._file, ("frame", "timestamp_ms", "tag", *face, "error"))
        self._rows.writeheader()

    def add(self, frame: SourceFrame, answer: Result | FrameError) -> None:
        name = frame.name or ""
        # A spreadsheet would run such a file name as a formula.
        tag = f"'{name}" if name.lstrip(" ").startswith(_FORMULA_STARTS) else name
        row = {"frame": answer.frame, "timestamp_ms": frame.timestamp_ms, "tag": tag}
        if isinstance(answer, FrameError):
            self._rows.writerow({**row, "error": answer.code})
            return
        for face in answer.model_dump(include={"faces"})["faces"] or [None]:
            if face:
                pose = face.pop("pose")
                face |= face.pop("box") | face.pop("angles") | pose.pop("posterior") | pose
            self._rows.writerow(row | (face or {}))

    def close(self) -> None:
        self._file.close()


def open_table(path: Path) -> Output:
    return Csv(path) if path.suffix.lower() == ".csv" else JsonLines(path)


class YawPlot:
    def __init__(self, path: Path) -> None:
        self._file, self._format = path.open("wb"), path.suffix[1:].lower()
        # Seconds and degrees in turn; a NaN breaks the line.
        self._points: dict[int, array[float]] = defaultdict(lambda: array("d"))

    def add(self, frame: SourceFrame, answer: Result | FrameError) -> None:
        if isinstance(answer, Result):
            seconds = frame.timestamp_ms / 1000
            for event in answer.events:
                self._points[event.face_id].extend((seconds, math.nan))
            for face in answer.faces:
                yaw = face.angles.yaw if face.state == "tracked" else math.nan
                self._points[face.id].extend((seconds, yaw))

    def close(self) -> None:
        from matplotlib.figure import Figure  # half a second that other jobs need not pay

        figure = Figure(figsize=(9, 4), layout="constrained")
        axes = figure.subplots()
        for face_id, points in self._points.items():
            axes.plot(points[::2], points[1::2], label=f"face {face_id}")
        axes.set(xlabel="seconds", ylabel="yaw (degrees; positive is right)", ylim=(-100, 100))
        axes.set_yticks(range(-90, 91, 45))
        axes.grid(alpha=0.3)
        if 0 < len(self._points) <= _LEGEND_FACES:
            figure.legend(loc="outside right upper")
        with self._file:
            figure.savefig(self._file, format=self._format, dpi=110)
