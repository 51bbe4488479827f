"""Vulkan, then CUDA, then Vulkan, on the same memory. It needs only NumPy."""

from pathlib import Path
from typing import Any

import numpy as np
from common import open_gpu

N = 1024
PROGRAMS = Path(__file__).parents[3] / "examples/src/bin/hello"


def square_on_host(x: Any, y: Any, n: int) -> None:
    """What the kernel does, for machines with no NVIDIA GPU."""
    y[:n] = x[:n] ** 2


gpu = open_gpu(inlining=True)
ramp, halve = gpu.shader(PROGRAMS / "ramp.wgsl"), gpu.shader(PROGRAMS / "halve.wgsl")
square = gpu.kernel(PROGRAMS / "square.cu", "square", twin=square_on_host)

graph = gpu.graph()
x, y = graph.buffer("x", N, "float32"), graph.buffer("y", N, "float32")
graph.dispatch("ramp", ramp, N, x.write())
graph.launch("square", square, N, x.read(), y.write(), np.uint32(N))
graph.dispatch("halve", halve, N, y.update())
result = graph.output(y)

with graph.compile() as pipeline:
    print(pipeline.plan)
    print("y starts with", pipeline.submit().read(result)[:5])
