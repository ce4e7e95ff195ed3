"""The networks' shapes, and the loss that the dense network and the verifier share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tracker_core.arrays import Doubles, Floats, compiled
from tracker_core.generic import layout
from tracker_core.generic.layout import ANGLES, BOX, CLEAR, FACE, VIEW
from tracker_core.pose import VIEW_COUNT, view_shares
from tracker_core.training.corpus import HEIGHT, SPREAD, TRUSTED_SPREAD, WIDTH, YAW, X, Y

# A target holds the output channels, then these two weights.
SCORED = layout.CHANNELS
POSED = layout.CHANNELS + 1
TARGET_CHANNELS = layout.CHANNELS + 2


def _convolutions(*layers: tuple[int, int, int]) -> list[nn.Module]:
    """Layers of (channels, kernel, stride). A plain stack is the fastest shape in 8 bits."""
    modules: list[nn.Module] = []
    inputs = 1
    for channels, kernel, stride in layers:
        padding = (kernel - stride) // 2
        convolution = nn.Conv2d(inputs, channels, kernel, stride, padding, bias=False)
        modules += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        inputs = channels
    return modules


class Network(nn.Module):
    def __init__(self, body: list[nn.Module], features: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.head = nn.Conv2d(features, outputs, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        fast = self.training and torch.cpu._is_avx512_bf16_supported()
        with torch.autocast("cpu", enabled=fast):
            features = self.body(pixels)
        output: Tensor = self.head(features.float())
        return output


def dense_network() -> Network:
    body = _convolutions((32, 6, 4), (32, 3, 1), (48, 4, 2), (48, 3, 1), (48, 3, 1), (96, 1, 1))
    return Network(body, 96, layout.CHANNELS)


def crop_network(outputs: int) -> Network:
    """The verifier's and the embedder's shape: one crop in, one cell out."""
    body = _convolutions(
        (24, 4, 2), (48, 4, 2), (48, 3, 1), (48, 3, 1), (96, 4, 2), (96, 3, 1), (128, 2, 2)
    )
    summary = [nn.Conv2d(128, 192, 3, bias=False), nn.BatchNorm2d(192), nn.ReLU(inplace=True)]
    return Network(body + summary, 192, outputs)


@compiled
def mark_face(target: Floats, label: Doubles, cell_x: float, cell_y: float, clear: bool) -> None:
    """Fill one cell's target with a face."""
    target[FACE] = target[SCORED] = 1.0
    target[CLEAR] = clear
    target[BOX] = (label[X] - cell_x) / layout.STRIDE
    target[BOX + 1] = (label[Y] - cell_y) / layout.STRIDE
    target[BOX + 2] = math.log(label[WIDTH] / layout.BOX_UNIT_PX)
    target[BOX + 3] = math.log(label[HEIGHT] / layout.BOX_UNIT_PX)
    target[POSED] = 0.0
    if not math.isnan(label[YAW]):
        target[POSED] = 1.0 if label[SPREAD] <= TRUSTED_SPREAD else 0.15
        target[VIEW : VIEW + VIEW_COUNT] = view_shares(label[YAW])
        target[ANGLES : ANGLES + 3] = label[YAW : YAW + 3] / layout.ANGLE_UNIT


def face_losses(output: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Losses over rows of cells, (cells, channels), each a mean for one face cell."""
    is_face = target[:, FACE] > 0
    count = is_face.sum().clamp(min=1)
    score = functional.binary_cross_entropy_with_logits(
        output[:, FACE], target[:, FACE], target[:, SCORED], reduction="sum"
    )
    output, target = output[is_face], target[is_face]
    errors = functional.smooth_l1_loss(
        output[:, BOX:CLEAR], target[:, BOX:CLEAR], beta=0.03, reduction="none"
    )
    box = errors[:, :4] @ torch.tensor((1.0, 1.0, 2.5, 3.5))
    angles = errors[:, -3:] @ torch.tensor((3.0, 1.5, 1.5))
    views = functional.cross_entropy(
        output[:, VIEW:ANGLES], target[:, VIEW:ANGLES], reduction="none"
    )
    clear = functional.binary_cross_entropy_with_logits(
        output[:, CLEAR], target[:, CLEAR], reduction="sum"
    )
    return {
        "score": 2 * score / count,
        "box": 0.6 * box.sum() / count,
        "angles": 0.6 * angles @ target[:, POSED] / count,
        "views": 0.5 * views @ target[:, POSED] / count,
        "clear": 0.15 * clear / count,
    }
