"""The part of `Graph` that declares steps, apart from those of `_rendering` and `_pictures`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from . import _native
from ._calls import Arrays, Function
from ._capture import Pools
from ._errors import InvalidError
from ._memory import Persistent, PersistentImage, Pinned
from ._operands import operand
from ._resources import Access, Buffer, Head, Image, Input, Param
from ._staging import Copies, Staging
from ._types import NUMPY, Layout, as_tuple, fitting, whole


@dataclass(frozen=True, eq=False)
class Step:
    """A step of a graph, for a later one's `after`."""

    label: str
    _native: "_native.Step" = field(repr=False)


class Gate(Step):
    """A step that the caller completes, once a run, with `Run.open`."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """A CUDA kernel, ready for `Graph.launch`. `name` is its entry point."""

    name: str
    _native: "_native.Kernel" = field(repr=False)
    _twin: Callable[..., object] | None = field(repr=False)


After: TypeAlias = Step | Sequence[Step]
Count: TypeAlias = int | Param
Decorator: TypeAlias = Callable[[Callable[..., object]], Step]


_USE = "\nhelp: bring it into the graph with `Graph.use`"


def expect(taker: str, value: object, *kinds: type) -> None:
    """Refuses a handle of the wrong kind."""
    if not isinstance(value, kinds):
        names = " or ".join(f"`{kind.__name__}`" for kind in kinds)
        remedy = _USE if isinstance(value, (Persistent, PersistentImage)) else ""
        raise InvalidError(f"{taker} takes a {names}, not a `{type(value).__name__}`{remedy}")


def head_of(label: str, after: After, translate: bool | None = None) -> Head:
    """Checks what every step is declared with."""
    if not all(isinstance(step, Step) for step in as_tuple(after)):
        raise InvalidError(f"step {label!r}: `after` takes steps and gates, not {after!r}")
    return Head(label, [step._native for step in as_tuple(after)], translate)


def native_count(count: Count) -> int | _native.Input:
    """A number of threads, vertices or instances, as the native module takes it."""
    return count._native if isinstance(count, Param) else whole(count, "a count")


def _sides(label: str, what: str, sides: Any) -> tuple[Any, ...]:
    if not 1 <= len(as_tuple(sides)) <= 3:
        raise InvalidError(f"step {label!r}: `{what}` must have one, two or three dimensions")
    return as_tuple(sides)


class Steps:
    """The methods of `Graph` that add a step. Each takes `after`: earlier steps or gates to wait for.

    A step's `translate` overrides that of `Graph.compile`, for the step and the copies that it implies.
    """

    def __init__(self, gpu: _native.Gpu) -> None:
        self._gpu = gpu
        self._native = _native.Graph(gpu)
        self._functions: list[Function] = []
        self._inputs: dict[str, Input] = {}
        self._written: set[Input | None] = set()
        self._gated = False
        self._pools = Pools(gpu.ordinal())
        self._staging = Staging(gpu, self._native)

    def dispatch(
        self,
        label: str,
        shader: _native.Shader,
        threads: Count | Sequence[Count],
        *args: Any,
        translate: bool | None = None,
        after: After = (),
    ) -> Step:
        """Runs a compute shader on `threads` threads, in one to three dimensions.

        Accesses and samplers go to its bindings in order, and values fill its push constants. An
        `int` is an int32 and a `float` a float32; NumPy's scalars and arrays give other types.
        """
        size = [native_count(count) for count in _sides(label, "threads", threads)]
        head = head_of(label, after, translate)
        return Step(label, self._native.dispatch(head, shader, size, self._args(label, args)))

    def dispatch_indirect(
        self, label: str, shader: _native.Shader, workgroups: Buffer, *args: Any, after: After = ()
    ) -> Step:
        """Like `dispatch`, on as many workgroups in x, y and z as a buffer's three uint32s say.

        Nothing checks that they are within the device's limits, which are at least 65,535 each.
        """
        expect(f"step {label!r}", workgroups, Buffer)
        if workgroups.dtype not in ("uint32", "int32"):
            raise InvalidError(f"step {label!r}: workgroups are uint32, not {workgroups.dtype}")
        head, natives = head_of(label, after), self._args(label, args)
        return Step(label, self._native.dispatch_indirect(head, shader, workgroups._native, natives))

    def launch(
        self,
        label: str,
        kernel: Kernel,
        threads: Count | Sequence[Count],
        *args: Any,
        block: int | Sequence[int] | None = None,
        shared_bytes: int = 0,
        inline: bool = True,
        after: After = (),
    ) -> Step:
        """Runs a CUDA kernel on `threads` threads. Values are typed as for `dispatch`.

        Nothing checks that the kernel ends and stays within its arguments. The planner may record
        it into a Vulkan command buffer, where addresses differ: if it gets a pointer other than as
        a buffer argument, pass `inline=False`.
        """
        counts, head = _sides(label, "threads", threads), head_of(label, after)
        size, natives = [native_count(count) for count in counts], self._args(label, args, kernel=True)
        sides = None
        if block is not None:
            given = (*_sides(label, "block", block), 1, 1)[:3]
            sides = [whole(side, "a side of `block`", 32) for side in given]
        twin = None
        if self._gpu.ordinal() is None:
            if kernel._twin is None:
                raise InvalidError(
                    f"step {label!r}: kernel `{kernel.name}` has no host twin, so it cannot run "
                    "without CUDA\nhelp: pass `twin` to `Gpu.kernel`"
                )
            twin = self._add_function(label, kernel._twin, args, "numpy")
        settings = sides, whole(shared_bytes, "`shared_bytes`", 32), inline, twin
        return Step(label, self._native.launch(head, kernel._native, size, natives, settings))

    def cuda(
        self,
        *args: Any,
        label: str | None = None,
        arrays: Arrays | None = None,
        capture: bool = False,
        translate: bool | None = None,
        after: After = (),
    ) -> Decorator:
        """Decorates a function that enqueues CUDA work, and replaces it with its `Step`.

        It is called every run, with an array for each access, this run's value for each input, and
        other arguments as they are. The step's stream is current in PyTorch and CuPy, and gradients
        are off. On the software path the arrays are on the host.

        `arrays` is `"torch"`, `"cupy"` (NumPy on the software path) or `"dlpack"` for `Array`s. By
        default they are tensors if PyTorch is imported when the graph compiles, and else `Array`s.

        With `capture=True` its work joins the run's CUDA graph. It is called once to warm up, and
        once more for each run's worth of buffers. Later runs repeat its work without calling
        it. So it must enqueue the same work at each call, on arrays that stay alive, and not wait
        for the GPU. It gets each `Param` as an array, and cannot take an `input`.
        """
        if arrays not in (None, *get_args(Arrays)):
            raise InvalidError(f"`arrays` is {arrays!r}, but must be one of {get_args(Arrays)}")

        def declare(name: str, function: Callable[..., object]) -> Step:
            head, given = head_of(name, after, translate), self._checked(name, args)
            copies: Copies = []
            if capture:
                given, copies = self._staging.before(head, given)
            reads, writes = _accesses(given)
            index = self._add_function(name, function, given, arrays, capture)
            step = self._native.cuda(head, index, reads, writes, capture)
            return Step(name, self._staging.after(head, step, copies))

        return _decorator(label, args, declare)

    def host(
        self, *args: Any, label: str | None = None, translate: bool | None = None, after: After = ()
    ) -> Decorator:
        """Decorates a function that runs on a worker thread. It is like `cuda`, with NumPy arrays."""
        return _decorator(
            label, args, lambda name, call: self._host(head_of(name, after, translate), call, args)
        )

    def upload(
        self,
        label: str,
        to: Buffer | Image,
        data: Any,
        *,
        translate: bool | None = None,
        after: After = (),
    ) -> Step:
        """Fills a buffer or image from the host, every run.

        `data` is an `Input` whose value is an array, or `Pinned` memory, or an array to pin now.
        An input's array is read when the step runs, so leave it alone until the run is done. Pinned
        memory is sent as it is, and must have the same dtype and size.
        """
        expect(f"step {label!r}", to, Buffer, Image)
        if isinstance(data, (Buffer, Image)):
            raise InvalidError(f"step {label!r}: {data.label!r} is on the GPU\nhelp: use `copy`")
        head = head_of(label, after, translate)
        if isinstance(data, Input):

            def fill(array: Any, value: Any) -> None:
                np.copyto(array, fitting(value, to._layout, repr(to.label)))

            return self._host(head, fill, (to.write(), data))
        if not isinstance(data, Pinned):
            data = Pinned(self._gpu, fitting(data, to._layout, repr(to.label)))
        if data.dtype not in (to.dtype, NUMPY[to.dtype].name):
            raise InvalidError(
                f"step {label!r}: it uploads {data.dtype} into {to.label!r}, which is {to.dtype}\n"
                "help: convert the data before pinning it, or `reshape` the buffer to its dtype"
            )
        buffer = to._as_buffer()
        self._written.add(buffer._argument)
        return Step(label, self._native.upload(head, buffer._native, data._native))

    def copy(
        self,
        label: str,
        source: Buffer | Image,
        target: Buffer | Image,
        *,
        translate: bool | None = None,
        after: After = (),
    ) -> Step:
        """Copies between buffers and images of the same size in bytes."""
        for end in (source, target):
            expect(f"step {label!r}", end, Buffer, Image)
        head = head_of(label, after, translate)
        if isinstance(target, Buffer):
            self._written.add(target._argument)
            if isinstance(source, Buffer) and (source._argument or target._argument):
                if source.nbytes != target.nbytes:
                    sizes = f"{source.nbytes} bytes to {target.nbytes}"
                    raise InvalidError(f"step {label!r}: it copies {sizes}")
                pair = source._native, target._native
                return Step(label, self._native.copy_in_cuda(head, [pair], []))
        return Step(label, self._native.copy(head, source._native, target._native))

    def fill(
        self,
        label: str,
        buffer: Buffer,
        value: float = 0,
        *,
        translate: bool | None = None,
        after: After = (),
    ) -> Step:
        """Sets every element. The buffer's start and size must be multiples of 4 bytes."""
        expect(f"step {label!r}", buffer, Buffer)
        what, zero = f"an element of buffer {buffer.label!r}", str(value) in ("0", "0.0")
        element = bytes(1) if zero else fitting(value, Layout((), buffer.dtype), what).tobytes()
        if len(element) > 4:
            raise InvalidError(
                f"step {label!r}: a buffer of {buffer.dtype} can only be filled with 0"
            )
        word = int(np.frombuffer((element * 4)[:4], np.uint32)[0])
        head = head_of(label, after, translate)
        self._written.add(buffer._argument)
        return Step(label, self._native.fill(head, buffer._native, word))

    def gate(self, label: str) -> Gate:
        """A step that stays undone until the caller opens it. Others wait for it with `after`."""
        self._gated = True
        return Gate(label, self._native.gate(label))

    def _check(self, label: str, arg: Any) -> None:
        if isinstance(arg, (Buffer, Image)):
            raise InvalidError(
                f"step {label!r} does not say what it does to {arg.label!r}\n"
                "help: pass its `read()`, `write()` or `update()`"
            )
        if isinstance(arg, (Persistent, PersistentImage)):
            raise InvalidError(f"step {label!r} would not be ordered on {arg.label!r}{_USE}")
        if isinstance(arg, Input) and self._inputs.get(arg.label) is not arg:
            raise InvalidError(f"step {label!r}: input {arg.label!r} belongs to another graph")
        if isinstance(arg, Access) and isinstance(arg._resource, Buffer) and arg._mode != "read":
            self._written.add(arg._resource._argument)

    def _checked(self, label: str, args: Sequence[Any]) -> Sequence[Any]:
        for arg in args:
            self._check(label, arg)
        return args

    def _args(self, label: str, args: Sequence[Any], kernel: bool = False) -> list[_native.Arg]:
        natives = []
        for position, arg in enumerate(self._checked(label, args), 1):
            try:
                natives.append(operand(arg, kernel))
            except (InvalidError, OverflowError) as error:
                raise InvalidError(f"step {label!r}: argument {position}: {error}") from None
        return natives

    def _add_function(
        self,
        label: str,
        function: Callable[..., object],
        args: Sequence[Any],
        arrays: Arrays | Literal["numpy"] | None,
        capture: bool = False,
    ) -> int:
        """Gives the number by which the native module calls it."""
        pools = self._pools if capture else None
        self._functions.append(Function(label, function, args, arrays, self._gpu, pools))
        return len(self._functions) - 1

    def _host(self, head: Head, function: Callable[..., object], args: Sequence[Any]) -> Step:
        reads, writes = _accesses(self._checked(head.label, args))
        index = self._add_function(head.label, function, args, "numpy")
        return Step(head.label, self._native.host(head, index, reads, writes))


def _accesses(
    args: Sequence[Any],
) -> tuple[list[_native.Buffer], list[tuple[_native.Buffer, bool]]]:
    """The buffers that a function reads, and those that it writes, with whether it updates each."""
    uses = [(a._resource._as_buffer()._native, a._mode) for a in args if isinstance(a, Access)]
    reads = [buffer for buffer, mode in uses if mode == "read"]
    return reads, [(buffer, mode == "update") for buffer, mode in uses if mode != "read"]


def _decorator(
    label: str | None, args: Sequence[Any], declare: Callable[[str, Callable[..., object]], Step]
) -> Decorator:
    if len(args) == 1 and callable(args[0]):
        raise InvalidError("the decorator takes the step's arguments\nhelp: call it, if with none")
    return lambda function: declare(
        label or str(getattr(function, "__name__", type(function).__name__)), function
    )
