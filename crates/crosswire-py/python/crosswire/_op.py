"""A shader as a PyTorch operator, with a second shader for its gradients."""

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from . import _native
from ._errors import InvalidError
from ._torch import current_stream_of, device_named

GRADIENT = "grad_"


class Binding(NamedTuple):
    """A buffer of a shader, and the dtypes that a tensor for it may have."""

    name: str
    dtypes: tuple[torch.dtype, ...]
    reads: bool
    writes: bool


def _dtypes(names: list[str]) -> tuple[torch.dtype, ...]:
    """PyTorch has few operators for unsigned words, so signed ones may stand for them."""
    signed = [name.removeprefix("u") for name in names]
    return tuple(getattr(torch, name) for name in dict.fromkeys(names + signed))


def _sides(threads: Any) -> list[Any]:
    sides = list(threads) if isinstance(threads, (tuple, list)) else [threads]
    if not 1 <= len(sides) <= 3:
        raise InvalidError(f"`threads` must give one, two or three numbers, not {len(sides)}")
    return sides + [1] * (3 - len(sides))


class TensorShader:
    """A shader that runs on tensors, on PyTorch's current stream."""

    def __init__(self, label: str, gpu: _native.Gpu, device: str, shader: _native.Shader) -> None:
        self.label = label
        self.device = device_named(device)
        self._stream = current_stream_of(self.device)
        self._native = _native.DirectShader(gpu, shader)
        self.numbers = self._native.numbers()
        bindings = [
            Binding(name, _dtypes(dtypes), reads, writes)
            for name, dtypes, reads, writes in self._native.bindings()
        ]
        self.inputs = [binding for binding in bindings if not binding.writes]
        self.outputs = [binding for binding in bindings if binding.writes]
        if not self.outputs:
            raise InvalidError(f"{label}: its shader writes no buffer")
        # Each binding with its position among the inputs followed by the outputs.
        self._order = [(b, (self.inputs + self.outputs).index(b)) for b in bindings]

    def allocate(self, shapes: Sequence[Any], zeroed: bool = False) -> list[torch.Tensor]:
        """Its outputs. One that it also reads, as with atomics, starts as zeros."""
        return [
            (torch.zeros if zeroed or output.reads else torch.empty)(
                shape, dtype=output.dtypes[0], device=self.device
            )
            for output, shape in zip(self.outputs, shapes)
        ]

    def run(self, threads: list[int], tensors: Sequence[Any], numbers: Sequence[float]) -> None:
        """Queues it. `tensors` are its inputs, and then its outputs."""
        buffers = []
        for binding, position in self._order:
            tensor = tensors[position]
            is_right = tensor.dtype in binding.dtypes and tensor.device == self.device
            if not (is_right and tensor.is_contiguous()):
                raise InvalidError(f"{self.label}: `{binding.name}` {self._fault(binding, tensor)}")
            row = min(tensor.size(-1), 1 << 16) if tensor.ndim > 1 else 1
            buffers.append((tensor.data_ptr(), tensor.nbytes, row))
        try:
            self._native.run(self._stream(), threads, buffers, numbers)
        except InvalidError as error:
            raise InvalidError(f"{self.label}: {error}") from None

    def _fault(self, binding: Binding, tensor: torch.Tensor) -> str:
        if tensor.device != self.device:
            return f"is on {tensor.device}, but the op runs on {self.device}\nhelp: move it there"
        if tensor.dtype not in binding.dtypes:
            wanted = " or ".join(map(str, binding.dtypes))
            return (
                f"is {tensor.dtype}, but the shader takes {wanted}\n"
                "help: convert it with `to`, or if its bits are meant, with `view`"
            )
        return (
            f"has shape {list(tensor.shape)} and strides {list(tensor.stride())}, which is not "
            "contiguous\nhelp: pass its `contiguous()`"
        )


def _define(name: str, arguments: list[tuple[str, str]], results: str, run: Any, fake: Any) -> Any:
    """Registers an operator, whose `arguments` are each a type and a name."""

    def identifier(text: str) -> str:
        return re.sub(r"^\d|\W", "_", text, flags=re.ASCII)

    # The compiler's caches know an operator by its name alone, so no two may ever share one.
    qualified = f"crosswire::{identifier(name)}_{uuid.uuid4().hex[:8]}"
    listed = (f"{kind} {identifier(own)}_{index}" for index, (kind, own) in enumerate(arguments))
    schema = f"({', '.join(listed)}) -> {results}"
    operator = torch.library.custom_op(qualified, run, mutates_args=(), schema=schema)
    operator.register_fake(fake)
    return operator


def _number_arguments(shader: TensorShader) -> list[tuple[str, str]]:
    return [("float" if "float" in dtype else "SymInt", name) for name, dtype in shader.numbers]


