"""The Python package's benchmarks: `peers_python.py DIR [FILTER]` adds them to DIR/ratios.json.

FILTER is a part of a benchmark's name, or several with commas between them.
"""

import ctypes
import functools
import importlib
import shutil
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import crosswire
import numpy as np
from peer import chosen, record

ROOT = Path(__file__).resolve().parents[1]
HELLO = [
    ROOT / "examples/src/bin/hello" / name for name in ("ramp.wgsl", "square.cu", "halve.wgsl")
]
N, TURNS = 1024, 15


def median_of(count: int, work: Callable[[], Any], check: Callable[[Any], bool]) -> float:
    """The median microseconds of `count` calls in a row, each with its output checked."""
    times = []
    for _ in range(count):
        start = time.perf_counter()
        output = work()
        times.append(time.perf_counter() - start)
        if not check(output):
            raise RuntimeError("an output is wrong")
    return statistics.median(times) * 1e6


def in_turns(ours: Callable[[], float], baseline: Callable[[], float]) -> tuple[float, float]:
    """Each side's median over turns, of which the first only warms up."""
    turns = [(ours(), baseline()) for _ in range(TURNS + 1)][1:]
    return statistics.median(t[0] for t in turns), statistics.median(t[1] for t in turns)


def three_steps(gpu: crosswire.Gpu, mode: str, in_torch: bool = False) -> tuple[float, float]:
    """A shader, a kernel and a shader, submitted and read back, against a Rust program of the same."""
    graph = gpu.graph()
    x, y = graph.buffer("x", N), graph.buffer("y", N)
    graph.dispatch("ramp", gpu.shader(HELLO[0]), N, x.write())
    if in_torch:
        torch = importlib.import_module("torch")
        graph.cuda(x.read(), y.write(), label="square")(lambda x, y: torch.mul(x, x, out=y))
    else:
        graph.launch("square", gpu.kernel(HELLO[1], "square"), N, x.read(), y.write(), np.uint32(N))
    graph.dispatch("halve", gpu.shader(HELLO[2]), N, y.update())
    output, pipeline = graph.output(y), graph.compile(inline=mode == "inline")
    expected, count = (np.arange(N, dtype="float32") ** 2 / 2).tobytes(), 200

    def ours() -> float:
        return median_of(
            count, lambda: pipeline.submit().read(output), lambda y: y.tobytes() == expected
        )

    cargo = "cargo run -q --release -p crosswire-py --example three_steps --"
    command = ["three_steps"] if shutil.which("three_steps") else cargo.split()
    command += [source.read_text() for source in HELLO]
    pipe = subprocess.PIPE
    with pipeline, subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as rust:

        def baseline() -> float:
            assert rust.stdin and rust.stdout
            print(count, mode, file=rust.stdin, flush=True)
            return float(rust.stdout.readline())

        return in_turns(ours, baseline)


def torch_frames(gpu: crosswire.Gpu) -> tuple[float, float]:
    """64 rendered frames into a model, in place against through the host."""
    sys.path.append(str(ROOT / "crates/crosswire-py/examples"))
    torch, cameras = map(importlib.import_module, ("torch", "cameras"))
    model, graph = cameras.make_model(gpu.device), gpu.graph()
    features = cameras.perceive(graph, cameras.render(gpu, graph, side=256), model)
    in_place, graph = graph.compile(), gpu.graph()
    frames = graph.output(cameras.render(gpu, graph, side=256))
    read_back = graph.compile(max_runs=1)

    # If CUDA will pin the very memory that Vulkan reads back into, the baseline saves a host copy.
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    staging = torch.empty(frames.shape, pin_memory=True)
    on_gpu = torch.empty(frames.shape, device=gpu.device)
    address = ctypes.c_void_p(read_back.submit(time=0).view(frames).ctypes.data)
    direct = driver.cuMemHostRegister_v2(address, ctypes.c_size_t(frames.nbytes), 0) == 0
    print("the baseline uploads from", "Vulkan's own memory" if direct else "a pinned copy")

    @torch.no_grad()
    def through_host(moment: float) -> Any:
        host = torch.from_numpy(read_back.submit(time=moment).view(frames))
        on_gpu.copy_(host if direct else staging.copy_(host), non_blocking=True)
        return model(on_gpu.permute(0, 3, 1, 2)).cpu().numpy()

    def zero_copy(moment: float) -> Any:
        return in_place.submit(time=moment).read(features)

    # The scene alternates, so that a stale frame gives the wrong features.
    expected = [through_host(moment) for moment in (0, 1)]
    assert not np.allclose(expected[0], expected[1], rtol=0, atol=1e-4)

    def side(work: Callable[[float], Any]) -> float:
        moments = iter([0, 1] * 5)
        return median_of(
            10,
            lambda: ((moment := next(moments)), work(moment)),
            lambda got: np.allclose(got[1], expected[got[0]], rtol=0, atol=1e-5),
        )

    try:
        return in_turns(lambda: side(zero_copy), lambda: side(through_host))
    finally:
        if direct:
            driver.cuMemHostUnregister(address)


BENCHMARKS: dict[str, Callable[[crosswire.Gpu], tuple[float, float]]] = {
    "python_overhead": functools.partial(three_steps, mode="inline"),
    "python_overhead_cross": functools.partial(three_steps, mode="cross"),
    "python_overhead_torch": functools.partial(three_steps, mode="cross", in_torch=True),
    "torch_frames": torch_frames,
}


def main() -> None:
    if names := chosen(BENCHMARKS):
        gpu = crosswire.Gpu()
        for name in names:
            ours, baseline = BENCHMARKS[name](gpu)
            record(name, {"ours": ours, "baseline": baseline})


if __name__ == "__main__":
    main()
