"""The Python package's benchmarks: `peers_python.py DIR [FILTER]` adds them to DIR/ratios.json.

FILTER is a part of a benchmark's name, or several with commas between them.
"""

import ctypes
import functools
import importlib
import itertools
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
AROUND_MODELS = ROOT / "crates/crosswire-py/benches/around_models.wgsl"
N, TURNS = 1024, 15
# The input alternates, so that a stale result is a wrong one.
PHASES = 0.0, 0.375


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


def launcher() -> Callable[..., None]:
    """A function that launches one of around_models.cu's kernels on PyTorch's current stream."""
    torch, cupy = map(importlib.import_module, ("torch", "cupy"))
    module = cupy.RawModule(code=AROUND_MODELS.with_suffix(".cu").read_text())

    def launch(name: str, block: int, *args: Any) -> None:
        values = [np.uint64(a.data_ptr()) if torch.is_tensor(a) else np.float32(a) for a in args]
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            module.get_function(name)((args[0].numel() // block,), (block,), tuple(values))

    return launch


def as_one_graph(work: Callable[[float], Any]) -> Callable[[float], Any]:
    """The same work replayed, up to its result in pinned memory. Each phase has a graph of its own."""
    torch = importlib.import_module("torch")
    stream, graphs = torch.cuda.Stream(), {phase: torch.cuda.CUDAGraph() for phase in PHASES}
    with torch.no_grad(), torch.cuda.stream(stream):
        pinned = work(PHASES[0]).cpu().pin_memory()
        for phase, graph in graphs.items():
            with torch.cuda.graph(graph, stream=stream):
                pinned.copy_(work(phase), non_blocking=True)
    result, current = pinned.numpy(), torch.cuda.current_stream()

    def replay(phase: float) -> Any:
        graphs[phase].replay()
        current.synchronize()
        return result

    return replay


def against_one_graph(
    graph: crosswire.Graph,
    result: crosswire.Buffer,
    calls: list[None],
    work: Callable[[float], Any],
) -> tuple[float, float]:
    """Times a graph whose functions count their `calls`, and the same `work` as one CUDA graph."""
    by_hand = as_one_graph(work)
    expected = {phase: by_hand(phase).astype("float32") for phase in PHASES}
    assert not np.allclose(*expected.values(), rtol=0, atol=1e-2)
    output, pipeline = graph.output(result), graph.compile(translate=True)
    assert pipeline.plan.crossings == 0, pipeline.plan

    def side(run: Callable[[float], Any]) -> float:
        phases = itertools.cycle(PHASES)
        return median_of(
            100,
            lambda: ((phase := next(phases)), run(phase)),
            lambda got: np.allclose(got[1], expected[got[0]], rtol=0, atol=2e-3),
        )

    def ours(phase: float) -> Any:
        return pipeline.submit(phase=phase).read(output)

    with pipeline:
        # A run may start before the last one's memory is free, so several have to be captured.
        for _ in range(2):
            for run in [pipeline.submit(phase=0) for _ in range(4)]:
                run.wait()
        calls.clear()
        times = in_turns(lambda: side(ours), lambda: side(by_hand))
    assert not calls, "a steady run called Python"
    return times


def policy_32(gpu: crosswire.Gpu) -> tuple[float, float]:
    """32 rounds of an MLP on 4,096 states, and a shader that moves them."""
    torch, shape, rounds = importlib.import_module("torch"), (4096, 32), 32
    torch.manual_seed(0)
    nn, count = torch.nn, shape[0] * shape[1]
    hidden = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
    hidden, last = hidden.to(gpu.device).half(), nn.Linear(128, 32).to(gpu.device).half()
    graph, launch = gpu.graph(), launcher()
    calls: list[None] = []

    def policy(states: Any, actions: Any) -> None:
        calls.append(None)
        torch.addmm(last.bias, hidden(states), last.weight.T, out=actions)

    paint, advance = (gpu.shader(AROUND_MODELS, entry=name) for name in ("paint", "advance"))
    states, actions = (graph.buffer(name, shape, "float16") for name in ("states", "actions"))
    graph.dispatch("paint", paint, count, states.write(), graph.param("phase"))
    for _ in range(rounds):
        graph.cuda(states.read(), actions.write(), capture=True)(policy)
        graph.dispatch("advance", advance, count, actions.read(), states.update())

    def by_hand(phase: float) -> Any:
        states, actions = torch.empty(2, *shape, dtype=torch.half, device=gpu.device)
        launch("paint", 256, states, phase)
        for _ in range(rounds):
            policy(states, actions)
            launch("advance", 256, actions, states)
        return states[-16:]

    return against_one_graph(graph, states[-16:], calls, by_hand)


def resnet_frame(gpu: crosswire.Gpu) -> tuple[float, float]:
    """A shader that paints a frame, ResNet-18 at 224x224, and a shader on its logits."""
    torch, torchvision = map(importlib.import_module, ("torch", "torchvision"))
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet18().eval()
    model = model.to(gpu.device, torch.half, memory_format=torch.channels_last)
    graph, launch, shape = gpu.graph(), launcher(), (1, 224, 224, 3)
    calls: list[None] = []

    paint, score = (gpu.shader(AROUND_MODELS, entry=name) for name in ("paint", "score"))
    frame, logits = graph.buffer("frame", shape, "float16"), graph.buffer("logits", 1000, "float16")
    scores = graph.buffer("scores", 1000)
    graph.dispatch("paint", paint, 224 * 224 * 3, frame.write(), graph.param("phase"))

    @graph.cuda(frame.read(), logits.write(), capture=True)
    def classify(frame: Any, logits: Any) -> None:
        calls.append(None)
        logits.copy_(model(frame.permute(0, 3, 1, 2))[0])

    graph.dispatch("score", score, 1000, logits.read(), scores.write())

    def by_hand(phase: float) -> Any:
        frame = torch.empty(shape, dtype=torch.half, device=gpu.device)
        scores = torch.empty(1000, device=gpu.device)
        launch("paint", 256, frame, phase)
        launch("score", 250, model(frame.permute(0, 3, 1, 2)), scores)
        return scores

    return against_one_graph(graph, scores, calls, by_hand)


def torch_op(gpu: crosswire.Gpu) -> tuple[float, float]:
    """An eager call of an elementwise operator, of 200 in a row with one wait at their end."""
    torch, triton_op = map(importlib.import_module, ("torch", "triton_op"))
    square = gpu.op("square", gpu.shader(AROUND_MODELS.with_name("square.wgsl")))
    x, calls = torch.randn(65_536, device=gpu.device), 200
    expected = 0.5 * x * x

    def side(operator: Callable[..., Any]) -> float:
        def work() -> Any:
            for _ in range(calls):
                y = operator(x, 0.5)
            torch.cuda.synchronize()
            return y

        return median_of(3, work, expected.equal) / calls

    return in_turns(lambda: side(square), lambda: side(triton_op.square))


INLINED = "python_overhead"
BENCHMARKS: dict[str, Callable[[crosswire.Gpu], tuple[float, float]]] = {
    INLINED: functools.partial(three_steps, mode="inline"),
    "python_overhead_cross": functools.partial(three_steps, mode="cross"),
    "python_overhead_torch": functools.partial(three_steps, mode="cross", in_torch=True),
    "torch_frames": torch_frames,
    "torch_op": torch_op,
    "policy_32": policy_32,
    "resnet_frame": resnet_frame,
}


def main() -> None:
    # A `Gpu` that can inline keeps some of cuDNN's kernels from both sides, so it is opened last.
    open_gpu = functools.cache(crosswire.Gpu)
    for name in sorted(chosen(BENCHMARKS), key=lambda name: name == INLINED):
        ours, baseline = BENCHMARKS[name](open_gpu(inlining=name == INLINED))
        record(name, {"ours": ours, "baseline": baseline})


if __name__ == "__main__":
    main()
