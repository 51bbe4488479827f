"""PyTorch in steps, as results and as inputs."""

import contextlib
import gc
import sys
from pathlib import Path

import numpy as np
import pytest

import crosswire
from crosswire._array import borrow
from crosswire._types import Layout

# About a twentieth of a second of `torch.cuda._sleep`, to lose any race that is there to lose.
CYCLES = 100_000_000


@pytest.fixture
def counting(counting, torch):
    graph, x = counting
    return graph, x.reshape(-1, torch.int32)


def test_a_tensor_has_the_buffers_address(gpu, torch):
    stored, graph = gpu.persistent("stored", (4, 8), torch.bfloat16), gpu.graph()

    @graph.cuda(graph.use(stored).write())
    def ones(x):
        assert (x.data_ptr(), x.shape, x.dtype) == (stored.address, (4, 8), torch.bfloat16)
        assert x.device == torch.device(gpu.device) and not torch.is_grad_enabled()
        if x.is_cuda:
            assert torch.cuda.current_stream().cuda_stream == crosswire.current_step().stream
        x.fill_(1)

    graph.compile().submit().wait()
    assert torch.from_dlpack(stored).sum() == 32 and (stored.read() == 0x3F80).all()
    stored.write(stored.read())
    assert torch.from_dlpack(stored).sum() == 32
    stored.write(torch.full((4, 8), 2, dtype=torch.bfloat16))
    assert torch.from_dlpack(stored).sum() == 64


def test_a_model_reads_what_a_shader_wrote(gpu, torch, counting):
    graph, x = counting
    model, y = torch.nn.Linear(256, 3).to(gpu.device), graph.buffer("y", 3)
    graph.cuda(x.read(), y.write(), label="model")(lambda x, y: y.copy_(model(x.float())))
    on_host, on_gpu = graph.output(y), graph.keep(y)
    run = graph.compile().submit(start=2)
    expected = model(torch.arange(2.0, 258, device=gpu.device)).detach()
    torch.testing.assert_close(run.tensor(on_gpu), expected)
    torch.testing.assert_close(torch.from_numpy(run.read(on_host)), expected.cpu())
    assert run.tensor(on_gpu).data_ptr() == run.array(on_gpu).address


def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1]) if sys.platform == "linux" else 0


def test_stamped_frames_arrive_right_with_flat_memory(gpu, torch, counting):
    graph, x = counting
    y = graph.buffer("y", 256, "int32")
    graph.cuda(x.read(), y.write(), label="negate")(lambda x, y: torch.neg(x, out=y))
    on_host, on_gpu = graph.output(y), graph.keep(x)
    frames = 1000 if gpu.software else 10_000
    count, uses = np.arange(256), []
    total = torch.zeros(256, dtype=torch.int64, device=gpu.device)
    inputs = ({"start": frame} for frame in range(frames))
    for frame, run in enumerate(graph.compile().stream(inputs, depth=3)):
        assert np.array_equal(run.read(on_host), -(count + frame))
        total += run.tensor(on_gpu)
        if frame in (frames // 10, frames - 10):
            gc.collect()
            torch_bytes = 0 if gpu.software else torch.cuda.memory_allocated()
            on_host_now = sys.getallocatedblocks(), resident_pages()
            uses.append((gpu.memory().allocations, torch_bytes, *on_host_now))
    assert total.tolist() == list(count * frames + sum(range(frames)))
    allocations, torch_bytes, objects, pages = np.subtract(uses[1], uses[0])
    assert (allocations, torch_bytes) == (0, 0) and objects < 500 and pages < 2000


@pytest.mark.parametrize("call", ["item", "synchronize"])
def test_a_step_may_block_on_the_device(gpu, torch, counting, call):
    graph, x = counting
    gate, seen = graph.gate("go"), []

    @graph.cuda(x.update())
    def blocking(x):
        if call == "synchronize" and x.is_cuda:
            torch.cuda.synchronize()
        seen.append(x[0].item())

    graph.cuda(x.update(), label="gated", after=gate)(lambda x: x.add_(1))
    result, pipeline = graph.output(x), graph.compile()
    runs = [pipeline.submit(start=start) for start in range(8)]
    for start, run in reversed(list(enumerate(runs))):
        run.open(gate)
        assert run.read(result)[0] == start + 1
    assert sorted(seen) == list(range(8))


def test_tensors_outlive_their_step_run_and_pipeline(torch, counting):
    graph, x = counting
    hoard = []
    graph.cuda(x.read(), label="hoard")(hoard.append)
    kept = graph.keep(x)
    with graph.compile() as pipeline:
        tensors = [pipeline.submit(start=start).tensor(kept) for start in range(3)]
    del pipeline
    assert [tensor[0].item() for tensor in tensors] == [0, 1, 2]
    del tensors
    assert sorted(tensor[0].item() for tensor in hoard) == [0, 1, 2]


def test_the_callers_tensor_is_updated_in_place(gpu, torch):
    graph = gpu.graph()
    x, y = graph.argument("x", (2, 3)), graph.buffer("y", (2, 3))
    graph.copy("to Vulkan", x, y)
    graph.cuda(x.update(), label="double")(lambda x: x.mul_(2))
    result, pipeline = graph.output(y), graph.compile()
    mine = torch.zeros(3, 3, device=gpu.device)
    for value in (1, 2):
        side = None if gpu.software else torch.cuda.Stream()
        with torch.cuda.stream(side) if side else torch.no_grad():
            if side:
                torch.cuda.synchronize()
                torch.cuda._sleep(CYCLES)
            run = pipeline.submit(x=mine.fill_(value)[1:])
            run.order_stream(side or 0)
            assert mine[:, 0].tolist() == [value, 2 * value, 2 * value]
        assert (run.read(result) == value).all()
    with pytest.raises(crosswire.InvalidError, match="contiguous"):
        pipeline.submit(x=torch.zeros(3, 2, device=gpu.device).T)


def test_a_tensor_is_exported_with_its_own_device_current(torch, monkeypatch):
    current = [0]

    @contextlib.contextmanager
    def device(ordinal):
        current.append(ordinal)
        yield
        current.pop()

    class OnSecondGpu(torch.Tensor):
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream):
            assert (current[-1], stream) == (1, 1)
            return torch.utils.dlpack.to_dlpack(self)

    monkeypatch.setattr(torch.cuda, "device", device)
    tensor = torch.ones(4).as_subclass(OnSecondGpu)
    _, address = borrow(tensor, "it", Layout((4,), "float32"), (2, 1), written=False)
    assert (address, current) == (tensor.data_ptr(), [0])


