"""Graphs: their resources, inputs and results, and compiling them. Its bases add the steps."""

import warnings
from typing import Any, TypeVar, overload

from . import _native
from ._errors import InvalidError, in_python
from ._memory import Persistent, PersistentImage
from ._pictures import Pictures
from ._rendering import Rendering
from ._resources import Argument, Buffer, Image, ImageKind, Input, Kept, Output, Param, Ring, packer
from ._run import Pipeline, Wrappers
from ._steps import expect
from ._types import Layout, ShapeLike, whole

AnyInput = TypeVar("AnyInput", bound=Input)

MOST_SLOTS = 4096


class Graph(Rendering, Pictures):
    """Steps in the order you would run them, each saying what it touches. `Gpu.graph` starts one.

    A run's result is as if they had run in that order. A dtype is a name such as `"bfloat16"`, or
    NumPy's or PyTorch's. Most mistakes are reported by `compile`.
    """

    def __init__(self, gpu: _native.Gpu, wrappers: Wrappers, timeout: float) -> None:
        super().__init__(gpu)
        self._wrappers = wrappers
        self._timeout = timeout
        # Whether runs use memory that the caller can reach.
        self._lends_memory = False

    def buffer(self, label: str, shape: ShapeLike, dtype: Any = "float32") -> Buffer:
        """A buffer that belongs to one run. Those whose lives do not overlap share memory."""
        layout = Layout.of(shape, dtype)
        return Buffer(label, layout, self._native.buffer(label, layout.nbytes))

    def ring(self, label: str, shape: ShapeLike, dtype: Any = "float32", *, slots: int = 3) -> Ring:
        """Buffers that all runs share. Writing a slot waits for its last reader, so that uploads run
        ahead by `slots` and no more.
        """
        if not 1 <= slots <= MOST_SLOTS:
            raise InvalidError(f"ring {label!r} has {slots} slots, but must have 1 to {MOST_SLOTS}")
        layout = Layout.of(shape, dtype)
        natives = enumerate(self._native.ring(label, layout.nbytes, slots))
        return Ring([Buffer(f"{label}[{slot}]", layout, native) for slot, native in natives])

    def image(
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
    ) -> Image:
        """An image that belongs to one run, in a format such as `"rgba32float"` or `"depth32float"`.

        `samples` gives each texel several, for antialiasing. A `cube` has six square layers, or a
        multiple of six if `layers` says so.
        """
        kind = ImageKind.of(width, height, format, layers, depth, levels, samples, cube)
        return Image(label, kind, self._native.image(label, kind.native))

    @overload
    def use(self, persistent: Persistent) -> Buffer: ...
    @overload
    def use(self, persistent: PersistentImage) -> Image: ...
    def use(self, persistent: Persistent | PersistentImage) -> Buffer | Image:
        """Brings in a buffer or image that keeps its contents."""
        expect("`use`", persistent, Persistent, PersistentImage)
        label = persistent.label
        if isinstance(persistent, Persistent):
            self._lends_memory = True
            native = self._native.use_memory(persistent._native)
            return Buffer(label, persistent._layout, native, _is_persistent=True)
        return Image(label, persistent._kind, self._native.use_image(persistent._native))

    def argument(self, label: str, shape: ShapeLike, dtype: Any = "float32") -> Buffer:
        """A buffer that is each run's own tensor or `Persistent`, in place.

        Vulkan cannot reach a tensor that another library allocated: `copy` it to a buffer first.
        """
        self._check_label(label)
        layout = Layout.of(shape, dtype)
        buffer, slot = self._native.argument(label, layout.nbytes)
        return Buffer(label, layout, buffer, self._declare(Argument(label, slot, layout)))

    def param(self, label: str, dtype: Any = "float32", *, shape: ShapeLike = ()) -> Param:
        """A scalar, or a small array, that each run sets."""
        self._check_label(label)
        layout = Layout.of(shape, dtype)
        number = layout.dtype if layout.shape else layout.dtype.replace("bool", "uint8")
        native = self._native.param(label, (number, layout.shape))
        return self._declare(Param(label, native, layout, packer(label, layout)))

    def size(self, label: str, most: int) -> Param:
        """A uint32 count that each run sets. `submit` refuses one above `most`."""
        self._check_label(label)
        native = self._native.size(label, whole(most, "`most`"))
        layout = Layout((), "uint32")
        return self._declare(Param(label, native, layout, packer(label, layout)))

    def input(self, label: str) -> Input:
        """Any Python object that each run gives to its functions."""
        self._check_label(label)
        return self._declare(Input(label))

    def output(self, source: Buffer | Image) -> Output:
        """Copies a buffer or image, as it is at this point, to the host."""
        expect("a result", source, Buffer, Image)
        return Output(self._native.output(source._as_buffer()._native), source._layout)

    def keep(self, source: Buffer | Image) -> Kept:
        """Keeps a buffer on the GPU as its run leaves it, or an image's texels as they are here."""
        expect("a result", source, Buffer, Image)
        if isinstance(source, Image):
            image = source
            source = self.buffer(f"{image.label} (texels)", image._as_buffer().shape, image.dtype)
            self.copy(f"copy {image.label}", image, source)
        return Kept(self._native.keep(source._native), source._layout)

    def compile(
        self,
        *,
        max_runs: int = 64,
        timeout: float | None = None,
        translate: bool = False,
        inline: bool = True,
        group: bool = True,
        group_runs: bool = True,
        replay: bool = True,
        alias: bool = True,
    ) -> Pipeline:
        """Checks and plans the graph, which cannot be used afterwards.

        `max_runs` bounds the runs that are unfinished or still held, and `timeout` replaces the
        `Gpu`'s. `translate` lets WGSL compute shaders, copies and fills run in CUDA where that saves
        a crossing, which may change the last bits of floating-point results. The rest turn off
        optimisations, none of which changes a result.

        It gives a `RuntimeWarning` for each argument whose type is probably not its shader's.
        """
        for function in self._functions:
            function.prepare()
        switches = translate, inline, group, group_runs, replay, alias
        timeout = self._timeout if timeout is None else timeout
        native = self._native.compile(
            switches, whole(max_runs, "`max_runs`"), timeout, self._lends_memory
        )
        for warning in native.plan().warnings:
            warnings.warn(in_python(warning), RuntimeWarning, stacklevel=2)
        functions, self._functions = self._functions, []
        inputs, written = dict(self._inputs), set(self._written)
        return Pipeline(native, self._gpu, self._wrappers, functions, inputs, written, self._gated)

    def _check_label(self, label: str) -> None:
        if label == "after" or label in self._inputs:
            raise InvalidError(
                f"`submit` already takes {label!r}\nhelp: give this input another label"
            )

    def _declare(self, new: AnyInput) -> AnyInput:
        self._inputs[new.label] = new
        self._lends_memory |= not isinstance(new, Param)
        return new
