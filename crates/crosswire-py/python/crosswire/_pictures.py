"""The part of `Graph` that turns images into a model's tensors, and back."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from ._errors import InvalidError
from ._resources import Buffer, Image
from ._steps import Steps, expect
from ._types import Layout, as_tuple, dtype_name, whole

Order: TypeAlias = Literal["nchw", "nhwc"]
PerChannel: TypeAlias = float | Sequence[float]


class TensorFormat(NamedTuple):
    """How pictures lie in a tensor. `channels` has the mean and the deviation of each."""

    size: Sequence[int]
    dtype: str
    filter: str
    layout: str
    channels: list[tuple[float, float]]


def _per_channel(label: str, count: int, mean: PerChannel, std: PerChannel) -> list[Any]:
    columns = [as_tuple(given) for given in (mean, std)]
    if any(len(column) not in (1, count) for column in columns):
        raise InvalidError(f"step {label!r}: `mean` and `std` take one number, or {count}")
    return list(zip(*(column * count if len(column) == 1 else column for column in columns)))


class Pictures(Steps):
    """The methods of `Graph` that stand for Rust's `ImageToTensor` and `TensorToImage`."""

    def image_to_tensor(
        self,
        label: str,
        image: Image,
        size: Sequence[int],
        dtype: Any = "float32",
        *,
        channels: int = 3,
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        filter: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear",
        layout: Order = "nchw",
        shortest_edge: int | None = None,
    ) -> Buffer:
        """Resizes an image, or each of its layers, to a batch of `size`: a width and a height.

        It keeps the first `channels`, each as `(value - mean) / std`, where a value is from 0 to 1.
        The whole picture is stretched, unless `shortest_edge` is given: then its shorter side is
        scaled to that, and `size` is cut from the middle. Filters widen as they shrink, as Pillow's do.
        """
        expect(f"step {label!r}", image, Image)
        if len(as_tuple(size)) != 2:
            raise InvalidError(f"step {label!r}: `size` is a width and a height, not {size!r}")
        width, height = (whole(side, "a side of `size`", 32) for side in size)
        scales = _per_channel(label, whole(channels, "`channels`", 8), mean, std)
        edge = None if shortest_edge is None else whole(shortest_edge, "`shortest_edge`", 32)
        format = TensorFormat((width, height), dtype_name(dtype), filter, layout, scales)
        native = self._native.image_to_tensor(label, image._native, edge, format)
        is_planar = layout.lower() == "nchw"
        picture = (channels, height, width) if is_planar else (height, width, channels)
        return Buffer(label, Layout((image._kind.native.size()[2], *picture), format.dtype), native)

    def tensor_to_image(
        self,
        label: str,
        tensor: Buffer,
        image: Image,
        *,
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        filter: Literal["nearest", "bilinear"] = "bilinear",
        layout: Order = "nchw",
    ) -> None:
        """Stretches a picture, or a batch of them, over an image's layers, as `value * std + mean`.

        One channel becomes grey. Otherwise colours that the tensor lacks are 0, and alpha is 1.
        """
        expect(f"step {label!r}", tensor, Buffer)
        expect(f"step {label!r}", image, Image)
        if len(tensor.shape) not in (3, 4):
            raise InvalidError(f"step {label!r} takes 3 or 4 dimensions, not {tensor._layout}")
        first, second, third = tensor.shape[-3:]
        is_planar = layout.lower() == "nchw"
        channels, size = (first, (third, second)) if is_planar else (third, (second, first))
        if not 1 <= channels <= 4:
            raise InvalidError(
                f"step {label!r}: as {layout}, {tensor._layout} has {channels} channels, not 1 to 4"
            )
        scales = _per_channel(label, channels, mean, std)
        format = TensorFormat(size, tensor.dtype, filter, layout, scales)
        self._native.tensor_to_image(label, tensor._native, image._native, format)