class Forward:
    """An operator that takes its shader's inputs and numbers, and gives its outputs."""

    def __init__(
        self,
        name: str,
        shader: TensorShader,
        shapes: Callable[..., Any] | None,
        threads: Callable[..., Any] | None,
    ) -> None:
        self.shader = shader
        self._shapes = shapes
        self._threads = threads
        if not shader.inputs and not shapes:
            raise InvalidError(f"{shader.label} has no input to shape its outputs\nhelp: pass `shapes`")
        arguments = [("Tensor", binding.name) for binding in shader.inputs]
        count = len(shader.outputs)
        results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
        self.operator = _define(
            name, arguments + _number_arguments(shader), results, self._run, self._fake
        )

    def threads(self, args: Sequence[Any], outputs: Sequence[torch.Tensor]) -> list[Any]:
        """How many threads a call has in each dimension."""
        return _sides(self._threads(*args)) if self._threads else [outputs[0].numel(), 1, 1]

    def _allocate(self, args: Sequence[Any]) -> list[torch.Tensor]:
        count = len(self.shader.outputs)
        if not self._shapes:
            return self.shader.allocate([args[0].shape] * count)
        shapes = self._shapes(*args)
        if count > 1 and len(shapes) != count:
            raise InvalidError(f"{self.shader.label}: `shapes` must give {count} shapes: {shapes}")
        return self.shader.allocate(shapes if count > 1 else [shapes])

    def _run(self, *args: Any) -> Any:
        outputs, count = self._allocate(args), len(self.shader.inputs)
        self.shader.run(self.threads(args, outputs), (*args[:count], *outputs), args[count:])
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def _fake(self, *args: Any) -> Any:
        outputs = self._allocate(args)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]


class Backward:
    """Gives a `Forward` its gradients. The names of the shader's bindings say what each holds."""

    def __init__(
        self, name: str, forward: Forward, shader: TensorShader, threads: Callable[..., Any] | None
    ) -> None:
        self._forward = forward
        self._shader = shader
        self._threads = threads
        self._inputs = [binding.name for binding in forward.shader.inputs]
        self._outputs = [binding.name for binding in forward.shader.outputs]
        self._check_names()
        self._saved = [b.name for b in shader.inputs if b.name in self._inputs + self._outputs]
        self._differentiated = [b.name.removeprefix(GRADIENT) for b in shader.outputs]

        arguments = [("Tensor[]", "tensors"), ("SymInt[]", "threads")]
        arguments += [("SymInt[]", binding.name) for binding in shader.outputs]
        self._operator = _define(
            f"{name}_backward", arguments + _number_arguments(shader), "Tensor[]", self._run, self._fake
        )
        forward.operator.register_autograd(self._backward, setup_context=self._save)

    def _check_names(self) -> None:
        shader = self._shader
        readable = self._inputs + self._outputs + [GRADIENT + name for name in self._outputs]
        writable = [GRADIENT + name for name in self._inputs]
        for verb, bindings, known in (
            ("reads", shader.inputs, readable),
            ("writes", shader.outputs, writable),
        ):
            for binding in bindings:
                if binding.name not in known:
                    raise InvalidError(
                        f"{shader.label} {verb} `{binding.name}`, which is none of {known}\n"
                        "help: name each binding after one of the forward shader's"
                    )
        if shader.numbers and shader.numbers != self._forward.shader.numbers:
            raise InvalidError(f"{shader.label} must have the forward's push constants, or none")

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        tensors = dict(zip(self._inputs, inputs)) | dict(zip(self._outputs, outputs))
        ctx.save_for_backward(*(tensors[name] for name in self._saved))
        ctx.shapes = [tensors[name].shape for name in self._differentiated]
        ctx.numbers = inputs[len(self._inputs) :] if self._shader.numbers else ()
        own = self._threads
        ctx.threads = _sides(own(*inputs)) if own else self._forward.threads(inputs, outputs)

    def _backward(self, ctx: Any, *incoming: torch.Tensor) -> tuple[Any, ...]:
        for name, is_needed in zip(self._inputs, ctx.needs_input_grad):
            if is_needed and name not in self._differentiated:
                raise InvalidError(
                    f"{self._shader.label} writes no `{GRADIENT}{name}`, but `{name}` needs a "
                    "gradient\nhelp: `detach` it"
                )
        tensors = dict(zip(self._saved, ctx.saved_tensors))
        tensors |= {GRADIENT + name: gradient for name, gradient in zip(self._outputs, incoming)}
        read = [tensors[binding.name] for binding in self._shader.inputs]
        found = self._operator(read, ctx.threads, *ctx.shapes, *ctx.numbers)
        gradients = dict(zip(self._differentiated, found))
        numbers = [None] * len(self._forward.shader.numbers)
        return (*(gradients.get(name) for name in self._inputs), *numbers)

    def _run(self, tensors: list[torch.Tensor], threads: list[int], *rest: Any) -> list[torch.Tensor]:
        gradients = self._fake(tensors, threads, *rest)
        self._shader.run(threads, [*map(_bindable, tensors), *gradients], rest[len(gradients) :])
        return gradients

    def _fake(self, tensors: list[torch.Tensor], threads: list[int], *rest: Any) -> list[torch.Tensor]:
        return self._shader.allocate(rest, zeroed=True)


def _bindable(tensor: torch.Tensor) -> torch.Tensor:
    """Autograd chooses a gradient's layout, and may pass a slice or an expanded number."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)
