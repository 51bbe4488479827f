"""Runs any PyTorch model within a budget of GPU memory."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import InvalidError
from ._gpu import Gpu
from ._types import as_tuple, whole

if TYPE_CHECKING:
    from ._parameters import Weight

# Weights are copied in batches of about this size, which is all that the host ever holds twice.
BATCH_BYTES = 256 << 20
MIB = 1 << 20


class Offload:
    """What `offload` did with a model's weights. A `with` block restores the model at its end."""

    def __init__(self, model: Any, vram: int, keep: Sequence[object], gpu: Gpu) -> None:
        import torch

        from ._parameters import survey
        from ._streamed import Stored
        from ._torch import device_named

        device = device_named(gpu.device)
        self._model = model
        self._origin = next((each.device for each in model.parameters()), torch.device("cpu"))
        self._weights, beside, together = survey(model, keep)
        given = [(w.host_data(), w.sharers[0].parameter.dtype == torch.bfloat16) for w in self._weights]
        native = _native.Weights(gpu._native, given, vram, beside, together)
        del given
        self._native: _native.Weights | None = native
        self._resident, self._streamed, self._vram = native.residency()
        self._misses = 0

        self._shares = {name: 0.0 for name, _ in model.named_parameters(remove_duplicate=False)}
        moving = []
        for index, weight in enumerate(self._weights):
            share = native.streamed_share(index)
            if share is None:
                weight.on_host = None
            else:
                moving.append((index, weight))
                self._shares |= {name: share for named in weight.sharers for name in named.names}
        try:
            for batch in _batches(moving):
                native.load([(index, weight.host_data()) for index, weight in batch])
                for index, weight in batch:
                    weight.stream(Stored(weight.name, native, index, device))
            model.to(device)
        except BaseException:
            self.restore()
            raise
        if self._origin.type == "cuda":
            torch.cuda.empty_cache()

    @property
    def resident(self) -> int:
        """The bytes of weights that stay on the GPU, as they are stored there."""
        return self._resident

    @property
    def streamed(self) -> int:
        """The bytes of weights in the host's memory, which each use uploads, as they are stored."""
        return self._streamed

    @property
    def vram(self) -> int:
        """All that counts against the budget: resident weights, uploads, and the weights in use."""
        return self._vram

    @property
    def streamed_shares(self) -> dict[str, float]:
        """For each parameter's name, the share of it that is streamed, from 0 to 1."""
        return dict(self._shares)

    @property
    def misses(self) -> int:
        """How many uploads so far had not begun when the model needed them."""
        return self._native.misses() if self._native else self._misses

    def restore(self) -> None:
        """Gives the model ordinary weights again, on the device where it was."""
        import torch

        if self._native is None:
            return
        self._misses = self.misses
        with torch.inference_mode(False), torch.no_grad():
            for weight in self._weights:
                weight.restore(self._origin)
            self._model.to(self._origin)
        self._model, self._weights, self._native = None, [], None

    def __enter__(self) -> "Offload":  # noqa: PYI034 (Python 3.10 has no `Self`)
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def __repr__(self) -> str:
        return (
            f"<crosswire.Offload: {self.resident / MIB:.1f} MiB of weights on the GPU and "
            f"{self.streamed / MIB:.1f} MiB streamed, in {self.vram / MIB:.1f} MiB of GPU memory>"
        )


def _batches(weights: "list[tuple[int, Weight]]") -> "Iterator[list[tuple[int, Weight]]]":
    batch, size = [], 0
    for each in weights:
        batch.append(each)
        size += each[1].nbytes
        if size >= BATCH_BYTES or each is weights[-1]:
            yield batch
            batch, size = [], 0


def offload(model: Any, vram: int | str, *, keep: Any = (), gpu: Gpu | None = None) -> Offload:
    """Moves a `torch.nn.Module` to the GPU, with at most `vram` of its weights there at a time.

    `vram` is bytes, or a size such as `"4GiB"`. What does not fit stays in the host's memory, and is
    uploaded ahead of each use. Call the model as before, with inputs on the GPU: its results are
    those of `model.to(gpu.device)`, to the bit. The weights cannot be changed until `restore`.

    `keep` lists modules or parameters, or their names, that must stay on the GPU as ordinary
    tensors. `gpu` is by default PyTorch's current CUDA device, opened with no Vulkan.
    """
    torch = sys.modules.get("torch")
    if not (torch and isinstance(model, torch.nn.Module)):
        raise InvalidError(f"`offload` takes a `torch.nn.Module`, not a `{type(model).__name__}`")
    budget = _native.parse_size(vram) if isinstance(vram, str) else vram
    budget = whole(int(budget) if isinstance(budget, float) else budget, "`vram`", 60)
    if gpu is None:
        gpu = Gpu(torch.cuda.current_device() if torch.cuda.is_available() else None, cuda_only=True)
    with torch.inference_mode(False), torch.no_grad():
        return Offload(model, budget, as_tuple(keep), gpu)
