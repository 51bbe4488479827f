"""Finds a model's weights, and exchanges them for streamed tensors and back."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import nn

from ._errors import InvalidError
from ._streamed import LinearWeight, Part, Stored, StreamedTensor

# A smaller weight would take longer to ask for than its memory is worth.
LEAST_STREAMED_BYTES = 4096
# PyTorch rounds each allocation up to this.
ALLOCATION_BYTES = 512
# These give all their weights to one operator, unless a weight has `__torch_function__`.
FUSED = (nn.TransformerEncoderLayer, nn.MultiheadAttention)


def allocated(tensor: torch.Tensor) -> int:
    """The bytes that a tensor takes on the GPU."""
    return -(-tensor.numel() * tensor.element_size() // ALLOCATION_BYTES) * ALLOCATION_BYTES


@dataclass(eq=False)
class NamedParameter:
    """A parameter, with each place in the model that holds it."""

    parameter: torch.Tensor
    names: list[str] = field(default_factory=list)
    holders: list[tuple[nn.Module, str]] = field(default_factory=list)
    gradient: torch.Tensor | None = None

    def exchange(self, new: torch.Tensor) -> None:
        """Makes the parameter's own object the new tensor, so that every reference follows."""
        new.__dict__ |= {k: v for k, v in self.parameter.__dict__.items() if k != "_part"}
        torch.clear_autocast_cache()  # It refers to the old tensor, and would fail the swap halfway.
        # PyTorch refuses while a view, an earlier result's graph or a weak reference holds it.
        with contextlib.suppress(RuntimeError):
            torch.utils.swap_tensors(self.parameter, new)
            new = self.parameter
        self.parameter = new
        for module, name in self.holders:
            module._parameters[name] = new


class Weight:
    """Values that may be streamed, and the parameters that share them."""

    def __init__(self, sharers: list[NamedParameter], is_fused: bool) -> None:
        self.sharers = sharers
        self.name = sharers[0].names[0]
        self._is_fused = is_fused
        self._stored: Stored | None = None
        # As `to` does, this keeps the strides of a tensor with no gaps, and makes others dense.
        values = sharers[0].parameter.detach()
        self._meta = torch.empty_like(values, device="meta")
        is_dense = self._meta.stride() == values.stride()
        self.on_host: torch.Tensor | None = values.to("cpu", copy=not is_dense)
        self.nbytes = values.nbytes

    def host_data(self) -> tuple[object, int, int]:
        """Its values as the native module takes them."""
        assert self.on_host is not None
        return self.on_host, self.on_host.data_ptr(), self.nbytes

    def stream(self, stored: Stored) -> None:
        """Exchanges its parameters for streamed tensors, and lets go of their memory."""
        self._stored, self.on_host = stored, None
        for named in self.sharers:
            is_linear = all(type(module) is nn.Linear for module, _ in named.holders)
            kind = LinearWeight if is_linear and not self._is_fused else StreamedTensor
            streamed = kind(Part(stored, self._meta)).requires_grad_(named.parameter.requires_grad)
            streamed._is_param = True
            named.gradient = named.parameter.grad
            named.exchange(streamed)

    def restore(self, device: torch.device) -> None:
        """Undoes `stream`, if it was done."""
        if self._stored is None:
            return
        # The copy leaves behind the padding of what was fetched.
        values = Part(self._stored, self._meta).fetch(False).to(device, copy=True)
        for named in self.sharers:
            named.exchange(nn.Parameter(values, named.parameter.requires_grad))
            named.parameter.__dict__.pop("_is_param", None)
            named.parameter.grad = None if named.gradient is None else named.gradient.to(device)
        self._stored.weights.release(self._stored.index)
        self._stored = None


def survey(model: nn.Module, keep: Iterable[object]) -> tuple[list[Weight], int, int]:
    """The weights that may be streamed, the bytes of all other tensors, and the most bytes that one
    operator is known to take.
    """
    kept = {id(parameter) for each in keep for parameter in _parameters_of(model, each)}
    fused, together = set(), 0
    found: dict[int, NamedParameter] = {}
    for prefix, module in model.named_modules():
        if isinstance(module, nn.RNNBase):  # cuDNN wants its weights in one buffer.
            kept |= set(map(id, module.parameters()))
        if isinstance(module, FUSED):
            fused |= set(map(id, module.parameters()))
            together = max(together, sum(map(allocated, module.parameters())))
        for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            named = found.setdefault(id(parameter), NamedParameter(parameter))
            named.names.append(f"{prefix}.{name}".removeprefix("."))
            named.holders.append((module, name))

    beside = sum(map(allocated, model.buffers()))
    sharing: dict[object, list[NamedParameter]] = {}
    for named in found.values():
        parameter = named.parameter
        _check(named.names[0], parameter)
        is_plain = type(parameter) is nn.Parameter and parameter.layout == torch.strided
        is_large = parameter.ndim > 1 and allocated(parameter) >= LEAST_STREAMED_BYTES
        if is_plain and is_large and id(parameter) not in kept:
            values = parameter.data_ptr(), parameter.dtype, parameter.shape, parameter.stride()
            sharing.setdefault(values, []).append(named)
        else:
            beside += allocated(parameter)
    weights = [
        Weight(sharers, any(id(named.parameter) in fused for named in sharers))
        for sharers in sharing.values()
    ]
    return weights, beside, together


def _check(name: str, parameter: torch.Tensor) -> None:
    if isinstance(parameter, StreamedTensor):
        raise InvalidError(f"`{name}` is offloaded already\nhelp: `restore` the model first")
    if parameter.is_meta or nn.parameter.is_lazy(parameter):
        raise InvalidError(f"`{name}` has no values\nhelp: load the whole model on the CPU first")


def _parameters_of(model: nn.Module, given: object) -> Iterable[torch.Tensor]:
    if isinstance(given, str):
        parameters = model.named_parameters(remove_duplicate=False)
        if found := [each for name, each in parameters if f"{name}.".startswith(f"{given}.")]:
            return found
        raise InvalidError(f"`keep` names {given!r}, but the model has no parameter there")
    if isinstance(given, nn.Module):
        return given.parameters()
    if isinstance(given, torch.Tensor):
        return [given]
    raise InvalidError(f"`keep` takes modules, parameters or their names, not {given!r}")
