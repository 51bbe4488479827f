"""Vulkan renders 64 cameras into one batch, which a PyTorch model reads in place."""

from pathlib import Path

import numpy as np
import torch
from common import open_gpu
from torch import nn

import crosswire

CAMERAS, FEATURES = 64, 16
SHADER = Path(__file__).with_name("cameras.wgsl")


def make_model(device: str) -> nn.Module:
    """Two convolutions and a mean, with the same random weights in every process."""
    torch.manual_seed(0)
    convolutions = nn.Conv2d(4, FEATURES, 3, stride=4), nn.Conv2d(FEATURES, FEATURES, 3, stride=4)
    return nn.Sequential(*convolutions, nn.AdaptiveAvgPool2d(1), nn.Flatten()).to(device).eval()


def render(gpu: crosswire.Gpu, graph: crosswire.Graph, side: int) -> crosswire.Buffer:
    """Adds the step that renders every camera at the input `time`, and gives the RGBA frames."""
    frames = graph.buffer("frames", (CAMERAS, side, side, 4), "float32")
    view = np.uint32(side), np.uint32(CAMERAS), graph.param("time", "float32")
    graph.dispatch("render", gpu.shader(SHADER), (side, side, CAMERAS), frames.write(), *view)
    return frames


def perceive(
    graph: crosswire.Graph, frames: crosswire.Buffer, model: nn.Module
) -> crosswire.Output:
    """Adds the step that runs the model, and gives each camera's features."""
    features = graph.buffer("features", (CAMERAS, FEATURES), "float32")

    @graph.cuda(frames.read(), features.write())
    def look(frames: torch.Tensor, features: torch.Tensor) -> None:
        features.copy_(model(frames.permute(0, 3, 1, 2)))

    return graph.output(features)


def main() -> None:
    gpu = open_gpu()
    graph, model = gpu.graph(), make_model(gpu.device)
    frames = render(gpu, graph, side=32 if gpu.software else 256)
    features, pictures = perceive(graph, frames, model), graph.keep(frames)

    with graph.compile() as pipeline:
        print(pipeline.plan)
        for run in pipeline.stream({"time": step / 10} for step in range(10)):
            seen = run.read(features)
            print(f"step {run.number}: the first camera sees {seen[0, :3]}")
            again = model(run.tensor(pictures).permute(0, 3, 1, 2)).detach().cpu()
            np.testing.assert_allclose(seen, again, atol=1e-3)
    print(f"{CAMERAS} cameras: the features match the model's on the kept frames.")


if __name__ == "__main__":
    main()
