"""The command line. Each command imports its own libraries, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tracker_core.options import MethodName

app = typer.Typer(
    help="Track faces in video: a lasting id, a box and a head pose for each.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Method = Annotated[MethodName, Option(help="What weights a particle.")]
Folder = Annotated[Path, Argument(exists=True, file_okay=False)]

# With --blur a missed face is a leak, so it looks for smaller and more of them.
_BLUR_MIN_FACE_PX, _BLUR_MAX_FACES = 16, 1024


@app.command()
def serve(
    host: Annotated[str | None, Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[
        int | None, Option(help="More than one needs Redis.", show_default="1")
    ] = None,
) -> None:
    """Run the service. Other settings are FACETRACK_* environment variables."""
    from facetrack.cli.serve import serve

    serve(host, port, workers)


@app.command()
def track(
    source: Annotated[str, Argument(help="A video, an image folder, a camera index or a URL.")],
    server: Annotated[
        str | None, Option(help="Track on this server, with FACETRACK_API_KEY.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write results: .jsonl or .csv.")] = None,
    render: Annotated[Path | None, Option(help="Write an .mp4 with the faces marked.")] = None,
    blur: Annotated[bool, Option("--blur", help="Blur the faces in --render instead.")] = False,
    plot: Annotated[Path | None, Option(help="Plot yaw over time: .png, .svg or .pdf.")] = None,
    summary: Annotated[Path | None, Option(help="Write each face's summary: .json.")] = None,
    method: Method = "collaborative",
    fps: Annotated[
        float | None, Option(help="The rate of images or of a bare stream.", show_default="30")
    ] = None,
    min_face_px: Annotated[float | None, Option(help="The smallest face to look for.")] = None,
    max_faces: Annotated[int | None, Option(show_default="64")] = None,
    remember_s: Annotated[float, Option(help="How long a face that left keeps its id.")] = 30,
    ignore: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="A region to ignore, in fractions.")
    ] = None,
    seed: int = 0,
    timeout: Annotated[
        float, Option(min=0.1, help="Seconds before a silent URL is reopened.")
    ] = 10,
    live: Annotated[
        bool | None, Option("--live/--recording", help="What a URL is, if that is misjudged.")
    ] = None,
    ca_file: Annotated[
        Path | None, Option(help="Trust these certificates, for the source and the server.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Do not check the certificate of the source.")
    ] = False,
) -> None:
    """Track the faces in a recording or a live source."""
    from pydantic import ValidationError

    from facetrack.cli.console import messages
    from facetrack.cli.track import Remote, Targets, track_source
    from facetrack.network import tls_context
    from facetrack.protocol import IgnoredRegion, SessionOptions, explain
    from facetrack.video.containers import DEFAULT_FPS, Access
    from facetrack.video.sources import open_source

    regions = [text.split(",") for text in ignore or ()]
    if any(len(region) != len(IgnoredRegion.model_fields) for region in regions):
        raise ValueError("--ignore takes X,Y,W,H, such as 0.7,0,0.3,0.4")
    if blur:
        min_face_px = min_face_px or _BLUR_MIN_FACE_PX
        max_faces = max_faces or (None if server else _BLUR_MAX_FACES)
    try:
        options = SessionOptions(
            method=method,
            fps=DEFAULT_FPS if fps is None else fps,
            min_face_px=min_face_px,
            max_faces=max_faces,
            remember_s=remember_s,
            ignore_regions=[dict(zip(IgnoredRegion.model_fields, r, strict=True)) for r in regions],
            seed=seed,
        )
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    targets = Targets(output=output, render=render, plot=plot, summary=summary, blur=blur)
    if ca_file:
        tls_context(ca_file)  # FFmpeg would not say what is wrong with it
    opened = open_source(
        source,
        colour=bool(render) or method == "factorial",
        fps=fps,
        access=Access(timeout_s=timeout, ca_file=ca_file, verify=not insecure),
        live=live,
        warn=messages.print,
    )
    track_source(opened, options, targets, Remote(server, ca_file) if server else None)


@app.command()
def demo(
    folder: Annotated[Path, Option(help="Where to write the results.")] = Path("facetrack-demo"),
) -> None:
    """Track a built-in sample. It needs no download and no camera."""
    from facetrack.cli.demo import demo

    demo(folder)


@app.command()
def evaluate(
    folder: Folder,
    clip: Annotated[list[str] | None, Option(help="Only clips of this name or pattern.")] = None,
    method: Method = "collaborative",
    seeds: Annotated[int, Option(min=1, help="Average over this many.")] = 1,
    mirror: bool = False,
    reverse: bool = False,
    scale: Annotated[float, Option(min=0.05, max=8)] = 1,
    brightness: Annotated[float, Option(min=0)] = 1,
    every: Annotated[int, Option(min=1, help="Keep one frame in this many.")] = 1,
    uneven: Annotated[bool, Option(help="Make the gaps of --every uneven.")] = False,
) -> None:
    """Score the tracker on a folder of videos, each labelled by a CSV of the same name."""
    from facetrack.cli.evaluate import evaluate
    from tracker_core.evaluation.clips import Variation

    variation = Variation(
        mirror=mirror,
        reverse=reverse,
        scale=scale,
        brightness=brightness,
        every=every,
        uneven=uneven,
    )
    evaluate(folder, clip or (), method, seeds, variation)


@app.command()
def train(
    photos: Folder,
    out: Annotated[Path, Argument(help="For the weights; FACETRACK_MODEL_DIR serves them.")],
    people: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Portraits, a folder a person.")
    ] = None,
    minutes: Annotated[float, Option(min=0.001, help="For each of the three networks.")] = 60,
    part: Annotated[
        list[str] | None,
        Option(help="Train only dense, verifier, embedder, appearance, adaboost or svm."),
    ] = None,
    seed: int = 0,
) -> None:
    """Train the models on labelled photos. Run it again to resume."""
    from facetrack.cli.console import messages

    try:
        from tracker_core.training.pipeline import train
    except ModuleNotFoundError as error:
        raise ValueError(f"training needs {error.name}: install the `train` extra") from None
    train(photos, out, people, minutes, part, seed, messages.print)
