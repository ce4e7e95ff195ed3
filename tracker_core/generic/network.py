"""The default generic model: a dense network and a verifier, run by ONNX Runtime."""

from pathlib import Path

import onnxruntime

from tracker_core.arrays import Floats


class OnnxNetwork:
    """A network that any number of threads may call at once, each on its own core."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Memory plans are kept for every input shape ever seen, and tiles come in many.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            path.read_bytes(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, windows: Floats) -> Floats:
        """(count, height, width) standardised pixels to (count, channels, rows, columns)."""
        output: Floats = self._session.run(["cells"], {"pixels": windows[:, None]})[0]
        return output


class NetworkModel:
    start_logit = 3.0
    keep_logit = -1.0

    def __init__(self, folder: Path) -> None:
        self._dense = OnnxNetwork(folder / "dense.onnx")
        self._verifier = OnnxNetwork(folder / "verifier.onnx")

    def score_windows(self, windows: Floats) -> Floats:
        return self._dense(windows)

    def score_crops(self, crops: Floats) -> Floats:
        return self._verifier(crops)
