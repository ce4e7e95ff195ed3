"""Writing a trained network as an 8-bit ONNX file."""

import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization

from tracker_core.arrays import Floats
from tracker_core.training.networks import Network


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[Floats]) -> None:
        self._feeds = ({"pixels": batch[:, None]} for batch in batches)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def export(network: Network, batches: list[Floats], target: Path) -> None:
    """`batches` are typical inputs, from which the activations' ranges are taken."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        exact = Path(scratch) / "exact.onnx"
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(batches[0][:1, None]),),
            exact,
            dynamo=False,
            input_names=["pixels"],
            output_names=["cells"],
            dynamic_axes={"pixels": {0: "count", 2: "height", 3: "width"}},
        )
        quantization.quant_pre_process(exact, exact, skip_symbolic_shape=True)
        head = onnx.load(exact).graph.node[-1].name
        quantization.quantize_static(
            exact,
            target,
            _Calibration(batches),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # Seven-bit weights cannot overflow on processors without VNNI instructions.
            reduce_range=True,
            # Boxes and angles need finer steps than 8 bits give.
            nodes_to_exclude=[head],
            extra_options={"CalibMovingAverage": True},
        )
