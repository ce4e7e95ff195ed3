"""Video files of the kinds that cameras, phones and editors write."""

import struct
from fractions import Fraction

import av
import numpy as np


def numbered(count):
    """Frames whose eight stripes are the bits of their number."""
    rows = 255 * np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1).repeat(8, axis=1)
    return [np.tile(row[:, None], (48, 1, 3)) for row in rows]


def number_of(pixels):
    return int(np.packbits(pixels[24, 4::8, 0] > 128)[0])


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 96, 128, 3), np.uint8))


def write_video(path, images, times=None, fps=30, codec="libx264", sound_s=0, **details):
    """`times` are in frames. H.264 gets B-frames."""
    with av.open(str(path), "w", options=details.get("options", {})) as container:
        container.metadata["title"] = details.get("title", "")
        options = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=fps, options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if sound_s:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = np.zeros((1, round(8000 * sound_s)), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux(sound.encode(samples) + sound.encode(None))
        for image, time in zip(images, times or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
            frame.pts, frame.time_base = time, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def stamp_in_stored_order(source, path, fps=30):
    """Copy a video as `ffmpeg -c copy` copies a bare stream."""
    with av.open(str(source)) as reader, av.open(str(path), "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for index, packet in enumerate(each for each in reader.demux(video=0) if each.size):
            packet.pts = packet.dts = round(index / fps / float(packet.time_base))
            packet.stream = stream
            writer.mux(packet)
    return path


def set_display_matrix(path, a, b, c, d):
    """In the track header of an MP4 file."""
    content = bytearray(path.read_bytes())
    entries = [65536 * value for value in (a, b, 0, c, d, 0, 0, 0)]
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *entries, 1 << 30)
    path.write_bytes(content)
