"""Element types and shapes, and arrays on the host."""

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


# DLPack's code and bits for each element type.
DLPACK = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
}
# NumPy has no bfloat16, so it is shown the bits.
NUMPY = {name: np.dtype("uint16" if name == "bfloat16" else name) for name in DLPACK}


def dtype_name(dtype: Any) -> str:
    """The name of a dtype given as a string, or as NumPy's or PyTorch's."""
    name = str(dtype).removeprefix("torch.")
    # NumPy takes `None` for float64, which is not the default here.
    if name not in DLPACK and dtype is not None:
        try:
            name = str(np.dtype(dtype))
        except (TypeError, ValueError, SyntaxError):
            pass
    if name not in DLPACK:
        raise InvalidError(f"{name} is not an element type\nhelp: use one of {', '.join(DLPACK)}")
    return name


def whole(value: Any, what: str, bits: int = 63) -> int:
    """`value`, which must be an integer that is not negative and fits in so many bits."""
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise InvalidError(f"{what} is {number}, but must be from 0 to 2**{bits} - 1")
    return number


def as_tuple(items: Any) -> tuple[Any, ...]:
    """The items of a list or tuple, or else the one item."""
    return tuple(items) if isinstance(items, (list, tuple)) else (items,)


@dataclass(frozen=True)
class Layout:
    """A contiguous array's shape and element type."""

    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def of(shape: ShapeLike, dtype: Any) -> "Layout":
        """Checks a shape and a dtype as the user gave them."""
        sides = tuple(whole(side, "a side of the shape") for side in as_tuple(shape))
        layout = Layout(sides, dtype_name(dtype))
        whole(len(sides), "the number of dimensions", 5)
        whole(layout.nbytes, f"the size in bytes of {layout}")
        return layout

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return math.prod(self.shape) * NUMPY[self.dtype].itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Shaped:
    """Something with a shape and an element type."""

    _layout: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension. The last varies fastest."""
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """The element type's name, such as `"float32"`."""
        return self._layout.dtype

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._layout.nbytes

    def __repr__(self) -> str:
        return f"<crosswire.{type(self).__name__} {self._layout}>"


def on_host(data: Any) -> tuple[NDArray[Any], Layout]:
    """An array, nested list or PyTorch tensor as a contiguous NumPy array, and what it holds."""
    torch, dtype = sys.modules.get("torch"), None
    if torch and isinstance(data, torch.Tensor):
        data, dtype = data.detach().cpu(), data.dtype
        data = (
            data.view(torch.int16).numpy().view("uint16")
            if dtype == torch.bfloat16
            else data.numpy()
        )
    array = np.asarray(data, order="C")
    layout = Layout.of(array.shape, dtype or array.dtype)
    return array.view(NUMPY[layout.dtype]), layout


def _to_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """The bits of the nearest bfloat16s, with ties going to the even one."""
    bits = array.astype("float32").view("uint32").astype("int64")
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, rounded).astype("uint16")


def fitting(data: Any, layout: Layout, what: str) -> NDArray[Any]:
    """`data` on the host with this layout. Floats may be rounded, but no integer changes."""
    array, given = on_host(data)
    if given.shape == layout.shape and given.dtype in (layout.dtype, NUMPY[layout.dtype].name):
        return array
    if given.shape == layout.shape and given.dtype != "bfloat16":
        if layout.dtype == "bfloat16":
            return _to_bfloat16(array)
        if layout.dtype.startswith("float"):
            return array.astype(layout.dtype)
        if array.dtype.kind != "f" and np.array_equal(array, cast := array.astype(layout.dtype)):
            return cast
    raise InvalidError(f"{what} is {layout}, and cannot hold the {given} that was given")


def for_native(array: NDArray[Any]) -> tuple[object, int, int]:
    """A contiguous array as the native module takes it."""
    return array, array.ctypes.data, array.nbytes
