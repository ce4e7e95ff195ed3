"""The optimisation loop: it runs for a set time, shows progress and resumes from a checkpoint."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from tracker_core.arrays import Floats
from tracker_core.training.networks import Network

Report = Callable[[str], None]

_PEAK_RATE = 4e-3
_CHECKPOINT_S = 60.0


class Task(Protocol):
    """What one network learns from."""

    name: str
    network: Network

    def losses(self) -> dict[str, Tensor]:
        """Draw a batch and score the network on it."""

    def exchange(self, folder: Path) -> None:
        """Save or load what the task shares through the checkpoint folder."""


def as_input(windows: Floats) -> Tensor:
    count, height, width = windows.shape
    return torch.from_numpy(windows).view(count, height, width, 1).permute(0, 3, 1, 2)


def load_network(network: Network, checkpoint: Path) -> Network:
    network.load_state_dict(torch.load(checkpoint)["network"])
    return network.eval()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).reshape(len(kernel), -1)


def fit(task: Task, folder: Path, minutes: float, report: Report) -> None:
    network = task.network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    kernels = [layer.weight for layer in network.body[1:] if isinstance(layer, nn.Conv2d)]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    # Muon needs far fewer steps than Adam, but takes only matrices: these are views of the kernels.
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.01),
    ]
    checkpoint = folder / f"{task.name}.pt"
    spent_s, steps = 0.0, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        spent_s, steps = saved["spent_s"], saved["steps"]

    budget_s = 60 * minutes
    while spent_s < budget_s:
        task.exchange(folder)
        origin = time.monotonic() - spent_s
        pause_s, first_step = min(spent_s + _CHECKPOINT_S, budget_s), steps
        totals: dict[str, float] = defaultdict(float)
        while spent_s < pause_s:
            steps += 1
            rate = _PEAK_RATE * min(steps / 100, 1.01 - spent_s / budget_s)
            losses = task.losses()
            network.zero_grad()
            torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
            for matrix, kernel in zip(matrices, kernels, strict=True):
                assert kernel.grad is not None
                matrix.grad = _as_matrix(kernel.grad)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
            for name, loss in losses.items():
                totals[name] += loss.item()
            spent_s = time.monotonic() - origin
        states = [optimiser.state_dict() for optimiser in optimisers]
        progress = {"spent_s": spent_s, "steps": steps, "optimisers": states}
        torch.save({"network": network.state_dict(), **progress}, checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        means = "  ".join(f"{k} {total / (steps - first_step):.3f}" for k, total in totals.items())
        report(f"{task.name} {min(spent_s / budget_s, 1):4.0%}  step {steps}  {means}")
    task.exchange(folder)
    network.eval()
