"""Turning still photos into what cameras give: rolled, covered, dark, blurred and compressed."""

import math
import random
from typing import cast

import cv2
import numpy as np

from tracker_core.arrays import Doubles, Floats, Pixels, compiled
from tracker_core.pose import turn_angles
from tracker_core.training.corpus import HEIGHT, PITCH, ROLL, WIDTH, YAW, Corpus, X, Y

_TEXTURE_PX = 64


@compiled
def labels_in_window(
    labels: Doubles, x: float, y: float, step: float, turn: float, mirror: bool
) -> Doubles:
    """Label rows as a window sees them, in its pixels from its centre."""
    moved = labels.copy()
    cos, sin = math.cos(turn), math.sin(turn)
    for row in moved:
        right, down = (row[X] - x) / step, (row[Y] - y) / step
        width, height = row[WIDTH] / step, row[HEIGHT] / step
        row[X], row[Y] = cos * right + sin * down, cos * down - sin * right
        row[WIDTH] = math.hypot(width * cos, height * sin)
        row[HEIGHT] = math.hypot(height * cos, width * sin)
        if not math.isnan(row[YAW]):
            row[YAW], row[PITCH], row[ROLL] = turn_angles(row[YAW], row[PITCH], row[ROLL], -turn)
        if mirror:
            row[X], row[YAW], row[ROLL] = -row[X], -row[YAW], -row[ROLL]
    return moved


@compiled
def paste_oval(
    window: Pixels, texture: Pixels, oval: tuple[float, float, float, float, float], inside: bool
) -> None:
    """Blend `texture` in, inside or outside an oval: x and y from the centre, radii, turn."""
    x, y, radius_x, radius_y, turn = oval
    cos, sin = math.cos(turn), math.sin(turn)
    sharpness = min(radius_x, radius_y) / 3
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            right = column + 0.5 - window.shape[1] / 2 - x
            down = row + 0.5 - window.shape[0] / 2 - y
            along = (cos * right + sin * down) / radius_x
            across = (cos * down - sin * right) / radius_y
            share = min(max(0.5 + (1 - along**2 - across**2) * sharpness, 0.0), 1.0)
            share = share if inside else 1 - share
            window[row, column] = (1 - share) * window[row, column] + share * texture[row, column]


@compiled
def _expose(
    window: Pixels, tones: Floats, slope_x: float, slope_y: float, grain: float, noise: Floats
) -> None:
    height, width = window.shape
    for row in range(height):
        for column in range(width):
            light = 1 + slope_x * (column / width - 0.5) + slope_y * (row / height - 0.5)
            value = tones[window[row, column]] * max(light, 0.15)
            window[row, column] = min(max(value + grain * noise[row * width + column], 0), 255)


def _motion_kernel(length: float, angle: float) -> Floats:
    kernel = np.zeros((9, 9), np.float32)
    for distance in np.linspace(-length / 2, length / 2, 32):
        kernel[round(4 + distance * math.sin(angle)), round(4 + distance * math.cos(angle))] += 1
    return kernel / np.float32(32)


class Augmenter:
    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.random = chance = random.Random(seed)
        self._noise = np.random.default_rng(seed).standard_normal(1 << 18, np.float32)
        self._kernels = [
            _motion_kernel(chance.uniform(2, 8.9), chance.uniform(0, math.pi)) for _ in range(200)
        ]
        self._tones = [self._tone_curve() for _ in range(2000)]
        empty = [i for i, rows in enumerate(corpus.labels) if not len(rows)]
        hands = [i for i in empty if corpus.sets[i] == "hands"]
        sources = [*chance.choices(empty or [0], k=2000), *hands[:1000]]
        self._textures = [self._cut_texture(corpus, photo) for photo in sources]

    def _tone_curve(self) -> Floats:
        chance = self.random
        gain = chance.uniform(0.1, 0.5) if chance.random() < 0.2 else chance.uniform(0.7, 1.4)
        haze = chance.uniform(0, 110) if chance.random() < 0.25 else 0.0
        curve = np.linspace(0, 1, 256) ** math.exp(chance.gauss(0, 0.35))
        return cast(Floats, (haze + (255 - haze) * gain * curve).astype(np.float32))

    def _cut_texture(self, corpus: Corpus, photo: int) -> Pixels:
        width, height = corpus.size(photo)
        step = min(width, height) / _TEXTURE_PX * self.random.uniform(0.15, 0.8)
        turn = self.random.uniform(0, 2 * math.pi)
        return corpus.pyramid(photo).window(width / 2, height / 2, step, (_TEXTURE_PX,) * 2, turn)

    def texture(self) -> Pixels:
        return self.random.choice(self._textures)

    def turn(self) -> float:
        """A roll of the camera, in radians."""
        if self.random.random() < 0.25:
            return self.random.uniform(-0.85, 0.85)
        return self.random.gauss(0, 0.1)

    def cover(self, window: Pixels, x: float, y: float, height: float) -> None:
        """Put something like a hand, a book or a mask over up to about half of a face."""
        chance = self.random
        side = chance.gauss(math.pi / 2, 1.5)
        radius = height * chance.uniform(0.2, 0.9)
        distance = radius + height * chance.uniform(-0.05, 0.22)
        centre = x + distance * math.cos(side), y + distance * math.sin(side)
        oval = (*centre, radius, height * chance.uniform(0.2, 1.0), side)
        paste_oval(window, self.texture(), oval, True)

    def degrade(self, window: Pixels, severity: float = 1.0) -> Pixels:
        """Blur, relight and compress a window; `severity` scales the odds of each harm."""
        chance = self.random
        harm = chance.random() / severity
        if harm < 0.15:
            window = cast(Pixels, cv2.filter2D(window, -1, chance.choice(self._kernels)))
        elif harm < 0.3:
            window = cast(Pixels, cv2.GaussianBlur(window, (5, 5), chance.uniform(0.5, 1.4)))
        grain = chance.uniform(0, 5) if chance.random() < 0.4 * severity else 0.5
        noise = self._noise[chance.randrange(self._noise.size - window.size) :]
        slopes = chance.gauss(0, 0.45), chance.gauss(0, 0.35)
        _expose(window, chance.choice(self._tones), *slopes, grain, noise)
        if chance.random() < 0.12 * severity:
            quality = (cv2.IMWRITE_JPEG_QUALITY, chance.randint(25, 80))
            encoded = cv2.imencode(".jpg", window, quality)[1]
            window = cast(Pixels, cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
        return window