@pytest.mark.gpu
def test_a_tensor_on_a_second_gpu_is_taken(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two NVIDIA GPUs")
    gpu = crosswire.Gpu(1)
    graph, mine = gpu.graph(), torch.ones(4, device=gpu.device)
    graph.cuda(graph.argument("x", 4).update(), label="double")(lambda x: x.mul_(2))
    graph.compile().submit(x=mine).wait()
    assert mine.tolist() == [2] * 4 and torch.cuda.current_device() == 0


@pytest.mark.gpu
def test_a_dropped_result_is_not_reused_while_its_stream_reads(torch, counting):
    graph, x = counting
    kept, pipeline, copies = graph.keep(x), graph.compile(max_runs=2), []
    with torch.cuda.stream(torch.cuda.Stream()):
        for start in range(5):
            tensor = pipeline.submit(start=start).wait().tensor(kept)
            torch.cuda._sleep(CYCLES)
            copies.append(tensor.clone())
            del tensor
        assert [copy[0].item() for copy in copies] == list(range(5))


@pytest.mark.gpu
def test_another_stream_that_takes_a_steps_array_is_joined_both_ways(torch, counting):
    graph, x = counting
    side = torch.cuda.Stream()

    @graph.cuda(x.update(), arrays="dlpack")
    def elsewhere(x):
        torch.cuda._sleep(2 * CYCLES)
        torch.as_tensor(x, device="cuda").add_(1)
        with torch.cuda.stream(side):
            tensor = torch.from_dlpack(x)
            torch.cuda._sleep(CYCLES)
            tensor.mul_(10)

    result, pipeline = graph.output(x), graph.compile()
    assert [pipeline.submit(start=start).read(result)[0] for start in (1, 2)] == [20, 30]


@pytest.mark.gpu
def test_a_persistent_tensor_is_ordered_by_after(gpu, torch):
    stored, graph = gpu.persistent("stored", 4), gpu.graph()
    result, pipeline = graph.output(graph.use(stored)), graph.compile()
    for value in (1, 2):
        torch.cuda._sleep(CYCLES)
        torch.from_dlpack(stored).fill_(value)
        assert pipeline.submit(after=torch.cuda.current_stream()).read(result)[0] == value


@pytest.mark.parametrize("first", ["torch", "crosswire"])
def test_either_may_be_imported_first(python, torch, gpu, first):
    lines = [f"import torch; two = torch.tensor(2.0, device={gpu.device!r})", "gpu = open_gpu()"]
    script = f"""
        {"; ".join(lines if first == "torch" else reversed(lines))}
        graph = gpu.graph()
        x = graph.buffer("x", 4)
        graph.fill("fill", x, 3)
        graph.cuda(x.update(), label="double")(lambda x: x.mul_(two))
        kept, pipeline = graph.keep(x), graph.compile()
        result = pipeline.submit().tensor(kept)
        print(result.sum().item())
        in_flight = [pipeline.submit() for _ in range(3)]
    """
    assert python(script) == "24.0\n"


@pytest.mark.gpu
def test_cudnn_attends_with_large_heads_beside_a_gpu_without_inlining(python):
    """In a process of its own, where no other `Gpu` has the extension."""
    printed = python("""
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        gpu = open_gpu(inlining=False)
        for size in (128, 256):
            q, k, v = torch.randn(3, 1, 4, 1024, size, device=gpu.device, dtype=torch.float16)
            results = []
            for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH):
                with sdpa_kernel(backend):
                    results.append(torch.nn.functional.scaled_dot_product_attention(q, k, v))
            print(gpu.has_vulkan and torch.allclose(*results, atol=5e-3))
    """)
    assert printed.split() == ["True", "True"]


def test_inlining_beside_pytorch_is_warned_of_unless_it_was_chosen(gpu, torch, caplog):
    for inlining in (True, False):
        crosswire.Gpu(software=gpu.software, inlining=inlining)
    assert not caplog.records
    crosswire.Gpu(software=gpu.software)
    uses_cudnn = not gpu.software and torch.cuda.get_device_capability() >= (9, 0)
    assert ("`inlining=False`" in caplog.text) == uses_cudnn
