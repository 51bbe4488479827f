"""Arrays are shared in place, and stay valid for as long as they are held."""

import gc

import numpy as np
import pytest

import crosswire

COUNT = np.arange(256, dtype="uint32")


@pytest.fixture
def software():
    return crosswire.Gpu(software=True)


def test_a_cuda_step_gets_host_arrays_on_the_software_path(software):
    stored, graph = software.persistent_from("stored", np.int16([[1, 2], [3, 4]])), software.graph()
    y = graph.buffer("y", (2, 2), "int16")

    @graph.cuda(y.write(), graph.use(stored).read(), arrays="dlpack")
    def transpose(y, x):
        assert crosswire.current_step().stream is None
        assert not hasattr(x, "__cuda_array_interface__")
        for shared in (np.from_dlpack(x), np.asarray(x)):
            assert shared.ctypes.data == stored.address and not shared.flags.writeable
        with pytest.raises(BufferError):
            x.__dlpack__(copy=True)
        np.asarray(y)[:] = np.from_dlpack(x).T

    kept = graph.keep(y)
    assert np.from_dlpack(graph.compile().submit().array(kept)).tolist() == [[1, 3], [2, 4]]


def test_a_view_keeps_its_run_from_being_reused(counting):
    graph, x = counting
    result, pipeline = graph.output(x), graph.compile()
    first = pipeline.submit(start=0).view(result)
    for start in range(1, 5):
        assert pipeline.submit(start=start).read(result)[0] == start
    assert np.array_equal(first, COUNT) and not first.flags.writeable


def test_a_steps_array_holds_its_memory_until_it_is_dropped(software):
    graph, kept = software.graph(), []

    @graph.cuda(graph.buffer("x", 1 << 24).write(), arrays="dlpack")
    def hoard(x):
        np.asarray(x)[:] = 3
        kept.extend([np.from_dlpack(x), x.__dlpack__()])

    with graph.compile() as pipeline:
        pipeline.submit().wait()
    assert (kept[0] == 3).all()
    used = software.memory()
    kept.pop(0)
    assert software.memory() == used
    kept.clear()
    left = software.memory()
    assert used.device + used.pinned - left.device - left.pinned >= 4 << 24


def test_arrays_outlive_their_gpu():
    gpu, kept = crosswire.Gpu(software=True), []
    graph = gpu.graph()
    x = graph.buffer("x", 1 << 20)
    graph.fill("fill", x, 2)
    graph.host(x.read(), label="hoard")(kept.append)
    result = graph.keep(x)
    kept.append(np.from_dlpack(graph.compile().submit().wait().array(result)))
    kept.append(np.asarray(gpu.persistent_from("stored", np.full(9, 2))))
    del gpu, graph
    while kept:
        gc.collect()
        assert (kept.pop() == 2).all()


def test_the_callers_arrays_are_used_in_place_and_in_order(software):
    graph = software.graph()
    x, y = graph.argument("x", (2, 2), "int32"), graph.buffer("y", (2, 2), "int32")
    gate = graph.gate("go")

    @graph.cuda(x.update(), graph.input("digit"), arrays="cupy", after=gate)
    def append(x, digit):
        x[:] = x * 10 + digit

    graph.copy("to Vulkan", x, y)
    result, pipeline, mine = graph.output(y), graph.compile(), np.zeros((2, 2), "int32")
    first, second = pipeline.submit(x=mine, digit=1), pipeline.submit(x=mine, digit=2)
    second.open(gate)
    with pytest.raises(TimeoutError):
        second.wait(0.1)
    first.open(gate)
    assert (second.read(result) == 12).all() and (mine == 12).all()

    for wrong, message in [
        (mine.T, "contiguous"),
        (mine.astype("float32"), r"int32\[2, 2\], but float32"),
        (np.broadcast_to(mine, (2, 2)), "read-only"),
        (mine.tolist(), "not a list"),
    ]:
        with pytest.raises(crosswire.InvalidError, match=message):
            pipeline.submit(x=wrong, digit=0)


@pytest.mark.gpu
@pytest.mark.parametrize("arrays", ["cupy", "dlpack"])
def test_cupy_works_on_the_steps_stream(counting, arrays):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    graph, x = counting

    @graph.cuda(x.update(), arrays=arrays)
    def double(x):
        assert cupy.cuda.get_current_stream().ptr == crosswire.current_step().stream
        assert cupy.asarray(x).data.ptr == cupy.from_dlpack(x).data.ptr
        cupy.asarray(x)[:] *= 2

    kept, pipeline = graph.keep(x), graph.compile()
    for take in (cupy.from_dlpack, cupy.asarray):
        assert np.array_equal(take(pipeline.submit(start=1).array(kept)).get(), (COUNT + 1) * 2)


@pytest.mark.gpu
def test_jax_reads_a_steps_array_and_a_result(counting):
    jnp = pytest.importorskip("jax.numpy", reason="needs JAX")
    graph, x = counting
    seen = []

    @graph.cuda(x.read(), arrays="dlpack")
    def read(x):
        array = jnp.from_dlpack(x)
        seen.append((array.unsafe_buffer_pointer() == x.address, int(array[0])))

    kept, pipeline = graph.keep(x), graph.compile()
    for start in range(3):
        assert np.array_equal(
            jnp.from_dlpack(pipeline.submit(start=start).array(kept)), COUNT + start
        )
    assert seen == [(True, start) for start in range(3)]
