"""`facetrack track`."""

import contextlib
import itertools
import json
import signal
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import cv2
from rich import progress

from facetrack.cli.console import messages, print_table
from facetrack.protocol import FrameError, Result, SessionOptions
from facetrack.settings import TrackingSettings, read_tracking_settings
from facetrack.video import live
from facetrack.video.outputs import Output, YawPlot, open_table
from facetrack.video.render import VideoWriter
from facetrack.video.sources import Source, SourceFrame
from tracker_core.results import VIEWS, Ended, Summary

Answered = Iterator[tuple[SourceFrame, Result | FrameError]]

_SUFFIXES = {
    "output": (".jsonl", ".csv"),
    "render": (".mp4",),
    "plot": (".png", ".svg", ".pdf"),
    "summary": (".json",),
}


@dataclass(frozen=True, slots=True)
class Remote:
    url: str
    ca_file: Path | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Targets:
    output: Path | None = None
    render: Path | None = None
    plot: Path | None = None
    summary: Path | None = None
    blur: bool = False

    def check(self, inputs: list[Path]) -> None:
        if self.blur and not self.render:
            raise ValueError("--blur needs --render FILE.mp4")
        if self.plot and not find_spec("matplotlib"):  # said now, and not after a long recording
            raise ModuleNotFoundError(name="matplotlib")
        for option, suffixes in _SUFFIXES.items():
            if not (path := getattr(self, option)):
                continue
            if path.exists() and any(map(path.samefile, inputs)):
                raise ValueError(f"--{option} {path} would overwrite the input")
            if path.suffix.lower() not in suffixes:
                raise ValueError(f"--{option} {path} must end in {' or '.join(suffixes)}")
            if not path.parent.is_dir():
                raise ValueError(f"--{option} {path}: there is no folder {path.parent}")

    def open(self) -> Iterator[Output]:
        if self.output:
            yield open_table(self.output)
        if self.render:
            yield VideoWriter(self.render, self.blur)
        if self.plot:
            yield YawPlot(self.plot)


def _track_here(
    frames: Iterable[SourceFrame],
    options: SessionOptions,
    settings: TrackingSettings,
    left: list[Summary],
) -> Answered:
    from facetrack.decoding import Decoded
    from facetrack.frames import track_pixels
    from tracker_core.tracker import Tracker

    tracker = Tracker(options.for_tracker(), settings.load_models())
    try:
        for number, frame in enumerate(frames):
            if frame.pixels is None:
                message = "the file is not a readable image"
                yield (
                    frame,
                    FrameError(frame=number, tag=frame.name, code="bad_image", message=message),
                )
            else:
                image = Decoded(frame.pixels, (frame.pixels.shape[1], frame.pixels.shape[0]))
                yield frame, track_pixels(tracker, image, number, frame.timestamp_ms, frame.name)
    finally:
        left += tracker.summaries()


def _track_on_server(
    frames: Iterable[SourceFrame],
    options: SessionOptions,
    server: Remote,
    settings: TrackingSettings,
    is_live: bool,
    left: list[Summary],
) -> Answered:
    from facetrack import client

    waiting: deque[SourceFrame] = deque()

    def outgoing() -> Iterator[client.Frame]:
        for frame in frames:
            waiting.append(frame)
            image = b"" if frame.pixels is None else frame.pixels
            yield client.Frame(image, frame.timestamp_ms, frame.name)

    key = settings.api_key.get_secret_value().strip() if settings.api_key else None
    chosen = options.model_dump(exclude_none=True)
    with client.connect(server.url, key, ca_file=server.ca_file, **chosen) as session:
        for answer in session.stream(outgoing(), in_flight=1 if is_live else client.IN_FLIGHT):
            yield waiting.popleft(), answer
        left += session.info().summaries


@contextlib.contextmanager
def _stopping_on_signal() -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the source, so that every file is finished properly."""

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        live.interrupted.set()
        restore()

    live.interrupted.clear()
    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


def _print_summaries(summaries: list[Summary]) -> None:
    if not summaries:
        return messages.print("No face was found.")
    views = [view.replace("_", "\n") for view in VIEWS]
    columns = ["face", "first\nseen", "last\nseen", "in\nview", "facing", *views]
    rows = []
    for each in summaries:
        seen = each.first_seen_ms / 1000, each.last_seen_ms / 1000
        seconds = (*seen, each.in_view_s, each.facing_s, *each.pose_s.values())
        rows.append([each.face_id, *(f"{value:.1f}s" for value in seconds)])
    print_table(columns, rows)


def track_source(
    source: Source, options: SessionOptions, targets: Targets, server: Remote | None
) -> None:
    settings = read_tracking_settings()
    options = options.model_copy(update={"fps": source.fps})
    cv2.setNumThreads(1)
    summaries: list[Summary] = []
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.closing(source.frames))
        targets.check(source.files)
        stack.enter_context(_stopping_on_signal())
        frames = itertools.takewhile(lambda _: not live.interrupted.is_set(), source.frames)
        answered = (
            _track_on_server(frames, options, server, settings, source.live, summaries)
            if server
            else _track_here(frames, options, settings, summaries)
        )
        # Old outputs are replaced only once the source and the tracker have both worked.
        first = list(itertools.islice(answered, 1))
        outputs = [stack.enter_context(contextlib.closing(output)) for output in targets.open()]
        bar = stack.enter_context(
            progress.Progress(
                "Tracking", *columns, console=messages, disable=not messages.is_terminal
            )
        )
        for frame, answer in bar.track(itertools.chain(first, answered), source.count):
            for output in outputs:
                output.add(frame, answer)
            if isinstance(answer, FrameError):
                messages.print(f"{frame.name or f'frame {answer.frame}'}: {answer.message}")
            else:
                ended = (event for event in answer.events if isinstance(event, Ended))
                summaries += [event.summary for event in ended if event.summary]
    summaries.sort(key=lambda summary: summary.face_id)
    if targets.summary:
        targets.summary.write_text(json.dumps([asdict(each) for each in summaries], indent=1))
    _print_summaries(summaries)
    if live.interrupted.is_set():
        raise KeyboardInterrupt
