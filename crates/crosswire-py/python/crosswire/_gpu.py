"""The device, and what is made on it."""

import logging
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import InvalidError
from ._graph import Graph
from ._memory import Persistent, PersistentImage, Pinned
from ._resources import ImageKind
from ._run import Wrappers
from ._steps import Kernel, expect
from ._types import Layout, ShapeLike, as_tuple, on_host, whole
from ._window import Window

Code: TypeAlias = "str | bytes | os.PathLike[str]"
Constants: TypeAlias = Mapping[str, float] | Mapping[int, float] | Mapping[str | int, float]

LONGEST_SIDE = 16_384

INLINING_BREAKS_CUDNN = (
    "crosswire: while a `Gpu` can inline kernels, NVIDIA's driver may refuse cuDNN's attention for "
    "heads of 128 or more, and PyTorch then fails in `mha_graph.execute`. Open it with "
    "`inlining=False` to avoid that, or with `inlining=True` to keep inlining without this message."
)


@dataclass(frozen=True)
class MemoryUse:
    """The bytes of GPU and of pinned host memory that a `Gpu` holds, the most that it has held of
    each, and the number of allocations so far.
    """

    device: int
    pinned: int
    peak_device: int
    peak_pinned: int
    allocations: int


class Trace:
    """A trace that is being recorded. It finishes at the end of a `with` block, which writes it to
    its path piece by piece.
    """

    def __init__(self, gpu: _native.Gpu, path: "str | os.PathLike[str] | None") -> None:
        self._path = path
        self._native = _native.Trace(gpu)
        self._json: str | None = None
        self._written: Path | None = None

    def finish(self) -> str:
        """Stops, and gives the trace as JSON that Perfetto opens. With a path, it writes it too."""
        if self._json is None and self._written:
            self._json = self._written.read_text("utf-8")
        elif self._json is None:
            self._json = self._native.finish()
            if self._path is not None:
                Path(self._path).write_text(self._json, encoding="utf-8")
        return self._json

    def __enter__(self) -> "Trace":  # noqa: PYI034 (Python 3.10 has no `Self`)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._path is None or self._json is not None:
            self.finish()
        elif not self._written:
            try:
                self._native.write_to(self._path)
                self._written = Path(self._path).absolute()
            except OSError:
                self.finish()  # It keeps the trace, and raises with the file's name.


def _load(code: Code) -> str | bytes:
    if not isinstance(code, os.PathLike):
        return code
    path = Path(code)
    return path.read_bytes() if path.suffix in (".spv", ".cubin") else path.read_text("utf-8")


def _constants(given: Constants | None) -> list[tuple[str, float]]:
    if not isinstance(given, Mapping | None):
        raise InvalidError(f"`constants` is a dict, not a {type(given).__name__}")
    pairs = []
    for name, value in (given or {}).items():
        number = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, int | float):
            raise InvalidError(f"constant {name!r} must be a number or a bool, not {value!r}")
        pairs.append((str(name), number))
    return pairs


