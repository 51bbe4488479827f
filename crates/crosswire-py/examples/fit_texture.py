"""Fits a texture by gradient descent, through a shader that samples it."""

from collections.abc import Callable
from pathlib import Path

import torch
from common import open_gpu

import crosswire

BILINEAR = Path(__file__).with_name("bilinear.wgsl")


def make_sampler(gpu: crosswire.Gpu) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """A function that samples a texture of shape (height, width, 3) at points of shape (..., 2)."""
    bilinear = gpu.op(
        "bilinear",
        gpu.shader(BILINEAR, entry="forward"),
        backward=gpu.shader(BILINEAR, entry="backward"),
        shapes=lambda texels, points, *size: (*points.shape[:-1], 3),
        threads=lambda texels, points, *size: points.numel() // 2,
    )
    return lambda texels, points: bilinear(texels, points, texels.shape[0], texels.shape[1])


def rings(points: torch.Tensor) -> torch.Tensor:
    """The picture to fit: a colour for each point."""
    phases = torch.arange(3, device=points.device)
    return 0.5 + 0.5 * torch.cos(9 * points.norm(dim=-1, keepdim=True) + 2 * phases)


def main() -> None:
    gpu = open_gpu()
    sample = make_sampler(gpu)
    texels = torch.zeros(48, 48, 3, device=gpu.device, requires_grad=True)
    optimiser = torch.optim.Adam([texels], lr=0.05)

    losses = []
    for _ in range(120):
        points = 1.9 * torch.rand(16_384, 2, device=gpu.device) - 0.95
        loss = (sample(texels, points) - rings(points)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

    assert losses[-1] < losses[0] / 1000
    print(f"The mean squared error fell from {losses[0]:.2g} to {losses[-1]:.2g}.")


if __name__ == "__main__":
    main()
