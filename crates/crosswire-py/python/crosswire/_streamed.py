"""A tensor that stands for an offloaded weight, and is brought to the GPU for each operator.

It works below autograd and below modules, so it does not matter who uses the weight, or when. The
operator gets an ordinary tensor with the same strides, and so chooses the same kernel.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _native
from ._errors import InvalidError
from ._torch import current_stream_of

_RESTORE = "help: `restore` the model first"
_NOTHING = contextlib.nullcontext()


class Stored:
    """One weight of a native `Weights`."""

    def __init__(self, name: str, weights: _native.Weights, index: int, device: torch.device) -> None:
        self.name = name
        self.weights = weights
        self.index = index
        self.device = device
        self.stream = current_stream_of(device)


class Part:
    """What a view covers of a weight. `meta` is that view of a tensor with no memory."""

    def __init__(self, stored: Stored, meta: torch.Tensor) -> None:
        self.stored = stored
        self.meta = meta
        size, first = meta.element_size(), meta.storage_offset()
        reach = sum((side - 1) * stride for side, stride in zip(meta.shape, meta.stride()))
        end = first + reach + 1 if meta.numel() else 0
        self._span = start, stop = stored.weights.span(stored.index, first * size, end * size)
        self._elements = (stop - start) // size
        self._dtype = meta.dtype
        self._view = meta.shape, meta.stride(), max(first - start // size, 0)

    def fetch(self, requires_grad: bool) -> torch.Tensor:
        """Its values, in new memory. Some operators choose their method by `requires_grad`."""
        stored = self.stored
        stream = stored.stream()
        if stream and torch.cuda.is_current_stream_capturing():
            raise InvalidError(f"`{stored.name}` is offloaded, so a CUDA graph cannot capture its use")
        # The views of a tensor that is made in inference mode do not show `requires_grad`.
        is_inferring = requires_grad and torch.is_inference_mode_enabled()
        with torch.inference_mode(False) if is_inferring else _NOTHING:
            memory = torch.empty(
                self._elements, dtype=self._dtype, device=stored.device, requires_grad=requires_grad
            )
        stored.weights.fetch(stored.index, self._span, memory.data_ptr(), stream)
        return memory.as_strided(*self._view)


class StreamedTensor(torch.Tensor):
    """An offloaded weight, or a view of one. It has no memory, and cannot be changed."""

    # With this, PyTorch's own modules take the paths that they take for an ordinary tensor.
    __torch_function__ = torch._C._disabled_torch_function_impl
    _part: Part

    def __new__(cls, part: Part) -> Any:
        meta = part.meta
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            meta.shape,
            strides=meta.stride(),
            storage_offset=meta.storage_offset(),
            dtype=meta.dtype,
            device=part.stored.device,
        )
        # An extension in C++ then gets an error, not a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(self)
        self._part = part
        return self

    @classmethod
    @torch._disable_dynamo
    def __torch_dispatch__(
        cls, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        for position, name in _written(operator):
            given = args[position] if position < len(args) else kwargs.get(name)
            for tensor in tree_leaves(given):
                if isinstance(tensor, StreamedTensor):
                    tensor._refuse(f"`{operator}` cannot change it")
        if operator.is_view and isinstance(args[0], StreamedTensor):
            views = args[0]._views(operator, args[1:], kwargs)
            if views is not None:
                return views
        # The operator may call others, which must then meet autocast and the rest as they would have.
        with torch.overrides.enable_reentrant_dispatch():
            # In inference mode it has not been through autograd, nor been split into its parts.
            is_whole = torch.is_inference_mode_enabled()
            args, kwargs = tree_map_only(
                StreamedTensor, lambda t: t._part.fetch(is_whole and t.requires_grad), (args, kwargs)
            )
            with _NOTHING if is_whole else torch._C._AutoDispatchBelowADInplaceOrView():
                return operator(*args, **kwargs)

    def _views(self, operator: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """What a view operator gives, still with no memory, or `None` if it would copy."""
        if _is_composite(operator):
            return operator.decompose(self, *args, **kwargs)
        stored, meta = self._part.stored, self._part.meta
        views = operator(meta, *args, **kwargs)
        if any(view.is_conj() or view.is_neg() for view in tree_leaves(views)):
            return None
        # A view is an inference tensor only if its base is.
        with torch.inference_mode(self.is_inference()):
            return tree_map_only(torch.Tensor, lambda view: StreamedTensor(Part(stored, view)), views)

    def _refuse(self, consequence: str, remedy: str = _RESTORE) -> NoReturn:
        raise InvalidError(f"`{self._part.stored.name}` is offloaded, so {consequence}\n{remedy}")

    def data_ptr(self) -> NoReturn:
        self._refuse("it has no address", f"{_RESTORE}, or name this weight in `keep`")

    def __dlpack__(self, **options: Any) -> NoReturn:
        self.data_ptr()

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        # `Module.to` sets this even where it changes nothing.
        if value is not self:
            self._refuse("it cannot be moved, converted or replaced")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._on_host().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> NoReturn:
        self._refuse("it cannot be copied with its module")

    def __repr__(self) -> str:
        return f"<offloaded {self._part.stored.name}: {self.dtype}{list(self.shape)}>"

    def _on_host(self) -> torch.Tensor:
        values = self.detach().to("cpu", copy=True)
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(values, self.requires_grad) if is_parameter else values


class LinearWeight(StreamedTensor):
    """The same with a short cut for `linear`, which the dispatcher would bring to Python twice."""

    @classmethod
    @torch._disable_dynamo
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            is_linear = function is torch.nn.functional.linear and len(args) > 1
            # Autograd would keep what was fetched.
            if is_linear and type(args[1]) is cls and not torch.is_grad_enabled():
                args = (args[0], args[1]._part.fetch(args[1].requires_grad), *args[2:])
            return function(*args, **(kwargs or {}))


@functools.cache
def _written(operator: Any) -> list[tuple[int, str]]:
    """The position and the name of each argument that an operator changes."""
    arguments = enumerate(operator._schema.arguments)
    return [(i, each.name) for i, each in arguments if each.alias_info and each.alias_info.is_write]


@functools.cache
def _is_composite(operator: Any) -> bool:
    """Whether it is made of other operators, as `reshape` is of a view or a copy."""
    return bool(operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))