class Gpu:
    """One GPU, paired across Vulkan and CUDA.

    `device` is CUDA's number for it; by default it is the first that both APIs list. It never falls
    back by itself. With `software=True` it is any Vulkan device, and CUDA steps get host arrays.
    With `cuda_only=True` it needs no Vulkan: shaders are translated, and a draw is refused.
    `timeout` is how many seconds a wait lasts. `validate` turns on Vulkan's validation layer.
    `require_vulkan` names further device extensions and features, as the specification does.

    `inlining=False` leaves out the extension that runs kernels inside Vulkan. Pass it if you use
    PyTorch's attention: with that extension, NVIDIA's driver refuses cuDNN's largest kernels. By
    default it is on, and a warning is logged where that may matter.
    """

    def __init__(
        self,
        device: int | None = None,
        *,
        software: bool = False,
        cuda_only: bool = False,
        timeout: float = 60.0,
        validate: bool | None = None,
        require_vulkan: Sequence[str] = (),
        inlining: bool | None = None,
    ) -> None:
        device = None if device is None else whole(device, "`device`")
        further = as_tuple(require_vulkan)
        switches = [software, cuda_only, True if inlining is None else inlining]
        self._native = _native.Gpu(switches, device, timeout, validate, further)
        # PyTorch chooses cuDNN's attention from Hopper on.
        is_recent = (self._native.compute_capability() or (0, 0)) >= (9, 0)
        if inlining is None and self.has_vulkan and is_recent and "torch" in sys.modules:
            logging.getLogger("crosswire").warning(INLINING_BREAKS_CUDNN)
        self._timeout = timeout
        self._wrappers: Wrappers = weakref.WeakValueDictionary()

    @property
    def name(self) -> str:
        """The device's name."""
        return self._native.name()

    @property
    def software(self) -> bool:
        """Whether the host stands in for CUDA."""
        return self._native.ordinal() is None

    @property
    def has_vulkan(self) -> bool:
        """Whether it has Vulkan, as it does unless it was opened with `cuda_only`."""
        return self._native.has_vulkan()

    @property
    def device(self) -> str:
        """Where the arrays of CUDA steps are, as PyTorch names it: `"cuda:0"`, or `"cpu"`."""
        return "cpu" if self.software else f"cuda:{self._native.ordinal()}"

    def memory(self) -> MemoryUse:
        """The memory that this `Gpu` has allocated."""
        return MemoryUse(*self._native.memory())

    def graph(self) -> Graph:
        """Starts an empty graph."""
        return Graph(self._native, self._wrappers, self._timeout)

    def shader(
        self, source: Code, *, entry: str | None = None, constants: Constants | None = None
    ) -> _native.Shader:
        """Compiles a compute shader: WGSL text, SPIR-V bytes, or the `Path` of either.

        WGSL is bounds-checked. SPIR-V is trusted to be valid, and to stay within its buffers.
        `constants` sets WGSL's overrides or SPIR-V's specialization constants, by name or id.
        """
        return self._native.shader((_load(source), entry, _constants(constants)))

    def program(
        self,
        vertex: Code,
        fragment: "Code | None" = None,
        *,
        vertex_entry: str | None = None,
        fragment_entry: str | None = None,
        constants: Constants | None = None,
    ) -> _native.Program:
        """Compiles a vertex and a fragment shader, by default from one source, as for `shader`.

        Each of `constants` is set in whichever of the two has it.
        """
        fragment = vertex if fragment is None else fragment
        values = _constants(constants)
        return self._native.program(
            (_load(vertex), vertex_entry, values), (_load(fragment), fragment_entry, values)
        )

    def kernel(
        self,
        source: Code,
        entry: str,
        *,
        twin: Callable[..., object] | None = None,
        options: Sequence[str] = (),
        ptx: bool = False,
    ) -> Kernel:
        """Compiles and loads a kernel: CUDA C++ or PTX text, a trusted cubin's bytes, or a `Path`.

        `options` go to NVRTC. The software path calls `twin` in the kernel's place, once a launch,
        with NumPy arrays.
        """
        ptx = ptx or (isinstance(source, os.PathLike) and Path(source).suffix == ".ptx")
        return Kernel(
            entry, self._native.kernel(_load(source), ptx, entry, as_tuple(options)), twin
        )

    def op(
        self,
        name: str,
        shader: _native.Shader,
        *,
        shapes: Callable[..., Any] | None = None,
        threads: Callable[..., Any] | None = None,
        backward: _native.Shader | None = None,
        backward_threads: Callable[..., Any] | None = None,
    ) -> Callable[..., Any]:
        """Makes a WGSL shader a PyTorch operator, which runs on the current stream with no copy.

        The operator takes a tensor for each buffer that the shader only reads, in the order of their
        bindings, then each number of its push constants. It gives the buffers that the shader writes.

        `shapes` and `threads` are called with the same arguments. The first gives the output's
        shape, or a list of shapes for several: by default, the first input's. The second gives one
        to three counts: by default, a thread for each element of the first output.

        `backward` finds the gradients, on `backward_threads` or else the same threads. It reads
        inputs and outputs by their names in `shader`, and an output's gradient as `grad_NAME`. It
        writes an input's gradient as `grad_NAME`, which starts as zeros.
        """
        from ._op import Backward, Forward, TensorShader

        def on_tensors(label: str, given: _native.Shader) -> TensorShader:
            expect(label, given, _native.Shader)
            return TensorShader(label, self._native, self.device, given)

        first = on_tensors(f"op {name!r}", shader)
        second = backward and on_tensors(f"the backward shader of op {name!r}", backward)
        forward = Forward(name, first, shapes, threads)
        if second:
            Backward(name, forward, second, backward_threads)
        return forward.operator

    def persistent(self, label: str, shape: ShapeLike, dtype: Any = "float32") -> Persistent:
        """Allocates zeroes that keep their contents from run to run."""
        return Persistent(self._native, label, Layout.of(shape, dtype))

    def persistent_from(self, label: str, data: Any) -> Persistent:
        """Allocates a copy of a NumPy array or a PyTorch tensor."""
        persistent = Persistent(self._native, label, on_host(data)[1])
        persistent.write(data)
        return persistent

    def persistent_image(
        self,
        label: str,
        width: int,
        height: int,
        format: str = "rgba8unorm",
        *,
        layers: int | None = None,
        depth: int | None = None,
        levels: int = 1,
        samples: int = 1,
        cube: bool = False,
    ) -> PersistentImage:
        """Allocates a zeroed image that keeps its contents. It takes what `Graph.image` takes."""
        kind = ImageKind.of(width, height, format, layers, depth, levels, samples, cube)
        return PersistentImage(self._native, label, kind)

    def pinned(self, data: Any) -> Pinned:
        """Copies a NumPy array or a PyTorch tensor to pinned host memory."""
        return Pinned(self._native, data)

    def window(self, title: str, width: int, height: int, *, vsync: bool = True) -> Window:
        """Opens a window on the desktop. With `vsync`, each frame waits for the display's refresh."""
        if not all(0 < whole(side, "a side of a window") <= LONGEST_SIDE for side in (width, height)):
            raise InvalidError(f"a window's sides are 1 to {LONGEST_SIDE}, not {width}x{height}")
        return Window(_native.Window(self._native, title, (width, height), vsync), self.graph)

    def trace(self, path: "str | os.PathLike[str] | None" = None) -> Trace:
        """Starts to time every step of this GPU's runs. There is one trace at a time."""
        return Trace(self._native, path)

    def __repr__(self) -> str:
        return f"<crosswire.Gpu {self.name!r} with arrays on {self.device}>"
