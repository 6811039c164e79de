"""Jordan et al.'s Muon for convolutions: momentum whose directions are all given the same length."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.92


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps. Torch's own take them in bfloat16, which most CPUs emulate."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], rate: float, decay: float) -> None:
        super().__init__(weights, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            direction = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            weight.mul_(1 - group["lr"] * group["decay"])
            weight.sub_(_orthogonalised(direction.flatten(1)).view(weight.shape), alpha=group["lr"])
