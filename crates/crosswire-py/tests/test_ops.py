"""Shaders as PyTorch operators."""

import importlib
from pathlib import Path

import pytest

import crosswire


@pytest.fixture(scope="module")
def shader(gpu, programs):
    return lambda entry: gpu.shader(programs / "op.wgsl", entry=entry)


@pytest.fixture(scope="module")
def grow(gpu, torch, shader):
    return gpu.op("grow", shader("grow"), backward=shader("grow_backward"))


@pytest.fixture(scope="module")
def scale(gpu, torch, shader):
    return gpu.op("scale it", shader("scale_and_count"), shapes=lambda x, *_: [x.shape, ()])


@pytest.fixture(scope="module")
def sample(gpu, torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "examples")
        return importlib.import_module("fit_texture").make_sampler(gpu)


@pytest.fixture
def random(gpu, torch):
    torch.manual_seed(0)
    return lambda *shape, **options: torch.randn(shape, device=gpu.device, **options)


def grid_sample(torch, texels, points):
    picture = texels.permute(2, 0, 1)[None]
    sampled = torch.nn.functional.grid_sample(picture, points[None], align_corners=False)
    return sampled[0].permute(1, 2, 0)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0, 2), (1000,), (7, 33, 5)])
def test_it_runs_at_any_shape(torch, grow, random, shape):
    x, offset = random(*shape), random(1)
    torch.testing.assert_close(grow(x, offset), x.exp() + offset[0])


def test_numbers_fill_the_push_constants_and_a_sum_starts_at_zero(torch, scale, random):
    x = random(300)
    for gain in (0.5, 3):
        y, positives = scale(x, gain, 2, -5)
        torch.testing.assert_close(y, gain * x + 7)
        assert (positives.dtype, positives.item()) == (torch.uint32, (x > 0).sum().item())


def test_bilinear_sampling_and_its_gradients_are_grid_samples(torch, sample, random):
    texels, points = random(9, 13, 3, requires_grad=True), random(20, 30, 2, requires_grad=True)
    incoming = random(20, 30, 3)
    found, expected = sample(texels, points), grid_sample(torch, texels, points)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    gradients = [torch.autograd.grad(y, (texels, points), incoming) for y in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Input #")
def test_bilinear_sampling_passes_gradcheck(torch, sample, random):
    # Each point is well inside a cell, where sampling is smooth. The shader works in float32.
    points = (torch.tensor([[0.3, 1.6], [2.5, 0.4], [-0.5, 2.7]]) * 2 + 1) / 4 - 1
    inputs = random(4, 4, 3, requires_grad=True), points.to(random(1).device).requires_grad_()
    assert torch.autograd.gradcheck(sample, inputs, eps=1e-2, atol=1e-3, nondet_tol=1e-5)


def test_gradients_may_arrive_expanded_or_as_slices(torch, grow, random):
    x, offset = random(50, requires_grad=True), random(1)
    weights = random(53)
    (torch.cat([random(3), grow(x, offset)]) @ weights + grow(x, offset).sum()).backward()
    torch.testing.assert_close(x.grad, x.exp() * (weights[3:] + 1), atol=1e-4, rtol=1e-4)


def test_pytorchs_own_checks_pass(torch, grow, random):
    results = torch.library.opcheck(grow, (random(4, 5, requires_grad=True), random(1)))
    assert set(results.values()) == {"SUCCESS"}


def test_it_compiles_as_one_graph_at_changing_shapes(gpu, torch, sample, random):
    def loss(sampler, texels, points):
        return sampler(2 * texels, points.sin()).square().sum()

    backend = "aot_eager" if gpu.software else "inductor"
    compiled = torch.compile(lambda *given: loss(sample, *given), fullgraph=True, backend=backend)
    for side in (5, 8, 11):
        inputs = random(side, 6, 3, requires_grad=True), random(4, side, 2, requires_grad=True)
        losses = compiled(*inputs), loss(lambda *given: grid_sample(torch, *given), *inputs)
        gradients = [torch.autograd.grad(each, inputs) for each in losses]
        torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("capture", [False, True])
def test_it_runs_inside_a_step(gpu, torch, grow, counting, capture):
    graph, x = counting
    y, offset = graph.buffer("y", 256), torch.ones(1, device=gpu.device)

    @graph.cuda(x.reshape(256, "int32").read(), y.write(), capture=capture)
    def step(x, y):
        y.copy_(grow(x / 256, offset))

    result, pipeline = graph.output(y), graph.compile()
    for start in range(4):
        expected = ((torch.arange(256) + start) / 256).exp() + 1
        torch.testing.assert_close(torch.tensor(pipeline.submit(start=start).read(result)), expected)


@pytest.mark.gpu
def test_it_follows_the_current_stream_and_is_captured(torch, grow, random):
    x, offset, graph = random(1 << 20), random(1), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        torch.cuda._sleep(20_000_000)
        torch.testing.assert_close(grow(x.mul_(0.5), offset), x.exp() + offset)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        y = grow(x, offset)
    x.copy_(random(1 << 20))
    graph.replay()
    torch.testing.assert_close(y, x.exp() + offset)


def test_wrong_tensors_and_numbers_are_named(gpu, torch, shader, grow, scale, random):
    x, offset = random(8, 8), random(1)
    heights = gpu.op("heights", shader("heights"), shapes=lambda corners: len(corners))
    mistakes = {
        "`x` is torch.float64, but the shader takes torch.float32": lambda: grow(x.double(), offset),
        r"`x` has shape \[8, 8\] and strides \[1, 8\]": lambda: grow(x.T, offset),
        "`x` is at 0x.*multiple of 16": lambda: grow(x.flatten()[1:], offset),
        "`offsets` has 0 bytes": lambda: grow(x, offset[:0]),
        "`shift` is i32, and cannot hold 2147483648": lambda: scale(x, 1.0, 2**31, 0),
        "`corners` does not suit.*16 bytes apart": lambda: heights(random(4, 3)),
        "no `grad_offsets`": lambda: grow(x, random(1, requires_grad=True)).sum().backward(),
    }
    if not gpu.software:
        mistakes["`offsets` is on cpu"] = lambda: grow(x, offset.cpu())
    for message, mistake in mistakes.items():
        with pytest.raises(crosswire.InvalidError, match=message):
            mistake()
    corners = random(4, 4)
    assert heights(corners).equal(corners[:, 2])


@pytest.mark.usefixtures("torch")
def test_unsuitable_shaders_are_refused(gpu, shader):
    def wgsl(declaration, statement):
        source = f"@group(0) @binding(0) var{declaration}; @compute @workgroup_size(1) fn main()"
        return gpu.shader(f"{source} {{ {statement}; }}")

    image = wgsl(" t: texture_storage_2d<r32float, write>", "textureStore(t, vec2i(), vec4f())")
    for message, forward, backward in [
        ("`t`, which is not a buffer", image, None),
        ("writes no buffer", wgsl("<storage> x: f32", "let y = x"), None),
        ("pass `shapes`", wgsl("<storage, read_write> x: f32", "x = 1.0"), None),
        ("reads `corners`, which is none of", shader("grow"), shader("heights")),
        ("takes a `Shader`, not a `str`", "fn main() {}", None),
    ]:
        with pytest.raises(crosswire.InvalidError, match=message):
            gpu.op("wrong", forward, backward=backward)
